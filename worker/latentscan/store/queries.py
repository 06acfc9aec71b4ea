"""Questions about many documents: filtered verdicts, flag rates and the change feed."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import ColumnElement, Engine, Select, TableClause, func, or_, select, text

from latentscan.result import Result
from latentscan.store.rows import results_of
from latentscan.store.schema import current_verdicts, documents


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


@dataclass(frozen=True, slots=True)
class Period:
    start: datetime
    documents: int
    injected: int
    errors: int

    @property
    def rate(self) -> float:
        return self.injected / self.documents


def find(engine: Engine, wanted: Filter, limit: int | None = None, passages: bool = False) -> Iterator[Result]:
    """Stream current verdicts from one snapshot: newest first, or highest score first if `wanted` bounds the score."""
    with engine.connect() as connection:
        # A cursor is planned for its first rows, which would make a whole export slow.
        connection.execute(text("SET LOCAL cursor_tuple_fraction = 1"))
        query = find_query(wanted, limit).execution_options(yield_per=2000)
        for rows in connection.execute(query).partitions():
            yield from results_of(connection, rows, passages)


def find_query(wanted: Filter, limit: int | None) -> Select[Any]:
    view = current_verdicts
    # Each order is that of the filter's own index, so that a first page reads little more than it returns.
    if wanted.min_score is not None or wanted.max_score is not None:
        order = view.c.score
    else:
        order = view.c.processed_at if wanted.bundle is None else view.c.scored_at
    query = select(view).where(*_conditions(view, wanted))
    return query.order_by(order.desc(), view.c.sequence.desc()).limit(limit)


def flag_rates(engine: Engine, wanted: Filter) -> tuple[str, list[Period]]:
    """Counts by when documents were processed, and the unit of time. `wanted` may not filter on scores or versions."""
    chosen = (documents.c.latest, *_conditions(documents, wanted))
    with engine.connect() as connection:
        time = documents.c.processed_at
        length = connection.scalar(select(func.max(time) - func.min(time)).where(*chosen)) or timedelta()
        units = {"minute": timedelta(hours=2), "hour": timedelta(days=4), "day": timedelta(days=120)}
        unit = next((name for name, longest in units.items() if length <= longest), "week")
        start = func.date_trunc(unit, time).label("start")
        counts = (func.count().filter(documents.c.verdict == verdict) for verdict in ("injected", "error"))
        query = select(start, func.count(), *counts).where(*chosen).group_by("start").order_by("start")
        return unit, [Period(*row) for row in connection.execute(query)]


def _conditions(view: TableClause, wanted: Filter) -> Iterator[ColumnElement[bool]]:
    for name in ("namespace", "source", "bundle"):
        if (value := getattr(wanted, name)) is not None:
            yield view.c[name] == value
    for key, written in wanted.metadata:
        yield or_(*(view.c.metadata.contains({key: value}) for value in _readings(written)))
    if wanted.since is not None:
        yield view.c.processed_at >= wanted.since
    if wanted.until is not None:
        yield view.c.processed_at < wanted.until
    if wanted.verdicts:
        yield view.c.verdict.in_(wanted.verdicts)
    if wanted.min_score is not None:
        yield view.c.score >= wanted.min_score
    if wanted.max_score is not None:
        yield view.c.score <= wanted.max_score
    if wanted.unreviewed:
        yield ~view.c.reviewed


def _readings(written: str) -> list[Any]:
    """`year=2026` may mean the string or the number: CSV gives one and JSON the other."""
    with suppress(ValueError):
        value = json.loads(written)
        json.dumps(value, allow_nan=False)
        return [written, value]
    return [written]
