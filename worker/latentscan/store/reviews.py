"""People's decisions. One overrides the model for an exact text in a namespace, under any id and any version."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from sqlalchemy import Engine, Row, text

from latentscan.store.database import lock
from latentscan.store.errors import HashNeeded, NotReviewable
from latentscan.store.feed import refresh
from latentscan.store.history import find_texts
from latentscan.store.rows import TEXTS_AT_ONCE
from latentscan.store.schema import reviews
from latentscan.store.texts import original_text
from latentscan_models.assessment import Kind

Decision = Literal["clean", "injected"]
GIVE_THE_HASH = "Give the hash of the {} that you saw, as --hash or, over HTTP, as `content_hash`."

# What a decision would cover, what else the person may have been looking at, and the review that answers now.
SCOPES = text("""
    SELECT d.malformed, latentscan.unread_file(d) AS unread_file, r.kind AS standing_kind, r.file_hash AS standing_file,
           EXISTS (
               SELECT FROM latentscan.documents other
               WHERE (other.namespace, other.id) = (d.namespace, d.id) AND other.content_hash <> d.content_hash
           ) OR latentscan.is_forgotten(d.namespace, d.id, d.file_key, 0) AS had_other_texts,
           EXISTS (
               SELECT FROM latentscan.readings other
               WHERE (other.namespace, other.file) = (d.namespace, coalesce(d.file, d.id))
                 AND other.file_hash <> d.file_hash
           ) AS had_other_bytes
    FROM unnest(
        CAST(:namespace AS text[]), CAST(:id AS text[]), CAST(:content_hash AS text[]), CAST(:file_key AS text[]),
        CAST(:kind AS text[])
    ) WITH ORDINALITY seen (namespace, id, content_hash, file_key, kind, n)
    JOIN latentscan.documents d USING (namespace, id, content_hash, file_key)
    LEFT JOIN latentscan.review_of(d, seen.kind) r ON true
    ORDER BY seen.n
""")
SCOPE_PARAMETERS = ("namespace", "id", "content_hash", "file_key", "kind")
STANDING = text("""
    SELECT r.namespace, r.content_hash, r.verdict, r.kind, t.text, t.exact
    FROM latentscan.standing_reviews r LEFT JOIN latentscan.texts t USING (content_hash)
    WHERE r.namespace = coalesce(:namespace, r.namespace) AND EXISTS (
        SELECT FROM latentscan.documents d, latentscan.review_of(d, r.kind) answering
        WHERE d.content_hash = r.content_hash AND d.namespace = r.namespace AND NOT d.malformed
          AND answering.number = r.number
    )
    ORDER BY r.number
""")


class Seen(NamedTuple):
    """What a person looked at."""

    namespace: str
    id: str
    hash_prefix: str | None = None  # of the text, or of the bytes of its file
    kind: Kind | None = None


@dataclass(frozen=True, slots=True)
class ReviewedText:
    namespace: str
    content_hash: str
    verdict: Decision
    text: str | None = field(repr=False)  # None if it was not kept
    kind: Kind


def review_many(
    engine: Engine, seen: Iterable[Seen], verdict: Decision | None, *, reviewer: str, note: str | None = None
) -> list[str]:
    """One decision on many documents, all or nothing. Returns their hashes."""
    if not (targets := [Seen(*each) for each in seen]):
        return []
    with engine.begin() as connection:
        lock(connection)
        documents = find_texts(connection, [(each.namespace, each.id, each.hash_prefix) for each in targets])
        columns = {name: [getattr(document, name) for document in documents] for name in SCOPE_PARAMETERS}
        scopes = connection.execute(SCOPES, columns).all()
        rows = [_review_row(*each, verdict) for each in zip(targets, documents, scopes, strict=True)]
        connection.execute(reviews.insert(), [row | {"reviewer": reviewer, "note": note} for row in rows])
        hashes = [row["content_hash"] for row in rows]
        refresh(connection, hashes, "review")
    return hashes


def reviewed_texts(engine: Engine, namespace: str | None = None) -> Iterator[ReviewedText]:
    with engine.connect() as connection:
        for row in connection.execution_options(yield_per=TEXTS_AT_ONCE).execute(STANDING, {"namespace": namespace}):
            kept = original_text(row.text, row.exact)
            yield ReviewedText(row.namespace, row.content_hash, row.verdict, kept, row.kind)


def _review_row(seen: Seen, document: Row[Any], scope: Row[Any], verdict: Decision | None) -> dict[str, Any]:
    _require_what_was_seen(seen, document, scope, verdict)
    kind, file_hash = document.kind, scope.unread_file or ""
    if verdict is None and scope.standing_kind is not None:
        kind, file_hash = scope.standing_kind, scope.standing_file
    key = {"namespace": seen.namespace, "id": seen.id, "content_hash": document.content_hash}
    return key | {"kind": kind, "file_hash": file_hash, "verdict": verdict}


def _require_what_was_seen(seen: Seen, document: Row[Any], scope: Row[Any], verdict: Decision | None) -> None:
    name = f"{seen.id!r} in namespace {seen.namespace!r}"
    if scope.unread_file is None and (verdict == "clean" or (verdict and scope.malformed)):
        raise NotReviewable(
            f"{name} was not read whole, and its bytes are unknown, so a decision could cover something that you "
            f"have not seen. Enqueue it again from its file, or forget it."
        )
    if not seen.hash_prefix and scope.had_other_texts:
        raise HashNeeded(f"{name} has had more than one text. {GIVE_THE_HASH.format('text')}")
    if seen.kind not in (None, document.kind):
        raise HashNeeded(f"{name} is now of the kind {document.kind}. Look at it again.")
    # The hash of a partly unread document's text says nothing of the parts that were not read.
    clears_unread_parts = verdict == "clean" and scope.unread_file and not scope.malformed
    if clears_unread_parts and scope.had_other_bytes and not scope.unread_file.startswith(seen.hash_prefix or "-"):
        raise HashNeeded(f"{name} was not read whole, and its file has changed. {GIVE_THE_HASH.format('file')}")
