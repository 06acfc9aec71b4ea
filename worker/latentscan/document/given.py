"""The forms in which callers give documents to `Client` and `Scanner`."""

import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, TypedDict

from latentscan.document import MAX_FILE_BYTES, Document, Envelope, File, Kind, Unreadable, storable
from latentscan.errors import InvalidDocument

Sendable = str | Document | Unreadable | File | Mapping[str, Any]


class DocumentFields(TypedDict, total=False):
    namespace: str
    source: str | None
    metadata: Mapping[str, Any]
    kind: Kind | None


class FileFields(DocumentFields, total=False):
    sha256: str | None
    name: str | None
    format: str | None
    encoding: str | None
    text_column: str | None
    id_column: str | None
    allow_unread: bool
    skip_ocr: bool


def absolute_path(path: str | os.PathLike[str]) -> Path:
    """A file's default id. Links stay as they are, unless a `..` depends on them."""
    given = Path(path)
    return given.resolve() if ".." in given.parts else given.absolute()


def one_file(file: bytes | str | os.PathLike[str], id: str | int | None, fields: FileFields) -> File:
    """From bytes, an s3:// address or a path. The last two are also the default id."""
    given: dict[str, Any] = {name: value for name, value in fields.items() if value is not None}
    if not isinstance(file, str | os.PathLike):
        return File(file, id, **given)
    if isinstance(file, str) and file.startswith("s3://"):
        return File(None, id, url=file, **given)
    path = absolute_path(file)
    try:
        with path.open("rb") as stream:
            data = stream.read(MAX_FILE_BYTES + 1)
    except (OSError, ValueError) as error:
        raise InvalidDocument(f"Cannot read the file: {getattr(error, 'strerror', error)}.") from None
    return File(data, storable(str(path)) if id is None else id, **{"name": path.name, "source": str(path)} | given)


def one_document(text: str | Document, id: str | int | None, fields: DocumentFields) -> Sendable:
    if not isinstance(text, Envelope | Mapping):
        return Document(text, id, **{name: value for name, value in fields.items() if value is not None})
    if id is not None or fields:
        raise InvalidDocument("Give a document's id and other fields in it, or beside a plain text.")
    return text


def with_defaults(
    documents: Iterable[Sendable], namespace: str | None, kind: Kind | None
) -> Iterator[Document | Unreadable | File]:
    """Each document, checked, in the caller's namespace and of the caller's kind unless it names its own."""
    if isinstance(documents, str | bytes | Mapping | Envelope):
        raise InvalidDocument("This takes an iterable of documents; for one document, call enqueue or call scan.")
    defaults: dict[str, Any] = {name: value for name, value in (("namespace", namespace), ("kind", kind)) if value}
    for document in documents:
        if not isinstance(document, Document | Unreadable | File):
            fields = dict(document) if isinstance(document, Mapping) else {"text": document}
            yield Document(**defaults | fields | {"kind": kind if fields.get("kind") is None else fields["kind"]})
            continue
        missing = defaults.copy()
        if "namespace" in document.model_fields_set:
            missing.pop("namespace", None)
        if document.kind:
            missing.pop("kind", None)
        yield document.model_copy(update=missing) if missing else document
