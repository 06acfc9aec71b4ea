"""Removing what is sensitive: old texts, and whole documents on request."""

import json
from datetime import timedelta

from sqlalchemy import Engine, text

from latentscan.store.audit import record
from latentscan.store.database import autocommit, lock
from latentscan.store.deliveries import rows_key

EXPIRE = text("""
    DELETE FROM latentscan.texts WHERE content_hash = ANY (ARRAY(
        SELECT content_hash FROM latentscan.texts WHERE last_seen_at < now() - :age ORDER BY last_seen_at LIMIT :limit
    ))
""")
ANY_EXPIRED = text("SELECT min(last_seen_at) < now() - :age FROM latentscan.texts")

# The document, its rows if it is a file, and the copies of any of them.
DELETE_DOCUMENTS = text("""
    WITH RECURSIVE doomed AS (
        SELECT ctid, id FROM latentscan.documents
        WHERE namespace = :namespace AND id = :id
           OR ARRAY[namespace, copy_of] = ARRAY[CAST(:namespace AS text), :id] AND copy_of IS NOT NULL
           OR ARRAY[namespace, file_key] = ARRAY[CAST(:namespace AS text), :rows_key] AND file_key <> ''
        UNION
        SELECT c.ctid, c.id FROM doomed, latentscan.documents c
        WHERE ARRAY[c.namespace, c.copy_of] = ARRAY[CAST(:namespace AS text), doomed.id] AND c.copy_of IS NOT NULL
    )
    DELETE FROM latentscan.documents WHERE ctid = ANY (ARRAY(SELECT ctid FROM doomed))
    RETURNING id, content_hash, sequence, file, file_key
""")
DELETE_FROM_READINGS = text("""
    WITH own AS (DELETE FROM latentscan.readings WHERE namespace = :namespace AND file = :id)
    UPDATE latentscan.reading_parts part SET content_hash = NULL FROM latentscan.readings r
    WHERE r.namespace = :namespace AND r.file = ANY (CAST(:files AS text[])) AND r.file <> :id
      AND part.reading = r.number AND part.id = :id
""")
DELETE_UNUSED = text("""
    WITH unused AS (
        SELECT hash FROM unnest(CAST(:hashes AS text[])) hash
        WHERE NOT EXISTS (
            SELECT FROM latentscan.documents d WHERE d.content_hash = hash AND (NOT d.malformed OR d.file_hash IS NULL)
        )
    ),
    texts AS (DELETE FROM latentscan.texts WHERE content_hash = ANY (ARRAY(TABLE unused))),
    verdicts AS (DELETE FROM latentscan.verdicts WHERE content_hash = ANY (ARRAY(TABLE unused)))
    DELETE FROM latentscan.reviews r
    WHERE r.namespace = :namespace AND r.content_hash = ANY (CAST(:hashes AS text[])) AND NOT EXISTS (
        SELECT FROM latentscan.documents d WHERE d.content_hash = r.content_hash AND d.namespace = r.namespace
    )
""")
# An approval outlives the documents in which it was made, but their words do not.
DELETE_APPROVED_WORDS = text("""
    UPDATE latentscan.approvals a SET words = NULL
    WHERE a.namespace = :namespace AND a.words IS NOT NULL AND NOT EXISTS (
        SELECT FROM latentscan.verdicts v JOIN latentscan.documents d USING (content_hash)
        WHERE v.passage_hashes @> ARRAY[a.passage_hash COLLATE "default"] AND d.namespace = a.namespace
    )
""")
SET_TOMBSTONES = text("""
    INSERT INTO latentscan.tombstones AS t (namespace, id, file_key, file, sequence, change, changed_at)
    SELECT :namespace, id, file_key, file, :sequence, nextval('latentscan.change_numbers'), clock_timestamp()
    FROM json_to_recordset(:names) named (id text, file_key text, file text)
    ON CONFLICT (namespace, id, file_key) DO UPDATE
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


def forget(engine: Engine, id: str, namespace: str, queued_up_to: int, *, by: str | None = None) -> int:
    """Remove a document or a file with its copies and all that only they use, and bar their queued entries.

    Returns how many documents were stored.
    """
    key = {"namespace": namespace, "id": id}
    with engine.begin() as connection:
        lock(connection)
        removed = connection.execute(DELETE_DOCUMENTS, key | {"rows_key": rows_key(id)}).all()
        connection.execute(DELETE_FROM_READINGS, key | {"files": list({row.file for row in removed if row.file})})
        connection.execute(DELETE_UNUSED, key | {"hashes": [row.content_hash for row in removed]})
        connection.execute(DELETE_APPROVED_WORDS, key)
        files = {(row.id, row.file_key): row.file for row in removed}
        names = [{"id": name, "file_key": of_file, "file": file} for (name, of_file), file in files.items()]
        if (id, "") not in files:
            names.append({"id": id, "file_key": ""})
        sequence = max([queued_up_to, *(row.sequence for row in removed)])
        connection.execute(SET_TOMBSTONES, key | {"sequence": sequence, "names": json.dumps(names, ensure_ascii=False)})
        record(connection, namespace, "forget", id, by=by)
        connection.execute(text("NOTIFY latentscan"))
    return len(files)
