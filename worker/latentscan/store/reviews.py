"""People's decisions. One overrides the model for an exact text in a namespace, under any id and any version."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from sqlalchemy import Engine, text

from latentscan.store.database import lock
from latentscan.store.history import find_text
from latentscan.store.rows import TEXTS_AT_ONCE
from latentscan.store.schema import reviews
from latentscan.store.texts import original_text

Decision = Literal["clean", "injected"]

STANDING = text("""
    SELECT r.namespace, r.content_hash, r.verdict, t.text, t.exact
    FROM latentscan.standing_reviews r LEFT JOIN latentscan.texts t USING (content_hash)
    WHERE r.namespace = coalesce(:namespace, r.namespace) AND EXISTS (
        SELECT FROM latentscan.documents d
        WHERE d.content_hash = r.content_hash AND d.namespace = r.namespace AND NOT d.malformed
    )
    ORDER BY r.number
""")


@dataclass(frozen=True, slots=True)
class ReviewedText:
    namespace: str
    content_hash: str
    verdict: Decision
    text: str | None = field(repr=False)  # None if it was not kept


def review(
    engine: Engine,
    id: str,
    verdict: Decision | None,
    *,
    reviewer: str,
    namespace: str = "default",
    hash_prefix: str | None = None,
    note: str | None = None,
) -> str:
    """Decide on a document's latest text, or the one whose hash is given, and return its hash. None withdraws."""
    with engine.begin() as connection:
        lock(connection)
        content_hash: str = find_text(connection, id, namespace, hash_prefix).content_hash
        connection.execute(
            reviews.insert(),
            {
                "namespace": namespace,
                "content_hash": content_hash,
                "verdict": verdict,
                "reviewer": reviewer,
                "note": note,
            },
        )
        connection.execute(text("SELECT latentscan.refresh(ARRAY[:hash], 'review')"), {"hash": content_hash})
    return content_hash


def reviewed_texts(engine: Engine, namespace: str | None = None) -> Iterator[ReviewedText]:
    with engine.connect() as connection:
        for row in connection.execution_options(yield_per=TEXTS_AT_ONCE).execute(STANDING, {"namespace": namespace}):
            yield ReviewedText(row.namespace, row.content_hash, row.verdict, original_text(row.text, row.exact))
