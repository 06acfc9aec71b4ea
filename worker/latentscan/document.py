"""What producers send, and what they get back. The same checks run in the producer and in the worker."""

import hashlib
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import PurePath
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError
from pydantic_core import to_jsonable_python

from latentscan.errors import InvalidDocument

DEFAULT_NAMESPACE = "default"
MAX_TEXT_BYTES = 16 * 2**20
MAX_ID_BYTES = 2000  # with the namespace and a hash it must fit a Postgres index row, 2,704 bytes
MAX_NAMESPACE_BYTES = 128
MAX_SOURCE_BYTES = 2000
MAX_METADATA_BYTES = 2**20
MAX_METADATA_DEPTH = 32

Priority = Literal["urgent", "normal", "bulk"]

_UNSTORABLE = re.compile("[\0\ud800-\udfff]")  # Postgres takes neither in text nor in jsonb


def encode_text(text: str) -> bytes:
    """UTF-8 that keeps lone surrogates, so that spans still fit the text as given."""
    return text.encode("utf-8", "surrogatepass")


def decode_text(encoded: bytes) -> str:
    return encoded.decode("utf-8", "surrogatepass")


def encode_json(value: object) -> bytes:
    return json.dumps(value, ensure_ascii=False).encode()


def content_hash(text: str) -> str:
    """The SHA-256 of the text's UTF-8 bytes, in hexadecimal."""
    return hashlib.sha256(encode_text(text)).hexdigest()


def storable(text: str) -> str:
    return _UNSTORABLE.sub("\ufffd", text)


def _at_most(limit_bytes: int) -> AfterValidator:
    def check(value: str) -> str:
        may_exceed = 4 * len(value) > limit_bytes
        if may_exceed and (len(value) > limit_bytes or len(encode_text(value)) > limit_bytes):
            raise ValueError(f"is longer than the limit of {limit_bytes:,} bytes")
        return value

    return AfterValidator(check)


def _check_name(value: str) -> str:
    if not value:
        raise ValueError("is empty")
    if _UNSTORABLE.search(value):
        raise ValueError("holds a NUL or a lone surrogate")
    return value


def _json_value(value: Any, depth: int) -> Any:
    if isinstance(value, str):
        return storable(value)
    if isinstance(value, PurePath):
        return storable(str(value))
    if isinstance(value, float):
        return value if abs(value) < float("inf") else None
    if value is None or isinstance(value, int):
        return value
    if depth >= MAX_METADATA_DEPTH:
        raise ValueError(f"is nested deeper than the limit of {MAX_METADATA_DEPTH} levels")
    if isinstance(value, dict):
        return {storable(str(key)): _json_value(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_json_value(item, depth + 1) for item in value]
    try:
        plain = value.tolist() if hasattr(value, "tolist") else to_jsonable_python(value)  # tolist: numpy's values
    except ValueError:
        raise ValueError(f"holds a {type(value).__name__}, which JSON cannot represent") from None
    return _json_value(plain, depth)


def _plain_metadata(metadata: dict[Any, Any]) -> dict[str, Any]:
    """Metadata as Postgres can keep it: dates and paths become strings, NaN becomes null."""
    if not metadata:
        return metadata
    plain: dict[str, Any] = _json_value(metadata, 0)
    if len(encode_json(plain)) > MAX_METADATA_BYTES:
        raise ValueError(f"is larger than the limit of {MAX_METADATA_BYTES:,} bytes")
    return plain


_FROM_INTEGER = BeforeValidator(lambda value: str(value) if type(value) is int else value)
Id = Annotated[str, _FROM_INTEGER, _at_most(MAX_ID_BYTES), AfterValidator(_check_name)]
Namespace = Annotated[str, _at_most(MAX_NAMESPACE_BYTES), AfterValidator(_check_name)]
_Location = Annotated[
    tuple[Annotated[int, Field(ge=0, le=MAX_TEXT_BYTES)], Annotated[str, AfterValidator(storable)]], Field(strict=False)
]


def _in_order(locations: Sequence[tuple[int, str]]) -> Sequence[tuple[int, str]]:
    if locations and len(encode_json(locations)) > MAX_TEXT_BYTES:
        raise ValueError(f"are larger than the limit of {MAX_TEXT_BYTES:,} bytes")
    return sorted(locations, key=lambda location: location[0])


class Label(BaseModel):
    """All that describes a document but its text. Raises `InvalidDocument`, whose message quotes no value."""

    model_config = ConfigDict(frozen=True, extra="forbid", strict=True)

    id: Id
    namespace: Namespace = DEFAULT_NAMESPACE
    source: Annotated[str, _at_most(MAX_SOURCE_BYTES), AfterValidator(storable)] | None = None
    metadata: Annotated[dict[Any, Any], AfterValidator(_plain_metadata)] = Field(default_factory=dict)

    def __init__(self, /, **fields: Any) -> None:
        try:
            super().__init__(**fields)
        except ValidationError as error:
            problem = error.errors(include_input=False)[0]
            name = str(problem["loc"][0]) if problem["loc"] else ""
            name = name if name.isidentifier() and len(name) < 40 else "a field"  # a foreign name may be stray text
            raise InvalidDocument(f"Invalid document: {name}: {problem['msg'].removeprefix('Value error, ')}") from None


class Document(Label):
    """A text to scan. With no `id`, its content hash is its id."""

    text: Annotated[str, _at_most(MAX_TEXT_BYTES)] = Field(repr=False)
    locations: Annotated[Sequence[_Location], AfterValidator(_in_order)] = ()
    """Where each part of the text begins, as in `[(0, "page 1"), (1840, "page 2")]`."""

    def __init__(self, /, text: str | None = None, id: str | int | None = None, **fields: Any) -> None:
        if id is None:
            id = content_hash(text) if isinstance(text, str) else "unnamed"
        super().__init__(text=text, id=id, **fields)

    @property
    def content_hash(self) -> str:
        return content_hash(self.text)


class Unreadable(Label):
    """A document whose text could not be had. It is stored as an error, in place of any earlier text's verdict."""

    error: Annotated[str, AfterValidator(storable), AfterValidator(_check_name), _at_most(MAX_METADATA_BYTES)]

    @property
    def content_hash(self) -> str:
        """Stands in for the missing text's. No text has it, as no UTF-8 holds this first byte."""
        return hashlib.sha256(b"\xff" + self.error.encode()).hexdigest()


@dataclass(frozen=True, slots=True)
class Receipt:
    """Names one exact text sent under one id."""

    namespace: str
    id: str
    content_hash: str
    sequence: int | None = field(default=None, compare=False)  # its place in the one order of all queued entries
