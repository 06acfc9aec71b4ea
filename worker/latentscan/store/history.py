"""All that is stored about one document."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from sqlalchemy import ARRAY, Connection, Engine, Row, Text, case, cast, func, or_, select, text

from latentscan.result import Result
from latentscan.store.database import snapshot
from latentscan.store.errors import NoSuchText, NotStored
from latentscan.store.passages import StoredPassage
from latentscan.store.rows import result_of, worst_first
from latentscan.store.schema import text_verdicts
from latentscan.store.texts import own_text

# Verdicts are shared between namespaces, so those from before this document arrived must not tell of another's.
EVENTS = text("""
    SELECT DISTINCT e.time, e.kind, d.content_hash, e.verdict, e.score, e.by, e.note
    FROM latentscan.documents d, LATERAL (
        SELECT d.enqueued_at, 'enqueued', NULL, NULL::float8, d.source, NULL
        UNION ALL
        SELECT d.processed_at, 'failed', NULL, NULL, NULL, d.failure WHERE d.failure IS NOT NULL
        UNION ALL
        SELECT greatest(scored_at, d.processed_at), CASE WHEN counts_from > 0 THEN 'scored in shadow' ELSE 'scored' END,
               CASE WHEN w.injected THEN 'injected' ELSE 'clean' END, w.score, bundle, NULL
        FROM latentscan.verdicts v, latentscan.weigh(v, d.namespace, :kind, NULL) w
        WHERE v.content_hash = d.content_hash AND NOT d.malformed AND (
            v.scored_at >= d.enqueued_at OR v.bundle = :bundle OR NOT EXISTS (
                SELECT FROM latentscan.documents o WHERE o.content_hash = d.content_hash AND o.namespace <> d.namespace
            )
        )
        UNION ALL
        SELECT reviewed_at, CASE WHEN verdict IS NULL THEN 'review withdrawn' ELSE 'reviewed' END,
               verdict, NULL, reviewer, note
        FROM latentscan.reviews r WHERE r.content_hash = d.content_hash AND r.namespace = d.namespace
    ) e (time, kind, verdict, score, by, note)
    WHERE d.namespace = :namespace AND d.id = :id
    ORDER BY e.time
""")
PASSAGES = text("""
    SELECT w.passages FROM latentscan.verdicts v, latentscan.weigh(
        v, :namespace, :kind, (SELECT false_alarm_rate FROM latentscan.policies WHERE namespace = :namespace)
    ) w
    WHERE v.content_hash = :content_hash AND v.bundle = :bundle
""")


@dataclass(frozen=True, slots=True)
class HistoryEntry:
    time: datetime
    kind: str
    content_hash: str
    verdict: str | None
    score: float | None
    by: str | None  # the source, bundle version or reviewer
    note: str | None


@dataclass(frozen=True, slots=True)
class Record:
    result: Result
    latest: bool
    text: str | None = field(repr=False)  # None if it was not kept
    history: list[HistoryEntry]
    passages: list[StoredPassage]


def record_of(engine: Engine, id: str, namespace: str = "default", hash_prefix: str | None = None) -> Record:
    with snapshot(engine) as connection:
        row = find_text(connection, id, namespace, hash_prefix)
        stored = own_text(connection, namespace, id, row.content_hash)
        history = [HistoryEntry(*event) for event in connection.execute(EVENTS, dict(row._mapping))]
        passages = [StoredPassage(**each) for each in connection.scalar(PASSAGES, dict(row._mapping)) or ()]
    return Record(result_of(row, stored), row.latest, stored, history, passages)


def find_text(connection: Connection, id: str, namespace: str, hash_prefix: str | None) -> Row[Any]:
    """The row of `text_verdicts` for a document's latest text, or for the one whose own or file's hash begins so."""
    return find_texts(connection, [(namespace, id, hash_prefix)])[0]


def find_texts(connection: Connection, named: Sequence[tuple[str, str, str | None]]) -> list[Row[Any]]:
    """`find_text` for each namespace, id and hash prefix, in one query."""
    view = text_verdicts
    columns = (cast(list(column), ARRAY(Text)) for column in zip(*named, strict=True))
    asked = func.unnest(*columns).table_valued("namespace", "id", "prefix", with_ordinality="n").render_derived()
    begins_so = or_(*(func.starts_with(hash, asked.c.prefix) for hash in (view.c.content_hash, view.c.file_hash)))
    query = (
        select(view, asked.c.n)
        .join_from(asked, view, (view.c.namespace == asked.c.namespace) & (view.c.id == asked.c.id))
        .where(case((asked.c.prefix.is_(None), view.c.latest), else_=begins_so))
        .order_by(view.c.latest.desc(), *worst_first(view))
    )
    matches = defaultdict(list)
    for row in connection.execute(query):
        matches[row.n].append(row)
    return [_one_text(matches[n], *each) for n, each in enumerate(named, 1)]


def _one_text(rows: Sequence[Row[Any]], namespace: str, id: str, hash_prefix: str | None) -> Row[Any]:
    if hash_prefix is None:
        if not rows:
            raise NotStored(id, namespace)
    elif len({row.content_hash for row in rows}) != 1:
        how_many = "Several texts" if rows else "No text"
        raise NoSuchText(f"{how_many} of {id!r} in namespace {namespace!r} matched the hash {hash_prefix!r}.")
    return rows[0]
