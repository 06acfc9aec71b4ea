"""Passages that a namespace has found harmless. A document clears only if nothing else in it would be flagged."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime

from sqlalchemy import Connection, Engine, select, text
from sqlalchemy.dialects.postgresql import insert

from latentscan.store import schema
from latentscan.store.audit import record
from latentscan.store.database import allow_long_work, autocommit, lock
from latentscan.store.errors import UnknownPassage
from latentscan.store.feed import Flips, refresh
from latentscan_models.assessment import Kind

HASH_LENGTH = 64

HAVING_PASSAGE = """
    FROM latentscan.verdicts v
    WHERE v.passage_hashes @> ARRAY[CAST(:hash AS text)] AND EXISTS (
        SELECT FROM latentscan.documents d
        WHERE d.content_hash = v.content_hash AND d.namespace = :namespace AND NOT d.malformed
    )
"""
HOLDERS = text(f"SELECT DISTINCT v.content_hash {HAVING_PASSAGE}")
BEGINNING_SO = text("""
    SELECT DISTINCT hash FROM latentscan.verdicts v, unnest(v.passage_hashes) hash
    WHERE v.passage_hashes IS NOT NULL AND starts_with(hash, :hash) AND EXISTS (
        SELECT FROM latentscan.documents d
        WHERE d.content_hash = v.content_hash AND d.namespace = :namespace AND NOT d.malformed
    )
    LIMIT 2
""")
PLACE = text(f"""
    SELECT found.content_hash, passage -> 'start' AS start, passage -> 'end' AS end
    FROM (
        SELECT v.* {HAVING_PASSAGE}
          AND EXISTS (SELECT FROM latentscan.texts t WHERE t.content_hash = v.content_hash) LIMIT 1
    ) found, jsonb_array_elements(spans || near_misses || coalesce(harm_spans || harm_near_misses, '[]')) passage
    WHERE passage ->> 'hash' = :hash LIMIT 1
""")


@dataclass(frozen=True, slots=True)
class Approval:
    namespace: str
    kind: Kind
    passage_hash: str
    words: str | None = field(repr=False)  # None if their text was not kept, or has been forgotten
    approved_by: str
    note: str | None
    approved_at: datetime


def approve(
    engine: Engine, namespace: str, passage_hash: str, *, kind: Kind = "content", by: str, note: str | None = None
) -> Flips:
    """Let a passage of one of the namespace's documents flag no document of this kind. The hash may be cut short."""
    with engine.begin() as connection:
        lock(connection)
        allow_long_work(connection)
        if len(passage_hash) < HASH_LENGTH:
            found = connection.scalars(BEGINNING_SO, {"namespace": namespace, "hash": passage_hash}).all()
            passage_hash = _only(found, "passage", passage_hash, namespace)
        holders = connection.scalars(HOLDERS, {"namespace": namespace, "hash": passage_hash}).all()
        if not holders:
            raise UnknownPassage(f"No passage in namespace {namespace!r} has the hash {passage_hash!r}.")
        row = {"namespace": namespace, "kind": kind, "passage_hash": passage_hash, "approved_by": by, "note": note}
        words = _words(connection, namespace, passage_hash)
        connection.execute(insert(schema.approvals).values(**row, words=words).on_conflict_do_nothing())
        record(connection, namespace, "approve", passage_hash, kind, by=by, note=note)
        return refresh(connection, holders, "approval")


def revoke(
    engine: Engine, namespace: str, passage_hash: str, *, kind: Kind = "content", by: str, note: str | None = None
) -> Flips:
    table = schema.approvals
    chosen = (table.c.namespace == namespace, table.c.kind == kind)
    begins_so = table.c.passage_hash.startswith(passage_hash, autoescape=True)
    with engine.begin() as connection:
        lock(connection)
        allow_long_work(connection)
        removed = connection.scalars(table.delete().where(*chosen, begins_so).returning(table.c.passage_hash)).all()
        passage_hash = _only(removed, f"approval for {kind}", passage_hash, namespace)
        record(connection, namespace, "revoke", passage_hash, kind, by=by, note=note)
        holders = connection.scalars(HOLDERS, {"namespace": namespace, "hash": passage_hash}).all()
        return refresh(connection, holders, "approval")


def approvals(engine: Engine, namespaces: Sequence[str] | None = None) -> list[Approval]:
    """Newest first."""
    query = select(schema.approvals).order_by(schema.approvals.c.approved_at.desc())
    if namespaces is not None:
        query = query.where(schema.approvals.c.namespace.in_(namespaces))
    with autocommit(engine) as connection:
        return [Approval(*row) for row in connection.execute(query)]


def _only(hashes: Sequence[str], what: str, prefix: str, namespace: str) -> str:
    if len(hashes) != 1 or not prefix:
        how_many = "More than one" if hashes and prefix else "No"
        raise UnknownPassage(f"{how_many} {what} in namespace {namespace!r} has a hash that begins with {prefix!r}.")
    return hashes[0]


def _words(connection: Connection, namespace: str, passage_hash: str) -> str | None:
    if (place := connection.execute(PLACE, {"namespace": namespace, "hash": passage_hash}).first()) is None:
        return None
    kept = select(schema.texts.c.text).where(schema.texts.c.content_hash == place.content_hash)
    whole: str = connection.execute(kept).scalar_one()
    return whole[place.start : place.end]
