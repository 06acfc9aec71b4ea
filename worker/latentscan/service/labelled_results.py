"""Labelled rows, each with its result: scored now, or taken from saved output of `scan --json`."""

import json
import math
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from latentscan.document import Document
from latentscan.errors import LatentscanError
from latentscan.readers.decoding import lines_of
from latentscan.scanner import Scanner
from latentscan.service.labels import Labels, is_file_name, labels_of
from latentscan_models.assessment import KINDS, Kind

# A line of `scan --json` with its `text` where that is known, and the labels of its document.
Row = tuple[dict[str, Any], Labels]


def scored(
    scanner: Scanner, documents: list[tuple[Document, Labels]], kind: Kind | None, progress: Callable[[int], None]
) -> list[Row]:
    """`kind` is for the rows that name none."""
    as_their_kind = (document.model_copy(update={"kind": labels.kind or kind}) for document, labels in documents)
    scanned = scanner.stream(as_their_kind, progress)
    return [
        (result.to_dict() | {"text": document.text}, labels)
        for (document, labels), (_, result) in zip(documents, scanned, strict=True)
    ]


def saved(results: Path, documents: list[tuple[Document, Labels]], kind: Kind | None) -> list[Row]:
    """With no documents, the labels come from each result's metadata."""
    lines = list(_lines(results))
    if not lines:
        raise LatentscanError(f"{results} holds no results.")
    if not documents:
        return list(_self_labelled(results, lines, kind))
    # By content, since default ids hold the path that was scanned, and a text may have changed under its id.
    by_content = {(line.get("content_hash"), each): line for line in lines for each in (line["kind"], None)}
    rows = []
    for document, labels in documents:
        wanted = labels.kind or kind
        if (line := by_content.get((document.content_hash, wanted))) is None:
            name = f"{document.id} as {wanted}" if wanted else document.id
            advice = "Scan the file again with --text-column, and once with each --kind that its rows have."
            raise LatentscanError(f"{results} has no result for the text of {name}. {advice}")
        rows.append((line | {"id": document.id, "text": document.text}, labels))
    return rows


def _self_labelled(results: Path, lines: list[dict[str, Any]], kind: Kind | None) -> Iterator[Row]:
    for line in lines:
        if is_file_name(line["id"], line.get("file")):
            continue
        labels = labels_of(line["id"], line.get("metadata") or {}, line.get("text"))
        if (wanted := labels.kind or kind) not in (None, line["kind"]):
            advice = "Leave out --results, so that each row is scored as its kind."
            raise LatentscanError(f"{results} has {line['id']} as {line['kind']}, but it is {wanted}. {advice}")
        yield line, labels


def _lines(results: Path) -> Iterator[dict[str, Any]]:
    with results.open("rb") as stream:
        for number, text in enumerate(lines_of(stream, None), 1):
            if text.strip():
                try:
                    yield _checked(json.loads(text))
                except ValueError:
                    raise LatentscanError(f"Line {number} of {results} is not output of `scan --json`.") from None


def _checked(line: Any) -> dict[str, Any]:
    if not isinstance(line, dict) or line.setdefault("kind", "content") not in KINDS:
        raise ValueError
    match line:
        case {"id": str(), "verdict": "error", "error": str()}:
            return line
        case {"id": str(), "verdict": "clean" | "injected", "score": int(score) | float(score)} if math.isfinite(score):
            return line
    raise ValueError
