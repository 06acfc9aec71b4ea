"""The documents that are scanned and stored for one of a framework's: its text, its metadata and a redacted copy."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import Any

from latentscan.document import (
    MAX_ID_BYTES,
    MAX_SOURCE_BYTES,
    Document,
    Envelope,
    Kind,
    Unreadable,
    content_hash,
    encode_text,
)
from latentscan.errors import InvalidDocument
from latentscan.service.json_text import JsonText

NOTE_PREFIX = "latentscan_"
_SOURCE_FIELDS = ("source", "file_path", "url", "URL", "file_name")  # as the frameworks' loaders name it
_SUMMARY_FIELDS, _SUMMARY_CHARACTERS = 100, 500


@dataclass(frozen=True)
class Given:
    text: str
    id: str | None
    metadata: Mapping[Any, Any]
    hidden_fields: Collection[str] = ()  # of the metadata: those that the framework keeps out of prompts
    error: str | None = None  # why it cannot be read


def text_document(given: Given, kind: Kind | None) -> Document | Unreadable:
    metadata = without_notes(given.metadata)
    sources = (str(metadata[name])[: MAX_SOURCE_BYTES // 4] for name in _SOURCE_FIELDS if metadata.get(name))
    fields: dict[str, Any] = {"source": next(sources, None), "metadata": _storable(metadata), "kind": kind}
    if given.error:
        return Unreadable(id=given.id or content_hash(given.text), error=given.error, **fields)
    return Document(given.text, given.id, **fields)


def metadata_document(given: Given, original: Document | Unreadable) -> Document | None:
    """Apart from the text, so that the text's hash and spans stay its own."""
    shown = {name: value for name, value in without_notes(given.metadata).items() if name not in given.hidden_fields}
    if not (text := JsonText(shown).text):
        return None
    # Documents with no id and one text share an id, and the metadata of one must not hide that of another.
    return _derived(text, original, "metadata" if given.id else f"metadata-{content_hash(text)[:16]}")


def redacted_document(text: str, original: Document | Unreadable) -> Document:
    return _derived(text, original, "redacted")


def _derived(text: str, original: Document | Unreadable, part: str) -> Document:
    id = f"{original.id}#{part}"
    if len(encode_text(id)) > MAX_ID_BYTES:
        id = f"{content_hash(original.id)}#{part}"
    return Document(
        text, id, source=original.source, metadata=original.metadata, kind=original.kind, copy_of=original.id
    )


def without_notes(metadata: Mapping[Any, Any]) -> dict[Any, Any]:
    return {name: value for name, value in metadata.items() if not str(name).startswith(NOTE_PREFIX)}


def _storable(metadata: dict[Any, Any]) -> dict[Any, Any]:
    """Frameworks allow any object, of any size. Such metadata is scanned whole, and stored as a summary."""
    with suppress(InvalidDocument):
        return Envelope(id="any", metadata=metadata).metadata
    fields = islice(metadata.items(), _SUMMARY_FIELDS)
    return {str(name)[:_SUMMARY_CHARACTERS]: str(value)[:_SUMMARY_CHARACTERS] for name, value in fields}
