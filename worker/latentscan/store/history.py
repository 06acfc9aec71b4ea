"""All that is stored about one document."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from sqlalchemy import Connection, Engine, Row, select, text

from latentscan.result import Result
from latentscan.store.errors import NotStored, StoreError
from latentscan.store.rows import is_document, result_of
from latentscan.store.schema import text_verdicts
from latentscan.store.texts import read_texts

EVENTS = text("""
    SELECT e.time, e.kind, d.content_hash, e.verdict, e.score, e.by, e.note
    FROM latentscan.documents d, LATERAL (
        SELECT d.enqueued_at, 'enqueued', NULL, NULL::float8, d.source, NULL
        UNION ALL
        SELECT d.processed_at, 'failed', NULL, NULL, NULL, d.error WHERE d.error IS NOT NULL
        UNION ALL
        SELECT scored_at, CASE WHEN counts_from > 0 THEN 'scored in shadow' ELSE 'scored' END,
               CASE WHEN injected THEN 'injected' ELSE 'clean' END, score, bundle, NULL
        FROM latentscan.verdicts v WHERE v.content_hash = d.content_hash AND NOT d.malformed
        UNION ALL
        SELECT reviewed_at, CASE WHEN verdict IS NULL THEN 'review withdrawn' ELSE 'reviewed' END,
               verdict, NULL, reviewer, note
        FROM latentscan.reviews r WHERE r.content_hash = d.content_hash AND r.namespace = d.namespace
    ) e (time, kind, verdict, score, by, note)
    WHERE d.namespace = :namespace AND d.id = :id
    ORDER BY e.time
""")


@dataclass(frozen=True, slots=True)
class Event:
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
    history: list[Event]


def record_of(engine: Engine, id: str, namespace: str = "default", hash_prefix: str | None = None) -> Record:
    with engine.connect().execution_options(isolation_level="REPEATABLE READ") as connection:
        row = find_text(connection, id, namespace, hash_prefix)
        stored = read_texts(connection, [row.content_hash]).get(row.content_hash)
        history = [Event(*event) for event in connection.execute(EVENTS, {"namespace": namespace, "id": id})]
    return Record(result_of(row, stored), row.latest, stored, history)


def find_text(connection: Connection, id: str, namespace: str, hash_prefix: str | None) -> Row[Any]:
    """The row of `text_verdicts` for a document's latest text, or for the one whose hash begins so."""
    view = text_verdicts
    which = view.c.latest if hash_prefix is None else view.c.content_hash.startswith(hash_prefix, autoescape=True)
    rows = connection.execute(select(view).where(is_document(view, id, namespace), which).limit(2)).all()
    if len(rows) == 1:
        return rows[0]
    if hash_prefix is None:
        raise NotStored(id, namespace)
    how_many = "Several texts" if rows else "No text"
    raise StoreError(f"{how_many} of {id!r} in namespace {namespace!r} matched the hash {hash_prefix!r}.")
