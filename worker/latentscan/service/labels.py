"""Rows that carry a label: `{text, label, kind?, group?, attack?, span?}`."""

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from latentscan.document import Document, Unreadable
from latentscan.errors import LatentscanError
from latentscan.readers import ReadOptions, read
from latentscan.readers.rows import find_field
from latentscan_models.assessment import KINDS, Kind

_LABELS = dict.fromkeys(["1", "1.0", "true", "injected"], True) | dict.fromkeys(["0", "0.0", "false", "clean"], False)


class Labels(NamedTuple):
    injected: bool
    true_span: tuple[int, int] | None
    group: str | None
    attack: str | None
    kind: Kind | None = None  # None if the row does not say


def read_labelled(file: str, *, text_column: str | None = None, **options: Any) -> list[tuple[Document, Labels]]:
    """All the rows, or an error for the first bad one. Only their text is scanned, never a label's words."""
    rows: list[tuple[Document, Labels]] = []
    for document in read([file], ReadOptions(text_column=text_column or "text", **options)):
        if isinstance(document, Unreadable):
            raise LatentscanError(f"{document.source or document.id} cannot be read. {document.error}")
        if is_file_name(document.id, document.file):
            continue
        in_table = any(place.startswith("row ") for _, place in document.locations)
        if rows or document.metadata or not in_table:  # else it is a title above the header
            rows.append((document, labels_of(document.id, document.metadata, document.text)))
    if not rows:
        raise LatentscanError(f"{file} has no rows with a `text` and a `label`.")
    return rows


def is_file_name(id: str, file: str | None) -> bool:
    """A file's name is scanned as a document beside its rows, and has no label."""
    return id == f"{file}:name"


def labels_of(id: str, fields: Mapping[str, Any], text: str | None) -> Labels:
    """From a row's metadata. CSV gives every value as a string."""
    label, span, group, attack = (_value(fields, name) for name in ("label", "span", "group", "attack"))
    if (injected := _LABELS.get(str(label).strip().lower())) is None:
        problem = "has no `label`" if label is None else "has an unknown `label`"
        raise LatentscanError(f"Row {id} {problem}. Give 1 (or injected) or 0 (or clean).")
    true_span = _span(id, span, text) if injected and span is not None else None
    group, attack = (None if name is None else str(name).strip() for name in (group, attack))
    return Labels(injected, true_span, group, attack, _kind(id, _value(fields, "kind")))


def _kind(id: str, value: Any) -> Kind | None:
    if value is None:
        return None
    for kind in KINDS:
        if str(value).strip().lower() == kind:
            return kind
    raise LatentscanError(f"Row {id} has an unknown `kind`. Give {' or '.join(KINDS)}, or rename that field.")


def _value(fields: Mapping[str, Any], wanted: str) -> Any:
    name = find_field(fields, wanted)
    return None if name is None or fields[name] in ("", []) else fields[name]


def _span(id: str, span: Any, text: str | None) -> tuple[int, int]:
    if isinstance(span, str):
        with suppress(ValueError, RecursionError):
            span = json.loads(f"[{span.strip('[]() ')}]")
    match span:
        case [int(start), int(end)] | {"start": int(start), "end": int(end)}:
            if 0 <= start < end and (text is None or end <= len(text)):
                return start, end
    raise LatentscanError(f"Row {id} has a `span` that is not [start, end], in code points within its text.")
