"""What producers send. The same checks run in the producer and in the worker."""

import hashlib
import re
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from latentscan.document.fields import (
    MAX_FILE_BYTES,
    MAX_ID_BYTES,
    MAX_METADATA_BYTES,
    MAX_METADATA_DEPTH,
    MAX_NAMESPACE_BYTES,
    MAX_SOURCE_BYTES,
    MAX_TEXT_BYTES,
    Id,
    Message,
    Metadata,
    Namespace,
    OrderedLocations,
    Sha256,
    Source,
    Text,
    UnreadParts,
    content_hash,
    decode_text,
    encode_json,
    encode_text,
    storable,
)
from latentscan.errors import InvalidDocument
from latentscan.receipt import Receipt
from latentscan_models.assessment import Kind

__all__ = [
    "DEFAULT_NAMESPACE",
    "MAX_FILE_BYTES",
    "MAX_ID_BYTES",
    "MAX_METADATA_BYTES",
    "MAX_METADATA_DEPTH",
    "MAX_NAMESPACE_BYTES",
    "MAX_SOURCE_BYTES",
    "MAX_TEXT_BYTES",
    "Document",
    "Envelope",
    "Extracted",
    "File",
    "Id",
    "Kind",
    "Namespace",
    "Priority",
    "Receipt",
    "Unreadable",
    "checked_kind",
    "checked_namespace",
    "content_hash",
    "decode_text",
    "encode_json",
    "encode_text",
    "hash_of_no_text",
    "storable",
]

DEFAULT_NAMESPACE = "default"

Priority = Literal["urgent", "normal", "bulk"]

_S3_OBJECT = re.compile(r"s3://[\w.-]+/.", re.DOTALL)


class Envelope(BaseModel):
    """All that describes a document but its content. Raises `InvalidDocument`, whose message quotes no value."""

    model_config = ConfigDict(frozen=True, extra="forbid", strict=True, defer_build=True)

    id: Id
    namespace: Namespace = DEFAULT_NAMESPACE
    source: Source | None = None
    metadata: Metadata = Field(default_factory=dict)
    kind: Kind | None = None
    """None stands for the namespace's default, which is `content` unless a policy says otherwise."""

    def __init__(self, /, **fields: Any) -> None:
        try:
            super().__init__(**fields)
        except ValidationError as error:
            problem = error.errors(include_input=False)[0]
            name = str(problem["loc"][0]) if problem["loc"] else ""
            name = name if name.isidentifier() and len(name) < 40 else "a field"  # a foreign name may be stray text
            raise InvalidDocument(f"Invalid document: {name}: {problem['msg'].removeprefix('Value error, ')}") from None


class Extracted(Envelope):
    """A document that may have been read from a file."""

    file: Id | None = None
    """The id of the file that it belongs to. A file that is one document has its own id here."""
    file_hash: Sha256 | None = None
    """The SHA-256 of that file's bytes."""
    ends_file: bool = False
    """The last document of this reading of the file. Those of earlier readings that were not sent again retire."""
    reading: Namespace | None = None
    """A token that is new for each reading of the file. The client fills it in, with `part`."""
    part: Annotated[int, Field(ge=0, lt=2**31)] | None = None
    """The document's number in that reading, from 0."""


class Document(Extracted):
    """A text to scan. With no `id`, its content hash is its id."""

    text: Text = Field(repr=False)
    locations: OrderedLocations = ()
    """Where each part of the text begins, as in `[(0, "page 1"), (1840, "page 2")]`."""
    unread: UnreadParts = ()
    """The parts of the original that the text leaves out. With any, the document is `injected` or an `error`."""
    allow_unread: bool = False
    """Let the text alone decide, although parts are unread."""
    copy_of: Id | None = None
    """The id of the document of which this is a redacted copy."""

    def __init__(self, /, text: str | None = None, id: str | int | None = None, **fields: Any) -> None:
        if id is None:
            id = content_hash(text) if isinstance(text, str) else "unnamed"
        fields.update(text=text, id=id)
        super().__init__(**fields)

    @property
    def content_hash(self) -> str:
        return content_hash(self.text)


class Unreadable(Extracted):
    """A document whose text could not be had. It is stored as an error, in place of any earlier text's verdict."""

    error: Message

    @property
    def content_hash(self) -> str:
        """Stands in for the missing text's. Without `file_hash` it names no bytes, so no review may rest on it."""
        if self.file_hash is None:
            return hash_of_no_text(self.error)
        if self.file in (None, self.id):
            return self.file_hash
        return hash_of_no_text(f"{self.file_hash}/{self.id}")  # one row or member of the file


class File(Envelope):
    """A file for workers to read: its bytes, or the `s3://` address of one object."""

    data: bytes | None = Field(None, repr=False)
    url: Id | None = None
    sha256: Sha256 | None = None
    """With `url`: the hash that the object's bytes must have."""
    name: Source | None = None
    """The file's name, where the id does not end with it."""
    format: Namespace | None = None
    encoding: Namespace | None = None
    text_column: Source | None = None
    id_column: Source | None = None
    allow_unread: bool = False
    skip_ocr: bool = False

    def __init__(self, /, data: bytes | None = None, id: str | int | None = None, **fields: Any) -> None:
        if (data is None) == (fields.get("url") is None):
            raise InvalidDocument("A file needs either its bytes as `data` or an s3:// `url`.")
        if data is not None and fields.get("sha256") is not None:
            raise InvalidDocument("`sha256` goes with `url`. The hash of `data` is computed.")
        if isinstance(data, bytes) and len(data) > MAX_FILE_BYTES:
            raise InvalidDocument(f"The file is larger than the limit of {MAX_FILE_BYTES:,} bytes. Send it through S3.")
        if data is None and not _S3_OBJECT.match(str(fields["url"])):
            raise InvalidDocument("A file's url must be s3://BUCKET/KEY, with no credentials in it.")
        if id is None:
            id = hashlib.sha256(data).hexdigest() if isinstance(data, bytes) else fields.get("url") or "unnamed"
        super().__init__(data=data, id=id, **fields)

    @property
    def content_hash(self) -> str:
        """The SHA-256 of the bytes. Empty for an object that was named without one."""
        return (self.sha256 or "") if self.data is None else hashlib.sha256(self.data).hexdigest()

    @property
    def read_options(self) -> dict[str, Any]:
        """The arguments of `readers.ReadOptions`."""
        as_named = {name: getattr(self, name) for name in ("format", "encoding", "text_column", "id_column")}
        return as_named | {"allow_unread_parts": self.allow_unread, "ocr": not self.skip_ocr}


def checked_namespace(namespace: str) -> str:
    return Envelope(id="any", namespace=namespace).namespace


def checked_kind(kind: Kind | None) -> Kind | None:
    return Envelope(id="any", kind=kind).kind


def hash_of_no_text(name: str) -> str:
    """No text has this hash, as no UTF-8 holds its first byte."""
    return hashlib.sha256(b"\xff" + name.encode()).hexdigest()
