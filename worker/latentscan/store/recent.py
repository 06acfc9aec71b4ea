"""What the store says about the service's condition."""

from datetime import timedelta

from sqlalchemy import Engine, text

from latentscan.store.database import autocommit

RECENT_DOCUMENTS = 10_000
RECENT_AGE = timedelta(hours=24)

# By when documents arrived, not when texts were scored: a rescan of old documents is not recent traffic.
RECENT_SCORES = text("""
    SELECT v.score, v.injected
    FROM (
        SELECT content_hash FROM latentscan.documents
        WHERE processed_at > now() - :age AND NOT malformed AND kind IS DISTINCT FROM 'instructions'
          AND (kind IS NOT NULL OR namespace NOT IN (SELECT namespace FROM latentscan.policies WHERE kind <> 'content'))
        ORDER BY processed_at DESC LIMIT :limit
    ) d, LATERAL (
        SELECT score, injected FROM latentscan.verdicts WHERE content_hash = d.content_hash AND bundle = :version
        OFFSET 0  -- keeps this one index probe for each document; as a join, it reads every verdict
    ) v
""")
FAILURES = text("""
    SELECT error, count(*), sum(count(*)) OVER () AS total FROM latentscan.documents
    WHERE verdict = 'error' AND latest GROUP BY error ORDER BY 2 DESC, 1 LIMIT :limit
""")


def recent_scores(engine: Engine, version: str) -> list[tuple[float, bool]]:
    """The version's score and flag for each of the latest documents of the kind `content`."""
    parameters = {"version": version, "age": RECENT_AGE, "limit": RECENT_DOCUMENTS}
    with autocommit(engine) as connection:
        return [(score, injected) for score, injected in connection.execute(RECENT_SCORES, parameters)]


def failures(engine: Engine, limit: int = 3) -> tuple[int, dict[str, int]]:
    """How many documents stand at `error`, and the commonest causes."""
    with autocommit(engine) as connection:
        rows = connection.execute(FAILURES, {"limit": limit}).all()
    return (int(rows[0].total) if rows else 0), {cause: documents for cause, documents, _ in rows}
