"""Questions about many documents: filtered verdicts, flag rates and the change feed."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import ColumnElement, Connection, Engine, FromClause, Select, func, or_, select

from latentscan.result import Result
from latentscan.store.rows import results_of
from latentscan.store.schema import current_verdicts, documents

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
    view = current_verdicts
    # Each order is that of the filter's own index, so that a first page reads little more than it returns.
    if wanted.min_score is not None or wanted.max_score is not None:
        order = view.c.score
    else:
        order = view.c.processed_at if wanted.bundle is None else view.c.scored_at
    query = select(view).where(*_conditions(view, wanted)).order_by(order.desc(), view.c.sequence.desc()).limit(limit)
    with engine.connect().execution_options(isolation_level="REPEATABLE READ") as connection:
        by_document_alone = order is view.c.processed_at and not wanted.unreviewed
        if wanted.metadata and by_document_alone and limit is not None and limit <= RECENT_DOCUMENTS:
            query = query.where(view.c.content_hash.in_(_newest_with_metadata(connection, wanted, limit)))
        for rows in connection.execute(query.execution_options(yield_per=2000)).partitions():
            yield from results_of(connection, rows, passages)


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


def _newest_with_metadata(connection: Connection, wanted: Filter, limit: int) -> Sequence[str]:
    """The hashes on a first page.

    The planner cannot tell how rare a metadata value is, or how old, and may walk the whole table by time. So walk
    only the recent documents, and if they do not fill the page, ask the metadata index.
    """

    def newest(rows: FromClause, conditions: Filter, count: int) -> Select[Any]:
        chosen = select(rows).where(rows.c.latest, *_conditions(rows, conditions))
        return chosen.order_by(rows.c.processed_at.desc(), rows.c.sequence.desc()).limit(count)

    def page(candidates: Select[Any]) -> Sequence[str]:
        rows = candidates.subquery()
        return connection.scalars(newest(rows, wanted, limit).with_only_columns(rows.c.content_hash)).all()

    hashes = page(newest(documents, replace(wanted, metadata=()), RECENT_DOCUMENTS))
    if len(hashes) == limit:
        return hashes
    return page(select(documents).where(*_conditions(documents, wanted)).offset(0))  # OFFSET hides the order


def _conditions(view: FromClause, wanted: Filter) -> Iterator[ColumnElement[bool]]:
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
