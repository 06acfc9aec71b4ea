"""The changes that call for an alert."""

from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

from sqlalchemy import ColumnElement, Engine, func, or_, select

from latentscan.result import Result
from latentscan.store import feed
from latentscan.store.database import autocommit
from latentscan.store.rows import results_of
from latentscan.store.schema import documents, text_verdicts
from latentscan.store.webhooks import Event, Webhook

EVENT_OF: dict[str, Event] = {"injected": "flagged", "error": "error", "clean": "cleared"}


class Alert(NamedTuple):
    change: int
    changed_at: datetime
    cause: str
    latest: bool  # false if a later text has replaced this one under its id
    result: Result

    @property
    def event(self) -> Event:
        return EVENT_OF[self.result.verdict]


def alerts_after(engine: Engine, webhook: Webhook, after: int, limit: int) -> tuple[list[Alert], int]:
    """The next alerts, oldest first, and the change up to which there are no others."""
    head = feed.head(engine)
    key = [documents.c[name] for name in ("namespace", "id", "content_hash", "file_key")]
    changed = (
        select(*key, documents.c.change, documents.c.changed_at, documents.c.cause)
        .where(documents.c.change > after, documents.c.change <= head, *_calling_for_alert(webhook))
        .order_by(documents.c.change)
        .limit(limit)
        .subquery()
    )
    query = (
        select(text_verdicts, changed.c.change, changed.c.changed_at, changed.c.cause)
        .where(*(text_verdicts.c[part.name] == changed.c[part.name] for part in key))
        .order_by(changed.c.change)
    )
    with autocommit(engine) as connection:
        rows = connection.execute(query).all()
        results = results_of(connection, rows, webhook.with_text)
        alerts = [
            Alert(row.change, row.changed_at, row.cause, row.latest, result)
            for row, result in zip(rows, results, strict=True)
        ]
    return alerts, alerts[-1].change if len(alerts) == limit else max(head, after)


def count_waiting(engine: Engine, webhook: Webhook) -> int:
    query = select(func.count()).where(documents.c.change > webhook.position, *_calling_for_alert(webhook))
    with autocommit(engine) as connection:
        return connection.execute(query).scalar_one()


def _calling_for_alert(webhook: Webhook) -> Iterator[ColumnElement[bool]]:
    """Unlike the feed, this keeps texts that were replaced: a clean text must not hide the flag before it."""
    yield ~documents.c.retired
    yield documents.c.verdict.in_([verdict for verdict, event in EVENT_OF.items() if event in webhook.events])
    yield or_(documents.c.verdict != "clean", documents.c.cause != "enqueue")
    if webhook.namespaces is not None:
        yield documents.c.namespace.in_(webhook.namespaces)
