"""Rows of the verdict views as results."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, TableClause, and_, case

from latentscan.result import Locations, Result, Span
from latentscan.store.texts import read_texts
from latentscan_models.assessment import Passage

TEXTS_AT_ONCE = 50  # each can be many megabytes


def is_named(view: TableClause, id: str, namespace: str) -> ColumnElement[bool]:
    return and_(view.c.namespace == namespace, view.c.id == id)


def worst_first(view: TableClause) -> tuple[ColumnElement[Any], ...]:
    """The order in which rows answer when several share an id or a text."""
    return case({"injected": 0, "error": 1}, value=view.c.verdict, else_=2), view.c.sequence.desc()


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
        approved=values["approved"],
        source=values["source"],
        metadata=values["metadata"],
        processed_at=values["processed_at"],
        kind=values["kind"],
        harm_layer_scores=by_layer(values["harm_layer_scores"]),
        harm_votes=by_layer(values["harm_votes"]),
        unread=tuple(values["unread"]),
        file=values["file"],
        file_hash=values["file_hash"],
    )


def spans_of(stored: Iterable[Mapping[str, Any]], text: str | None, locations: Locations = ()) -> tuple[Span, ...]:
    passages = (Passage(**{name: value for name, value in span.items() if name != "hash"}) for span in stored)
    return tuple(Span.of(passage, text, locations) for passage in passages)


def by_layer(stored: Mapping[str, Any] | None) -> dict[int, Any]:
    return dict(sorted((int(layer), value) for layer, value in stored.items())) if stored else {}
