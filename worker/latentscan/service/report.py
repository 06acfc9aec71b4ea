"""One self-contained page of flagged documents, and the flag rate over time."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from sqlalchemy import Engine

from latentscan.result import Result
from latentscan.service.charts import rate_chart
from latentscan.service.excerpts import Excerpt, excerpt_of
from latentscan.service.rendering import environment
from latentscan.store.database import autocommit
from latentscan.store.queries import Filter, find, flag_rates
from latentscan.store.texts import read_texts

PASSAGES_PER_DOCUMENT = 5


def render(engine: Engine, wanted: Filter, limit: int) -> tuple[str, int]:
    """The page, and the number of flagged documents that it shows: the newest, up to `limit`."""
    findings = sorted(_findings(engine, wanted, limit), key=lambda each: (each[0].score is not None, each[0].score))
    unit, periods = flag_rates(engine, wanted)
    scope = [(name, getattr(wanted, name)) for name in ("namespace", "source", "kind", "since", "until")]
    template = environment().get_template("report.html")
    page = template.render(
        now=datetime.now(UTC),
        scope=[(name, value) for name, value in [*scope, *wanted.metadata] if value is not None],
        findings=findings[::-1],
        unit=unit,
        chart=rate_chart(periods, timedelta(**{f"{unit}s": 1}), lambda period: period.injected) if periods else None,
        documents=sum(period.documents for period in periods),
        injected=sum(period.injected for period in periods),
        errors=sum(period.errors for period in periods),
    )
    return page, len(findings)


def _findings(engine: Engine, wanted: Filter, limit: int) -> Iterator[tuple[Result, list[Excerpt]]]:
    with autocommit(engine) as connection:
        for result in find(engine, replace(wanted, verdicts=["injected"]), limit):
            hashes = [str(result.content_hash)] if result.spans else []
            text = next(iter(read_texts(connection, hashes).values()), None)
            yield result, [excerpt_of(span, text) for span in result.spans[:PASSAGES_PER_DOCUMENT]]
