"""Rows of the verdict views as results."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, TableClause, and_

from latentscan.result import Locations, Result, Span
from latentscan.store.texts import read_texts
from latentscan_models.assessment import Passage

TEXTS_AT_ONCE = 50  # each can be many megabytes


def is_document(view: TableClause, id: str, namespace: str) -> ColumnElement[bool]:
    return and_(view.c.namespace == namespace, view.c.id == id)


def results_of(connection: Connection, rows: Sequence[Row[Any]], passages: bool) -> Iterator[Result]:
    """With `passages`, each span carries its text, where that was kept."""
    for start in range(0, len(rows), TEXTS_AT_ONCE):
        some = rows[start : start + TEXTS_AT_ONCE]
        flagged = [row.content_hash for row in some if row.spans] if passages else []
        texts = read_texts(connection, flagged) if flagged else {}
        yield from (result_of(row, texts.get(row.content_hash)) for row in some)


def result_of(row: Row[Any], text: str | None = None) -> Result:
    values = row._mapping
    return Result(
        id=values["id"],
        namespace=values["namespace"],
        content_hash=values["content_hash"],
        verdict=values["verdict"],
        score=values["score"],
        layer_scores=by_layer(values["layer_scores"]),
        votes=by_layer(values["votes"]),
        radius=values["radius"],
        spans=spans_of(values["spans"] or (), text, values["locations"]),
        bundle=values["bundle"],
        error=values["error"],
        reviewed=values["reviewed"],
        source=values["source"],
        metadata=values["metadata"],
        processed_at=values["processed_at"],
    )


def spans_of(stored: Iterable[Mapping[str, Any]], text: str | None, locations: Locations = ()) -> tuple[Span, ...]:
    return tuple(Span.of(Passage(**span), text, locations) for span in stored)


def by_layer(stored: Mapping[str, Any] | None) -> dict[int, Any]:
    return dict(sorted((int(layer), value) for layer, value in (stored or {}).items()))
