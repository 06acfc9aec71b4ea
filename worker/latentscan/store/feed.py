"""Which documents have changed text or verdict since a point, for those who keep an index in step."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal, NamedTuple, Self

from sqlalchemy import BigInteger, Connection, Engine, Select, column, literal, select, table, text

from latentscan.store.database import autocommit
from latentscan.store.errors import FeedRestarted
from latentscan_models.assessment import Kind


class Change(NamedTuple):
    """A document's state after its last change."""

    change: int  # pass the last one that was handled as `after`
    changed_at: datetime
    namespace: str
    id: str
    content_hash: str | None  # None if forgotten
    verdict: Literal["clean", "injected", "error", "forgotten"]  # also "forgotten" if its file no longer has it
    cause: Literal["enqueue", "rescan", "rollout", "review", "approval", "policy", "forget"]
    file: str | None = None
    file_hash: str | None = None
    copy_of: str | None = None
    kind: Kind | None = None  # None if forgotten


@dataclass(frozen=True, slots=True)
class Flips:
    """How many documents get each new verdict."""

    to_injected: int = 0
    to_clean: int = 0
    to_error: int = 0

    @classmethod
    def counted(cls, by_verdict: Iterable[Sequence[Any]]) -> Self:
        return cls(**{f"to_{verdict}": documents for verdict, documents in by_verdict})

    @property
    def total(self) -> int:
        return self.to_injected + self.to_clean + self.to_error


_feed = table("changes", *map(column, Change._fields), schema="latentscan")
HEAD = text("SELECT change FROM latentscan.feed_head")
IS_LOST = text("SELECT EXISTS (SELECT FROM latentscan.feed_gaps WHERE numbers @> CAST(:after AS bigint))")
FLIPS = text("SELECT verdict, count(*) FROM latentscan.documents WHERE change > :after AND latest GROUP BY verdict")


def changes(
    engine: Engine,
    after: int = 0,
    *,
    since: datetime | None = None,
    namespaces: Sequence[str] | None = None,
    limit: int | None = None,
) -> Iterator[Change]:
    """Oldest first. A change that commits later always has a higher number, so a reader that resumes misses none."""
    with autocommit(engine) as connection:
        if connection.scalar(IS_LOST, {"after": after}):
            raise FeedRestarted(after)
    query = select(_feed).where(_feed.c.change > literal(after, BigInteger)).order_by(_feed.c.change).limit(limit)
    if since is not None:
        query = query.where(_feed.c.changed_at >= since)
    if namespaces is not None:
        query = query.where(_feed.c.namespace.in_(namespaces))
    return _stream(engine, query)


def head(engine: Engine) -> int:
    """The number of the last change, from which a new reader can follow."""
    with autocommit(engine) as connection:
        return int(connection.execute(HEAD).scalar_one())


def refresh(connection: Connection, hashes: Sequence[str], cause: str) -> Flips:
    """Judge the documents with these texts again after a decision. The caller has the turn to write."""
    before = connection.scalar(HEAD)
    statement = text("SELECT latentscan.refresh(CAST(:hashes AS text[]), :cause)")
    connection.execute(statement, {"hashes": list(hashes), "cause": cause})
    return Flips.counted(connection.execute(FLIPS, {"after": before}))


def _stream(engine: Engine, query: Select[Any]) -> Iterator[Change]:
    with engine.connect() as connection:
        for row in connection.execution_options(yield_per=2000).execute(query):
            yield Change._make(row)
