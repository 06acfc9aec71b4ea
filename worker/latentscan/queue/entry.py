"""A stream entry's fields, both ways. docs/ingestion.md describes them for producers in other languages."""

import json
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from latentscan.document import (
    DEFAULT_NAMESPACE,
    MAX_TEXT_BYTES,
    Document,
    Envelope,
    File,
    Unreadable,
    decode_text,
    encode_json,
    encode_text,
    hash_of_no_text,
)
from latentscan.errors import InvalidDocument

# An entry names the lowest format that holds it, so a worker of an earlier release refuses what it cannot honour.
FORMATS = ("1", "2")
_FORMAT_1_FIELDS = frozenset({"namespace", "id", "text", "error", "locations", "source", "metadata"})
_LEFT_OUT_IF_EMPTY = frozenset({"metadata", "locations", "unread", "allow_unread", "ends_file", "skip_ocr"})
_JSON_FIELDS = _LEFT_OUT_IF_EMPTY | {"part"}
_COUNTER_BITS = 20
_LAST_MILLISECOND = 2 ** (62 - _COUNTER_BITS)  # in the year 2109; only an id made by hand gets there

Fields = list[bytes]
"""Names and values in turn, as XADD takes them."""


def milliseconds_of(entry_id: bytes) -> int:
    return min(int(entry_id.partition(b"-")[0]), _LAST_MILLISECOND)


def sequence_of(entry_id: bytes) -> int:
    """A stream id as one number that keeps its order and fits a bigint."""
    return (milliseconds_of(entry_id) << _COUNTER_BITS) + min(int(entry_id.partition(b"-")[2]), 2**60)


def fields_of(document: Document | Unreadable | File, sequence: int | None = None) -> Fields:
    fields = [b"v", b"1", b"namespace", document.namespace.encode()]
    for name, value in vars(document).items():
        if value is None or name in ("namespace", "sequence") or (name in _LEFT_OUT_IF_EMPTY and not value):
            continue
        if name not in _FORMAT_1_FIELDS:
            fields[1] = b"2"
        if name in _JSON_FIELDS:
            value = encode_json(value)
        fields += name.encode(), value if isinstance(value, bytes) else encode_text(value)
    if sequence is not None:
        fields += b"sequence", b"%d" % sequence
    return fields


@dataclass(slots=True)
class Entry:
    id: bytes
    sequence: int
    document: Document | Unreadable
    content_hash: str
    queued_bytes: int = 0
    dump: str = ""  # of a malformed entry's fields

    @classmethod
    def read(cls, entry_id: bytes, fields: Fields) -> "Entry":
        """Never raises: a malformed entry becomes an unreadable document."""
        sequence = sequence_of(entry_id)
        try:
            values = _values(fields)
            queued_bytes = min(_count(values, "queued_bytes", 0), sum(map(len, fields)))
            sequence = min(_count(values, "sequence", sequence), sequence)
            document = Unreadable(**values) if "error" in values and "text" not in values else Document(**values)
        except InvalidDocument as error:
            unreadable = Unreadable(**_claimed_name(entry_id, fields), error=f"Malformed stream entry. {error}")
            dump = "\n".join(
                (name + b": " + value).decode(errors="backslashreplace")
                for name, value in zip(fields[::2], fields[1::2], strict=True)
            )[:MAX_TEXT_BYTES]
            # No verdict can attach to this hash.
            return cls(entry_id, sequence, unreadable, hash_of_no_text(dump), dump=dump)
        return cls(entry_id, sequence, document, document.content_hash, queued_bytes)

    @property
    def enqueued_at(self) -> datetime:
        return datetime.fromtimestamp(milliseconds_of(self.id) / 1000, UTC)

    @property
    def characters(self) -> int:
        return len(self.document.text) if isinstance(self.document, Document) else 0


@dataclass(slots=True)
class FileEntry:
    id: bytes
    sequence: int
    file: File | Unreadable
    content_hash: str  # of the bytes; empty where that is not known before the file is read
    queued_bytes: int = 0

    @classmethod
    def read(cls, entry_id: bytes, fields: Fields) -> "FileEntry":
        """Never raises: a malformed entry becomes an unreadable document."""
        try:
            values = _values(fields)
            queued_bytes = min(_count(values, "queued_bytes", 0), sum(map(len, fields)))
            file = File(**values)
        except InvalidDocument as error:
            unreadable = Unreadable(**_claimed_name(entry_id, fields), error=f"Malformed stream entry. {error}")
            return cls(entry_id, sequence_of(entry_id), unreadable, "")
        return cls(entry_id, sequence_of(entry_id), file, file.content_hash, queued_bytes)


def _values(fields: Fields) -> dict[str, Any]:
    try:
        values: dict[str, Any] = {
            decode_text(name): value if name == b"data" else decode_text(value)
            for name, value in zip(fields[::2], fields[1::2], strict=True)
        }
    except UnicodeDecodeError:
        raise InvalidDocument("A field is not UTF-8.") from None
    if 2 * len(values) < len(fields):
        raise InvalidDocument("A field appears twice.")
    if values.pop("v", "1") not in FORMATS:
        raise InvalidDocument(f"This worker reads only v={' and v='.join(FORMATS)}.")
    for name in values:
        if name in _JSON_FIELDS:
            try:
                values[name] = json.loads(values[name])
            except (ValueError, RecursionError):
                raise InvalidDocument(f"Its {name} field is not JSON, or is nested too deeply.") from None
    return values


def _count(values: dict[str, Any], name: str, default: int) -> int:
    if (digits := values.pop(name, None)) is None:
        return default
    if not (digits.isdecimal() and len(digits) < 20):
        raise InvalidDocument(f"Its {name} field is not a count.")
    return int(digits)


def _claimed_name(entry_id: bytes, fields: Fields) -> dict[str, Any]:
    """Where the entry names a document, that document must stop counting as clean."""
    claimed = dict(zip(fields[::2], fields[1::2], strict=True))
    name = {"namespace": DEFAULT_NAMESPACE, "id": f"entry:{entry_id.decode()}"}
    with suppress(InvalidDocument, UnicodeDecodeError):
        for key in name:  # a bad namespace ends the loop: the id belongs to no document of the default one
            value = claimed.get(key.encode(), name[key].encode()).decode()
            Envelope(**name | {key: value})
            name[key] = value
    return name
