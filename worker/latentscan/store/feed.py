"""Which documents have changed text or verdict since a point, for those who keep an index in step."""

from collections.abc import Iterator
from datetime import datetime
from typing import Literal, NamedTuple

from sqlalchemy import Engine, column, select, table


class Change(NamedTuple):
    """A document's state after its last change."""

    change: int  # pass the last one that was handled as `after`
    changed_at: datetime
    namespace: str
    id: str
    content_hash: str | None  # None if forgotten
    verdict: Literal["clean", "injected", "error", "forgotten"]
    cause: Literal["enqueue", "rescan", "rollout", "review", "forget"]


_feed = table("changes", *map(column, Change._fields), schema="latentscan")


def changes(
    engine: Engine,
    after: int = 0,
    *,
    since: datetime | None = None,
    namespace: str | None = None,
    limit: int | None = None,
) -> Iterator[Change]:
    """Oldest first. A change that commits later always has a higher number, so a reader that resumes misses none."""
    query = select(_feed).where(_feed.c.change > after).order_by(_feed.c.change).limit(limit)
    if since is not None:
        query = query.where(_feed.c.changed_at >= since)
    if namespace is not None:
        query = query.where(_feed.c.namespace == namespace)
    with engine.connect() as connection:
        for row in connection.execution_options(yield_per=2000).execute(query):
            yield Change(*row)
