"""What a person's recent reviews replaced, so that they can be taken back."""

from collections.abc import Sequence
from datetime import datetime

from sqlalchemy import Engine, text

from latentscan.store.database import autocommit
from latentscan.store.reviews import Decision, Seen

# A review that another has overruled since is left alone.
REPLACED = text("""
    SELECT r.namespace, r.id, coalesce(nullif(r.file_hash, ''), r.content_hash) AS hash, r.kind, (
        SELECT earlier.verdict FROM latentscan.reviews earlier
        WHERE (earlier.content_hash, earlier.namespace, earlier.kind, earlier.file_hash)
              = (r.content_hash, r.namespace, r.kind, r.file_hash)
          AND earlier.reviewed_at <= :after
        ORDER BY earlier.number DESC LIMIT 1
    ) AS replaced
    FROM latentscan.reviews r
    WHERE r.reviewed_at > :after AND r.reviewed_at <= :up_to AND r.reviewer = :reviewer AND r.id IS NOT NULL
      AND (CAST(:namespaces AS text[]) IS NULL OR r.namespace = ANY (:namespaces))
      AND NOT EXISTS (
          SELECT FROM latentscan.reviews later
          WHERE (later.content_hash, later.namespace, later.kind, later.file_hash)
                = (r.content_hash, r.namespace, r.kind, r.file_hash)
            AND later.number > r.number
      )
""")


def now(engine: Engine) -> datetime:
    """By the clock that dates reviews."""
    with autocommit(engine) as connection:
        time: datetime = connection.execute(text("SELECT clock_timestamp()")).scalar_one()
    return time


def replaced_by(
    engine: Engine, reviewer: str, after: datetime, up_to: datetime, namespaces: Sequence[str] | None
) -> dict[Decision | None, list[Seen]]:
    """The documents that the reviewer's reviews between two times cover, by the decision that stood before."""
    values = {"reviewer": reviewer, "after": after, "up_to": up_to, "namespaces": namespaces and list(namespaces)}
    found: dict[Decision | None, list[Seen]] = {}
    with autocommit(engine) as connection:
        for *seen, replaced in connection.execute(REPLACED, values):
            found.setdefault(replaced, []).append(Seen(*seen))
    return found
