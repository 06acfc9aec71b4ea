"""Documents that a worker has dealt with, as rows of `documents` and `readings`."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any, Self

from latentscan.document import Document, Unreadable, content_hash, storable
from latentscan.result import Locations, unread_error
from latentscan_models.assessment import Kind

_FROM_ANY = ("namespace", "id", "source", "metadata", "kind", "file", "file_hash", "reading", "part", "ends_file")
_FROM_TEXT = ("text", "locations", "unread", "allow_unread", "copy_of")


@dataclass(slots=True, kw_only=True)
class Delivery:
    """A queue entry that a worker has dealt with. Unless it has an `error`, its text has a verdict."""

    namespace: str
    id: str
    content_hash: str
    text: str = field(repr=False)
    sequence: int  # its place in the queue's order; of two texts under one id, the higher wins
    enqueued_at: datetime
    source: str | None = None
    metadata: dict[str, Any] = field(default_factory=dict, repr=False)  # as `Document` has checked it
    locations: Locations = ()
    error: str | None = None
    malformed: bool = False  # there was no text to scan; `text` is empty, or a dump of the entry
    kind: Kind | None = None
    file: str | None = None
    file_hash: str | None = None
    reading: str | None = None  # names one pass over the file
    part: int | None = None  # its place in that pass, from 0
    ends_file: bool = False
    unread: Sequence[str] = ()
    allow_unread: bool = False
    copy_of: str | None = None

    @classmethod
    def of(cls, document: Document | Unreadable, **given: Any) -> Self:
        """`given` has `content_hash`, `sequence` and `enqueued_at`, and whatever differs from the document."""
        fields = {name: getattr(document, name) for name in _FROM_ANY}
        if isinstance(document, Document):
            fields |= {name: getattr(document, name) for name in _FROM_TEXT}
        else:
            fields |= {"text": "", "error": document.error, "malformed": True}
        return cls(**(fields | given))

    @property
    def file_key(self) -> str:
        return file_key(self.file, self.id)

    @property
    def unread_error(self) -> str | None:
        return unread_error(self.unread) if self.unread and not self.allow_unread else None


def rows_key(file: str) -> str:
    """Stands for a file's id in the keys of its rows, where two long ids would not fit an index."""
    return content_hash(file)[:32]


def file_key(file: str | None, id: str) -> str:
    """Empty unless the document is a row or a member of a file."""
    return "" if file is None or file == id else rows_key(file)


def document_rows(deliveries: Iterable[Delivery]) -> list[dict[str, Any]]:
    """Each key once, with `latest` set unless a later delivery replaces it."""
    rows: dict[tuple[str, ...], dict[str, Any]] = {}
    later_files: dict[tuple[str, str], set[str]] = {}
    for each in sorted(deliveries, key=lambda delivery: (delivery.sequence, delivery.content_hash), reverse=True):
        own_file, later = each.file_key, later_files.setdefault((each.namespace, each.id), set())
        is_replaced = bool(later & {own_file, ""}) if own_file else bool(later)
        later.add(own_file)
        rows.setdefault((each.namespace, each.id, each.content_hash, own_file), _document_row(each, not is_replaced))
    return list(reversed(rows.values()))


def reading_rows(deliveries: Iterable[Delivery]) -> list[dict[str, Any]]:
    readings: dict[tuple[str, str, str | None], list[Delivery]] = {}
    for each in deliveries:
        if each.file is None and each.ends_file and each.reading is None:
            each = replace(each, reading=str(each.sequence), part=0)
        if each.file is not None or each.reading is not None:
            token = None if each.part is None else each.reading
            readings.setdefault((each.namespace, each.file or each.id, token), []).append(each)
    return [_reading_row(*key, parts) for key, parts in readings.items()]


def _document_row(delivery: Delivery, latest: bool) -> dict[str, Any]:
    return {
        "namespace": delivery.namespace,
        "id": delivery.id,
        "content_hash": delivery.content_hash,
        "sequence": delivery.sequence,
        "latest": latest,
        "failure": delivery.error and storable(delivery.error),
        "malformed": delivery.malformed,
        "source": delivery.source,
        "metadata": delivery.metadata,
        "locations": delivery.locations,
        "enqueued_at": delivery.enqueued_at.isoformat(),
        "kind": delivery.kind,
        "file": delivery.file,
        "file_key": delivery.file_key,
        "file_hash": delivery.file_hash,
        "unread": delivery.unread,
        "unread_error": delivery.unread_error,
        "copy_of": delivery.copy_of,
    }


def _reading_row(namespace: str, file: str, token: str | None, parts: Sequence[Delivery]) -> dict[str, Any]:
    return {
        "namespace": namespace,
        "file": file,
        "token": token,
        "rows_key": rows_key(file),
        "file_hash": parts[0].file_hash,
        "kind": max((each.kind for each in parts if each.kind), default=None),
        "first_sequence": min(each.sequence for each in parts),
        "parts": next((each.part + 1 for each in parts if each.ends_file and each.part is not None), None),
        "sent_parts": [
            {name: getattr(each, name) for name in ("part", "id", "content_hash", "file_key", "kind", "unread_error")}
            for each in parts
        ],
    }
