"""Questions about many documents: filtered verdicts, a page at a time or all at once, and flag rates."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, Engine, FromClause, Select, Text, func, or_, select, union_all
from sqlalchemy.dialects.postgresql import ARRAY, array

from latentscan.result import Result
from latentscan.store.cursors import Position, in_order, tie_break
from latentscan.store.database import snapshot
from latentscan.store.deliveries import rows_key
from latentscan.store.rows import results_of
from latentscan.store.schema import current_verdicts, documents, policies
from latentscan_models.assessment import Kind

RECENT_DOCUMENTS = 5000


@dataclass(frozen=True, slots=True, kw_only=True)
class Filter:
    """Documents must meet every condition that is set."""

    namespace: str | None = None
    source: str | None = None
    metadata: Sequence[tuple[str, str]] = ()
    since: datetime | None = None
    until: datetime | None = None
    verdicts: Sequence[str] = ()
    min_score: float | None = None
    max_score: float | None = None
    bundle: str | None = None
    unreviewed: bool = False
    namespaces: Sequence[str] | None = None  # any of these; if empty, nothing matches
    kind: Kind | None = None
    file: str | None = None

    @property
    def by_score(self) -> bool:
        return self.min_score is not None or self.max_score is not None

    @property
    def order(self) -> str:
        """The column that a listing falls by. When a text was scored could tell a namespace of another's."""
        if self.by_score:
            return "score"
        everywhere = self.namespace is None and self.namespaces is None
        return "scored_at" if self.bundle is not None and everywhere else "processed_at"


class Page(NamedTuple):
    results: list[Result]
    cursor: str | None  # for the next page; None after the last


@dataclass(frozen=True, slots=True)
class Period:
    start: datetime
    documents: int
    injected: int
    errors: int


def find(engine: Engine, wanted: Filter, limit: int | None = None, passages: bool = False) -> Iterator[Result]:
    """Stream current verdicts from one snapshot: newest first, or highest score first if `wanted` bounds the score."""
    with snapshot(engine) as connection:
        query = _listing(connection, wanted, limit, after=None)
        for rows in connection.execute(query.execution_options(yield_per=2000)).partitions():
            yield from results_of(connection, rows, passages)


def page(engine: Engine, wanted: Filter, limit: int, cursor: str | None = None, passages: bool = False) -> Page:
    """In `find`'s order. A document that does not change meanwhile is on exactly one page."""
    after = None if cursor is None else Position.parse(cursor, wanted.by_score)
    with snapshot(engine) as connection:
        rows = connection.execute(_listing(connection, wanted, limit + 1, after)).all()
        results = list(results_of(connection, rows[:limit], passages))
    if len(rows) <= limit:
        return Page(results, None)
    last = rows[limit - 1]
    return Page(results, Position(last._mapping[wanted.order], last.tie_break).cursor)


def flag_rates(engine: Engine, wanted: Filter) -> tuple[str, list[Period]]:
    """Counts by when documents were processed, and the unit of time. `wanted` may not filter on scores or versions."""
    chosen = (documents.c.latest, *conditions(documents, wanted))
    with engine.connect() as connection:
        time = documents.c.processed_at
        length = connection.scalar(select(func.max(time) - func.min(time)).where(*chosen)) or timedelta()
        units = {"minute": timedelta(hours=2), "hour": timedelta(days=4), "day": timedelta(days=120)}
        unit = next((name for name, longest in units.items() if length <= longest), "week")
        start = func.date_trunc(unit, time).label("start")
        counts = (func.count().filter(documents.c.verdict == verdict) for verdict in ("injected", "error"))
        query = select(start, func.count(), *counts).where(*chosen).group_by("start").order_by("start")
        return unit, [Period(*row) for row in connection.execute(query)]


def _listing(connection: Connection, wanted: Filter, limit: int | None, after: Position | None) -> Select[Any]:
    """Each order is that of an index, so that a page reads little more than it returns."""
    view = current_verdicts
    chosen = select(view, tie_break(view)).where(*conditions(view, wanted))
    if not wanted.by_score:
        if wanted.metadata and limit is not None and limit <= RECENT_DOCUMENTS and _needs_no_view(wanted):
            chosen = chosen.where(view.c.content_hash.in_(_newest_with_metadata(connection, wanted, limit, after)))
        return in_order(chosen, view.c[wanted.order], after, limit)

    # Only the score as content has an index. Instructions are few, and are sorted.
    lowest, highest = wanted.min_score, wanted.max_score
    content = chosen.where(_is_of_kind(view, "content"), *_between(view.c.content_score, lowest, highest))
    by_default = connection.scalars(select(policies.c.namespace).where(policies.c.kind == "instructions")).all()
    could_be = (view.c.sent_kind == "instructions") | view.c.namespace.in_(by_default)
    instructions = chosen.where(view.c.kind == "instructions", could_be)
    both = union_all(
        in_order(content, view.c.content_score, after, limit), in_order(instructions, view.c.score, after, limit)
    ).subquery()
    return in_order(select(both), both.c.score, None, limit)


def _needs_no_view(wanted: Filter) -> bool:
    return wanted.bundle is None and wanted.kind is None


def _newest_with_metadata(connection: Connection, wanted: Filter, limit: int, after: Position | None) -> Sequence[str]:
    """The hashes on a page.

    The planner cannot tell how rare a metadata value is, or how old, and may walk the whole table by time. So walk
    only the next few thousand documents, and if they do not fill the page, ask the metadata index.
    """

    def newest(rows: FromClause, wanted: Filter, count: int, *columns: ColumnElement[Any]) -> Select[Any]:
        chosen = select(*columns, tie_break(rows)).where(rows.c.latest, *conditions(rows, wanted))
        return in_order(chosen, rows.c.processed_at, after, count)

    def first_of(rows: FromClause) -> Sequence[str]:
        return connection.scalars(newest(rows, wanted, limit, rows.c.content_hash)).all()

    hashes = first_of(newest(documents, replace(wanted, metadata=()), RECENT_DOCUMENTS, *documents.c).subquery())
    if len(hashes) == limit:
        return hashes
    return first_of(select(documents).where(*conditions(documents, wanted)).cte().prefix_with("MATERIALIZED"))


def _is_of_kind(view: FromClause, kind: Kind) -> ColumnElement[bool]:
    """The planner takes any = on a computed column to be rare, and content is not."""
    return view.c.kind != "instructions" if kind == "content" else view.c.kind == kind


def _between(score: ColumnElement[Any], lowest: float | None, highest: float | None) -> Iterator[ColumnElement[bool]]:
    if lowest is not None:
        yield score >= lowest
    if highest is not None:
        yield score <= highest


def conditions(view: FromClause, wanted: Filter) -> Iterator[ColumnElement[bool]]:
    """For one of the verdict views, or for `documents` if `wanted` names no score, version or kind."""
    for name in ("namespace", "source", "bundle"):
        if (value := getattr(wanted, name)) is not None:
            yield view.c[name] == value
    if wanted.kind is not None:
        yield _is_of_kind(view, wanted.kind)
    if wanted.namespaces is not None:
        yield view.c.namespace.in_(wanted.namespaces)
    if wanted.file is not None:
        yield view.c.file == wanted.file
        if wanted.namespace is not None:  # as the indexes have it
            is_row = array([view.c.namespace, view.c.file_key]) == array(
                [wanted.namespace, rows_key(wanted.file)]
            ).cast(ARRAY(Text))
            yield (is_row & (view.c.file_key != "")) | (view.c.id == wanted.file)
    for key, written in wanted.metadata:
        yield or_(*(view.c.metadata.contains({key: value}) for value in _meanings(written)))
    if wanted.since is not None:
        yield view.c.processed_at >= wanted.since
    if wanted.until is not None:
        yield view.c.processed_at < wanted.until
    if wanted.verdicts:
        yield view.c.verdict.in_(wanted.verdicts)
    if wanted.by_score:
        yield from _between(view.c.score, wanted.min_score, wanted.max_score)
    if wanted.unreviewed:
        yield ~view.c.reviewed


def _meanings(written: str) -> list[Any]:
    """`year=2026` may mean the string or the number: CSV gives one and JSON the other."""
    with suppress(ValueError):
        value = json.loads(written)
        json.dumps(value, allow_nan=False)
        return [written, value]
    return [written]
