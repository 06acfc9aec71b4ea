"""How much was processed, flagged and failed lately."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from sqlalchemy import Engine

from latentscan.service.charts import RateChart, rate_chart
from latentscan.store.overview import SourceCounts, by_period, by_source
from latentscan.store.queries import Filter

SOURCES_SHOWN = 10


class TimeWindow(NamedTuple):
    words: str
    unit: timedelta
    periods: int


WINDOWS = {
    "24h": TimeWindow("24 hours", timedelta(hours=1), 24),
    "7d": TimeWindow("7 days", timedelta(hours=6), 28),
    "30d": TimeWindow("30 days", timedelta(days=1), 30),
}


@dataclass(frozen=True, slots=True)
class Traffic:
    start: datetime
    documents: int
    injected: int
    errors: int
    flag_chart: RateChart
    error_chart: RateChart
    sources: list[SourceCounts]


def traffic(engine: Engine, wanted: Filter, window: TimeWindow) -> Traffic:
    """The window's last period is the one that has begun."""
    now = datetime.now(UTC)
    start = now - (now - datetime.fromtimestamp(0, UTC)) % window.unit - (window.periods - 1) * window.unit
    periods = by_period(engine, wanted, start, window.unit, window.periods)
    return Traffic(
        start=start,
        documents=sum(period.documents for period in periods),
        injected=sum(period.injected for period in periods),
        errors=sum(period.errors for period in periods),
        flag_chart=rate_chart(periods, window.unit, lambda period: period.injected),
        error_chart=rate_chart(periods, window.unit, lambda period: period.errors),
        sources=by_source(engine, wanted, start, SOURCES_SHOWN),
    )
