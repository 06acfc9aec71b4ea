"""Counts over time and by source, quick enough for a page: flags are few, and totals come from indexes alone."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from typing import NamedTuple

from sqlalchemy import ColumnElement, DateTime, Engine, Interval, cast, func, select, text

from latentscan.store.database import autocommit, snapshot
from latentscan.store.queries import Filter, Period, conditions
from latentscan.store.schema import documents

# Skips from each namespace to the next in the index.
NAMESPACES = text("""
    WITH RECURSIVE found AS (
        SELECT min(namespace) AS namespace FROM latentscan.documents
        UNION ALL
        SELECT (SELECT min(d.namespace) FROM latentscan.documents d WHERE d.namespace > found.namespace)
        FROM found WHERE namespace IS NOT NULL
    )
    SELECT namespace FROM found WHERE namespace IS NOT NULL LIMIT :limit
""")

_NOT_CLEAN = documents.c.verdict != "clean"
_INJECTED, _ERRORS = (func.count().filter(documents.c.verdict == verdict) for verdict in ("injected", "error"))


class SourceCounts(NamedTuple):
    source: str
    documents: int
    injected: int
    errors: int


def namespaces(engine: Engine, limit: int) -> Sequence[str]:
    with autocommit(engine) as connection:
        return connection.scalars(NAMESPACES, {"limit": limit}).all()


def by_period(engine: Engine, wanted: Filter, start: datetime, unit: timedelta, count: int) -> list[Period]:
    """Every text that was processed in each of `count` periods, also one that has since been replaced."""
    time, step = documents.c.processed_at, cast(unit, Interval)
    first, last = (cast(moment, DateTime(timezone=True)) for moment in (start, start + (count - 1) * unit))
    starts = func.generate_series(first, last, step).table_valued("start").render_derived()
    chosen = list(conditions(documents, wanted))
    total = select(func.count()).where(*chosen, time >= starts.c.start, time < starts.c.start + step)
    binned = func.date_bin(step, time, first).label("start")
    flags = select(binned, _INJECTED, _ERRORS).where(*chosen, _NOT_CLEAN, time >= start).group_by("start")
    with snapshot(engine) as connection:
        flagged = {begins: (injected, errors) for begins, injected, errors in connection.execute(flags)}
        totals = connection.execute(select(starts.c.start, total.correlate(starts).scalar_subquery()).order_by("start"))
        return [Period(begins, processed, *flagged.get(begins, (0, 0))) for begins, processed in totals]


def by_source(engine: Engine, wanted: Filter, start: datetime, limit: int) -> list[SourceCounts]:
    """The sources with the most flags and errors."""
    source = documents.c.source
    chosen: list[ColumnElement[bool]] = list(conditions(documents, replace(wanted, since=start)))
    worst = (
        select(source, _INJECTED.label("injected"), _ERRORS.label("errors"))
        .where(*chosen, _NOT_CLEAN, source.is_not(None))
        .group_by(source)
        .order_by(func.count().desc(), source)
        .limit(limit)
        .subquery()
    )
    total = select(func.count()).where(*chosen, source == worst.c.source).correlate(worst).scalar_subquery()
    query = select(worst.c.source, total, worst.c.injected, worst.c.errors)
    query = query.order_by((worst.c.injected + worst.c.errors).desc(), worst.c.source)
    with autocommit(engine) as connection:
        return [SourceCounts(*row) for row in connection.execute(query)]
