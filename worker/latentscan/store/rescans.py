"""The rescan queue: a row for each text that a version has yet to score. It outlives any worker or command."""

from collections.abc import Collection, Mapping, Sequence
from datetime import timedelta
from typing import Any, NamedTuple

from sqlalchemy import Engine, Row, TextClause, text

from latentscan.store.database import autocommit, lock
from latentscan.store.texts import read_texts
from latentscan.store.versions import lock_mirror
from latentscan.store.writes import write_verdicts
from latentscan_models.assessment import Assessment

ROWS_PER_INSERT = 10_000
ROWS_PER_CLAIM = 512


class Target(NamedTuple):
    """The version to score with. The active version's rows carry no name, so they pass to its successor."""

    version: str
    shadow: bool = False
    rules: str = ""  # the fingerprint of all else that changes a score

    @property
    def parameters(self) -> dict[str, Any]:
        return {"version": self.version, "shadow": self.version if self.shadow else "", "rules": self.rules}


class RescanProgress(NamedTuple):
    waiting: int
    failed: int


class Staleness(NamedTuple):
    """Documents whose verdict a rescan would renew, by the reason."""

    other_version: int
    other_rules: int
    withdrawn: int  # only a version that was rolled back has read them


class Lease(NamedTuple):
    texts: dict[str, str]  # by hash; empty if what waited needed no scoring
    repeated: bool  # this one text was leased before, and that lease ran out


# Failed documents are left to `latentscan retry`: one of them may be what ends workers.
UNSCORED = """
    FROM latentscan.documents d
    WHERE NOT d.malformed AND (d.verdict <> 'error' OR d.failure IS NULL) AND NOT EXISTS (
        SELECT FROM latentscan.verdicts v
        WHERE v.content_hash = d.content_hash AND v.bundle = :version AND v.rules = :rules
    )
"""
# An id's earlier texts can still pass the gate, so the active version reads them too.
IN_USE = "AND (d.latest OR :shadow = '' AND NOT d.retired)"
SEEN_BY_WITHDRAWN = """
    AND d.content_hash IN (SELECT content_hash FROM latentscan.counted_verdicts WHERE bundle = :withdrawn)
    AND NOT EXISTS (SELECT FROM latentscan.verdicts v WHERE v.content_hash = d.content_hash AND v.bundle = :version)
"""
WITHOUT_TEXT = "AND d.latest AND NOT EXISTS (SELECT FROM latentscan.texts t WHERE t.content_hash = d.content_hash)"
CLAIMED = "shadow = :shadow AND content_hash = ANY (:hashes)"

STALE = text(f"""
    SELECT count(*) FILTER (WHERE NOT has_version AND NOT withdrawn), count(*) FILTER (WHERE has_version),
           count(*) FILTER (WHERE withdrawn)
    FROM (
        SELECT bool_or(c.bundle = :version) AS has_version, bool_and(c.withdrawn) AS withdrawn
        FROM (SELECT d.ctid, d.content_hash {UNSCORED} AND d.latest) stale
        JOIN latentscan.counted_verdicts c USING (content_hash) GROUP BY stale.ctid
    ) documents
""")

INSERT = text("""
    INSERT INTO latentscan.rescan_queue AS q (shadow, content_hash)
    SELECT :shadow, content_hash FROM latentscan.texts WHERE content_hash = ANY (:hashes)
    ORDER BY content_hash FOR KEY SHARE SKIP LOCKED  -- a locked text is being deleted
    ON CONFLICT (shadow, content_hash) DO UPDATE SET attempts = 0, claimed_until = NULL, error = NULL
    WHERE q.error IS NOT NULL
""")
NEXT = text("""
    SELECT q.content_hash, q.attempts,
           (SELECT octet_length(t.text) FROM latentscan.texts t WHERE t.content_hash = q.content_hash) AS bytes,
           (:version, :rules) IN (
               SELECT bundle, rules FROM latentscan.verdicts v WHERE v.content_hash = q.content_hash
           ) AS done
    FROM latentscan.rescan_queue q
    WHERE q.shadow = :shadow AND q.error IS NULL AND (q.claimed_until IS NULL OR q.claimed_until < now())
      AND (:shadow <> '' OR :version = (SELECT active FROM latentscan.mirror))
    ORDER BY q.content_hash LIMIT :limit FOR UPDATE SKIP LOCKED
""")


def _update(assignments: str) -> TextClause:
    return text(f"UPDATE latentscan.rescan_queue SET {assignments} WHERE {CLAIMED}")


TAKE = _update("attempts = least(attempts + 1, 1000), claimed_until = now() + :lease")
RENEW = _update("claimed_until = now() + :lease")
RELEASE = _update("attempts = greatest(attempts - 1, 0), claimed_until = NULL")
FAIL = _update("error = :error, claimed_until = NULL")
DELETE = text(f"DELETE FROM latentscan.rescan_queue WHERE {CLAIMED}")


def queue_unscored(engine: Engine, target: Target, withdrawn: str | None = None) -> None:
    """Queue the kept texts that the target has not scored: all of them, or those that `withdrawn` scored."""
    query = text(f"SELECT d.content_hash {UNSCORED} {IN_USE} {SEEN_BY_WITHDRAWN if withdrawn else ''}")
    with engine.connect() as reader, autocommit(engine) as writer:
        hashes = reader.execution_options(stream_results=True).scalars(
            query, target.parameters | {"withdrawn": withdrawn}
        )
        for page in hashes.partitions(ROWS_PER_INSERT):
            writer.execute(INSERT, target.parameters | {"hashes": list(page)})
        # While the statistics still call the queue empty, each claim would read and sort all of it.
        writer.execute(text("ANALYZE (SKIP_LOCKED) latentscan.rescan_queue"))


def queue_withdrawn(engine: Engine) -> None:
    """Do the queueing that rollbacks have asked for. The request is cleared last, so a crash loses nothing."""
    with autocommit(engine) as connection:
        requests = connection.execute(
            text("SELECT version, activation, active FROM latentscan.bundles, latentscan.mirror WHERE awaits_rescan")
        ).all()
    clear = "UPDATE latentscan.bundles SET awaits_rescan = false WHERE version = :version AND activation = :activation"
    for request in requests:
        queue_unscored(engine, Target(request.active), withdrawn=request.version)
        with engine.begin() as connection:
            lock(connection)
            connection.execute(text(clear), {"version": request.version, "activation": request.activation})


def drop_other_shadows(engine: Engine, shadow: str | None) -> None:
    statement = text("DELETE FROM latentscan.rescan_queue WHERE shadow > '' AND shadow <> :shadow")
    with autocommit(engine) as connection:
        connection.execute(statement, {"shadow": shadow or ""})


def progress_of(engine: Engine, target: Target) -> RescanProgress:
    query = text("SELECT count(*) - count(error), count(error) FROM latentscan.rescan_queue WHERE shadow = :shadow")
    with autocommit(engine) as connection:
        return RescanProgress(*connection.execute(query, target.parameters).one())


def any_waiting(engine: Engine, target: Target) -> bool:
    query = text("SELECT EXISTS (SELECT FROM latentscan.rescan_queue WHERE shadow = :shadow AND error IS NULL)")
    with autocommit(engine) as connection:
        return bool(connection.scalar(query, target.parameters))


def staleness(engine: Engine, target: Target) -> Staleness:
    """It reads every document."""
    with autocommit(engine) as connection:
        return Staleness(*connection.execute(STALE, target.parameters).one())


def failures_of(engine: Engine, target: Target, limit: int) -> list[tuple[str, str, str]]:
    """The namespace, id and cause for some of the documents that could not be rescanned."""
    query = text("""
        SELECT d.namespace, d.id, q.error
        FROM latentscan.rescan_queue q JOIN latentscan.documents d USING (content_hash)
        WHERE q.shadow = :shadow AND q.error IS NOT NULL ORDER BY d.latest DESC LIMIT :limit
    """)
    with autocommit(engine) as connection:
        return [tuple(row) for row in connection.execute(query, target.parameters | {"limit": limit})]


def without_text(engine: Engine, target: Target, limit: int) -> tuple[int, list[tuple[str, str]]]:
    """How many documents cannot be rescanned because their text was not kept, and the namespace and id of some."""
    query = text(f"SELECT count(*) OVER () AS total, d.namespace, d.id {UNSCORED} {WITHOUT_TEXT} LIMIT :limit")
    with autocommit(engine) as connection:
        rows = connection.execute(query, target.parameters | {"limit": limit}).all()
    return (rows[0].total if rows else 0), [(row.namespace, row.id) for row in rows]


def claim(engine: Engine, target: Target, max_bytes: int, lease: timedelta) -> Lease | None:
    """Lease a batch of texts. None if nothing waits."""
    with engine.begin() as connection:
        rows = connection.execute(NEXT, target.parameters | {"limit": ROWS_PER_CLAIM}).all()
        if not rows:
            return None
        open_rows = [row for row in rows if not row.done]
        taken = _one_batch(open_rows, max_bytes)
        connection.execute(DELETE, _rows(target, [row.content_hash for row in rows if row.done]))
        connection.execute(TAKE, _rows(target, taken, lease=lease))
        return Lease(read_texts(connection, taken), repeated=bool(open_rows and open_rows[0].attempts))


def renew(engine: Engine, target: Target, hashes: Collection[str], lease: timedelta) -> None:
    _change(engine, RENEW, _rows(target, hashes, lease=lease))


def release(engine: Engine, target: Target, hashes: Collection[str]) -> None:
    _change(engine, RELEASE, _rows(target, hashes))


def fail(engine: Engine, target: Target, hashes: Collection[str], error: str) -> None:
    _change(engine, FAIL, _rows(target, hashes, error=error))


def finish(engine: Engine, target: Target, assessments: Mapping[str, Assessment]) -> None:
    with engine.begin() as connection:
        active, _ = lock_mirror(connection)
        if target.shadow or target.version == active:
            write_verdicts(connection, target.version, assessments, shadow=target.shadow, rules=target.rules)
            connection.execute(DELETE, _rows(target, assessments))
        else:  # replaced or withdrawn while it scored: the rows are now the next version's
            connection.execute(RELEASE, _rows(target, assessments))


def _one_batch(rows: Sequence[Row[Any]], max_bytes: int) -> list[str]:
    """A text whose lease has run out before goes alone, as does one that is larger than a batch."""
    taken: list[str] = []
    size = 0
    for row in rows:
        size += row.bytes
        if taken and (row.attempts or rows[0].attempts or size > max_bytes):
            break
        taken.append(row.content_hash)
    return taken


def _change(engine: Engine, statement: TextClause, parameters: Mapping[str, Any]) -> None:
    with engine.begin() as connection:
        lock(connection)  # or this and a deletion of texts could each hold rows that the other needs
        connection.execute(statement, parameters)


def _rows(target: Target, hashes: Collection[str], **more: Any) -> dict[str, Any]:
    return target.parameters | {"hashes": list(hashes)} | more
