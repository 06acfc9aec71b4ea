"""Removing what is sensitive: old texts, and whole documents on request."""

from datetime import timedelta

from sqlalchemy import Engine, text

from latentscan.store.database import autocommit, lock

EXPIRE = text("""
    DELETE FROM latentscan.texts WHERE content_hash = ANY (ARRAY(
        SELECT content_hash FROM latentscan.texts WHERE last_seen_at < now() - :age ORDER BY last_seen_at LIMIT :limit
    ))
""")
ANY_EXPIRED = text("SELECT min(last_seen_at) < now() - :age FROM latentscan.texts")

DELETE_DOCUMENT = text("""
    DELETE FROM latentscan.documents WHERE namespace = :namespace AND id = :id RETURNING content_hash, sequence
""")
DELETE_UNUSED = text("""
    WITH unused AS (
        SELECT hash FROM unnest(CAST(:hashes AS text[])) hash
        WHERE NOT EXISTS (SELECT FROM latentscan.documents d WHERE d.content_hash = hash)
    ),
    texts AS (DELETE FROM latentscan.texts WHERE content_hash = ANY (ARRAY(TABLE unused))),
    verdicts AS (DELETE FROM latentscan.verdicts WHERE content_hash = ANY (ARRAY(TABLE unused)))
    DELETE FROM latentscan.reviews r
    WHERE r.namespace = :namespace AND r.content_hash = ANY (CAST(:hashes AS text[])) AND NOT EXISTS (
        SELECT FROM latentscan.documents d WHERE d.content_hash = r.content_hash AND d.namespace = r.namespace
    )
""")
SET_TOMBSTONE = text("""
    INSERT INTO latentscan.tombstones AS t
    VALUES (:namespace, :id, :sequence, nextval('latentscan.change_numbers'), clock_timestamp())
    ON CONFLICT (namespace, id) DO UPDATE
    SET sequence = greatest(t.sequence, excluded.sequence), change = excluded.change, changed_at = excluded.changed_at
""")


def expire_texts(engine: Engine, older_than: timedelta, limit: int = 1000) -> int:
    """Delete up to `limit` texts that were last sent longer ago than `older_than`. Their verdicts stay."""
    with autocommit(engine) as connection:
        if not connection.scalar(ANY_EXPIRED, {"age": older_than}):
            return 0
    with engine.begin() as connection:
        lock(connection)
        return connection.execute(EXPIRE, {"age": older_than, "limit": limit}).rowcount


def forget(engine: Engine, id: str, namespace: str, queued_up_to: int) -> bool:
    """Remove a document with all that only it uses, and bar its entries up to a sequence. True if it was stored."""
    key = {"namespace": namespace, "id": id}
    with engine.begin() as connection:
        lock(connection)
        removed = connection.execute(DELETE_DOCUMENT, key).all()
        connection.execute(DELETE_UNUSED, {"namespace": namespace, "hashes": [row.content_hash for row in removed]})
        connection.execute(SET_TOMBSTONE, key | {"sequence": max([queued_up_to, *(row.sequence for row in removed)])})
        connection.execute(text("NOTIFY latentscan"))
    return bool(removed)
