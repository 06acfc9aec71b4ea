"""The forms in which callers give documents to `Client` and `Scanner`."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, TypedDict

from latentscan.document import Document, Envelope, File, Kind, Unreadable
from latentscan.errors import InvalidDocument

Sendable = str | Document | Unreadable | File | Mapping[str, Any]


class DocumentFields(TypedDict, total=False):
    namespace: str
    source: str | None
    metadata: Mapping[str, Any]
    kind: Kind | None


def one_document(text: str | Document, id: str | int | None, fields: DocumentFields) -> Sendable:
    if not isinstance(text, Envelope | Mapping):
        return Document(text, id, **{name: value for name, value in fields.items() if value is not None})
    if id is not None or fields:
        raise InvalidDocument("Give a document's id and other fields in it, or beside a plain text.")
    return text


def validated(document: Sendable) -> Document | Unreadable | File:
    if isinstance(document, Document | Unreadable | File):
        return document
    return Document(**document) if isinstance(document, Mapping) else Document(document)


def with_defaults(
    documents: Iterable[Sendable], namespace: str, kind: Kind | None
) -> Iterator[Document | Unreadable | File]:
    """Each document, checked, in the caller's namespace and of the caller's kind unless it names its own."""
    if isinstance(documents, str | bytes | Mapping | Envelope):
        raise InvalidDocument("This takes an iterable of documents; for one document, call enqueue or scan.")
    for document in map(validated, documents):
        defaults: dict[str, Any] = {}
        if "namespace" not in document.model_fields_set and namespace != document.namespace:
            defaults["namespace"] = namespace
        if kind and not document.kind:
            defaults["kind"] = kind
        yield document.model_copy(update=defaults) if defaults else document
