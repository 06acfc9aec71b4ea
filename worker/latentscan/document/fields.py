"""The limits on a document's fields, and the checks that hold them."""

import hashlib
import json
import re
from collections.abc import Sequence
from pathlib import PurePath
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field
from pydantic_core import to_jsonable_python

MAX_TEXT_BYTES = 16 * 2**20
MAX_FILE_BYTES = 64 * 2**20  # of a file that is sent through Redis
MAX_ID_BYTES = 2000  # with the namespace and a hash it must fit a Postgres index row, 2,704 bytes
MAX_NAMESPACE_BYTES = 128
MAX_SOURCE_BYTES = 2000
MAX_METADATA_BYTES = 2**20
MAX_METADATA_DEPTH = 32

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


def _bounded_parts(parts: Sequence[str]) -> tuple[str, ...]:
    if parts and len(encode_json(parts)) > MAX_METADATA_BYTES:
        raise ValueError(f"is larger than the limit of {MAX_METADATA_BYTES:,} bytes")
    return tuple(parts)


Text = Annotated[str, _at_most(MAX_TEXT_BYTES)]
Source = Annotated[str, _at_most(MAX_SOURCE_BYTES), AfterValidator(storable)]
Metadata = Annotated[dict[Any, Any], AfterValidator(_plain_metadata)]
Message = Annotated[str, AfterValidator(storable), AfterValidator(_check_name), _at_most(MAX_METADATA_BYTES)]
Sha256 = Annotated[str, Field(pattern="^[0-9a-f]{64}$")]
OrderedLocations = Annotated[Sequence[_Location], AfterValidator(_in_order)]
UnreadParts = Annotated[Sequence[Annotated[str, AfterValidator(storable)]], AfterValidator(_bounded_parts)]
