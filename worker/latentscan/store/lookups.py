"""Answers about single documents and files. None looks beyond the namespace that it is given."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from sqlalchemy import Connection, Engine, Row, select, text

from latentscan.document import Receipt
from latentscan.result import Locations, Result
from latentscan.store.answers import Lookup, answers_to
from latentscan.store.database import autocommit, snapshot
from latentscan.store.deliveries import file_key
from latentscan.store.rows import TEXTS_AT_ONCE, is_named, result_of, worst_first
from latentscan.store.schema import documents, text_verdicts, texts
from latentscan.store.texts import OWNS_ITS_TEXT, original_text, own_text
from latentscan_models.assessment import Kind

PARTS_AT_ONCE = 2000

FORGOTTEN = text("""
    SELECT asked.n FROM json_to_recordset(:asked)
         asked (n integer, namespace text, id text, sequence bigint, file_key text)
    WHERE latentscan.is_forgotten(asked.namespace, asked.id, asked.file_key, asked.sequence)
""")
# Of the documents with this text, one whose verdict is about the text alone.
HOLDER = text("""
    SELECT id, sequence, file_key FROM latentscan.documents
    WHERE content_hash = :hash AND namespace = :namespace
    ORDER BY malformed, unread_error IS NOT NULL, failure IS NOT NULL, latest DESC LIMIT 1
""")
# All documents of a file that workers read have the file's own place in the queue.
READING = text("""
    SELECT number, file_hash FROM latentscan.readings
    WHERE namespace = :namespace AND file = :file AND whole AND CASE
        WHEN CAST(:sequence AS bigint) IS NULL THEN :hash IN ('', file_hash) ELSE first_sequence = :sequence END
    ORDER BY first_sequence DESC, number DESC LIMIT 1
""")
PARTS = text("SELECT * FROM latentscan.reading_parts WHERE reading = :number AND part >= :start ORDER BY part LIMIT :n")


@dataclass(frozen=True, slots=True)
class Failure:
    """A document whose current verdict is `error`, with all that is needed to queue it again."""

    namespace: str
    id: str
    text: str | None = field(repr=False)  # None if there was none, or it was not kept
    sequence: int
    source: str | None
    metadata: Mapping[str, Any] = field(repr=False)
    locations: Locations
    malformed: bool
    kind: Kind | None
    file: str | None
    file_hash: str | None
    unread: Sequence[str]
    allow_unread: bool
    copy_of: str | None


def by_receipts(engine: Engine, receipts: Sequence[Receipt], passages: bool = False) -> list[Result | None]:
    """The verdict on each receipt's exact text, as the kind that was sent, or None until that send is processed."""
    asked = [_asked(receipt) for receipt in receipts]
    with autocommit(engine) as connection:
        answers = answers_to(connection, asked, passages)
        for n in _forgotten_among(connection, {n: each for n, each in enumerate(asked) if answers[n] is None}):
            answers[n] = _forgotten(receipts[n].namespace, receipts[n].id, receipts[n].content_hash)
    return answers


def by_id(engine: Engine, id: str, namespace: str = "default") -> Result | None:
    """The verdict on the last text processed under `id`, or the worst if several files have such a row."""
    view = text_verdicts
    query = select(view).where(is_named(view, id, namespace), view.c.latest).order_by(*worst_first(view)).limit(1)
    with autocommit(engine) as connection:
        row = connection.execute(query).first()
    return None if row is None else result_of(row)


def by_content(
    engine: Engine, content_hash: str, namespace: str = "default", kind: Kind | None = None
) -> Result | None:
    """The verdict on a text as `kind`, or as the namespace's default kind, under any id in the namespace."""
    with autocommit(engine) as connection:
        if (holder := connection.execute(HOLDER, {"hash": content_hash, "namespace": namespace}).first()) is None:
            return None
        asked = Lookup(namespace, holder.id, content_hash, holder.sequence, holder.file_key, kind or "default")
        return answers_to(connection, [asked], passages=False)[0]


def file_results(engine: Engine, receipt: Receipt, passages: bool = False) -> list[Result] | None:
    """The verdicts on a file's documents in order, or None until all are stored. With no hash: its newest reading."""
    key = {"namespace": receipt.namespace, "file": receipt.id, "hash": receipt.content_hash}
    with snapshot(engine) as connection:
        reading = connection.execute(READING, key | {"sequence": receipt.sequence}).first()
        if reading is None:
            is_forgotten = _forgotten_among(connection, {0: _asked(receipt)})
            return [_forgotten(receipt.namespace, receipt.id, receipt.content_hash)] if is_forgotten else None
        results: list[Result] = []
        page = {"number": reading.number, "start": 0, "n": PARTS_AT_ONCE}
        while parts := connection.execute(PARTS, page).all():
            results += _part_results(connection, receipt.namespace, reading.file_hash, parts, passages)
            page["start"] = parts[-1].part + 1
    # An S3 object may not have had the bytes that its receipt names. Only its error answers for those.
    is_other_bytes = receipt.content_hash not in ("", reading.file_hash)
    return None if is_other_bytes and any(result.verdict != "error" for result in results) else results


def text_of(engine: Engine, namespace: str, id: str, content_hash: str) -> str | None:
    """A document's text, or None if there is no such document or its text was not kept."""
    with autocommit(engine) as connection:
        return own_text(connection, namespace, id, content_hash)


def namespaces_of(engine: Engine, id: str) -> list[str]:
    """Where an id is stored. It looks across namespaces, so it is for operators alone."""
    query = select(documents.c.namespace).where(documents.c.id == id).distinct().order_by(documents.c.namespace)
    with autocommit(engine) as connection:
        return list(connection.scalars(query))


def failed(engine: Engine, namespace: str | None = None, ids: Sequence[str] = ()) -> Iterator[Failure]:
    query = (
        select(documents, texts.c.text, texts.c.exact)
        .outerjoin(texts, (texts.c.content_hash == documents.c.content_hash) & OWNS_ITS_TEXT)
        .where(documents.c.latest, documents.c.verdict == "error")
    )
    if namespace is not None:
        query = query.where(documents.c.namespace == namespace)
    if ids:
        query = query.where(documents.c.id.in_(ids))
    as_stored = ("namespace", "id", "sequence", "source", "metadata", "malformed", "kind", "file", "file_hash")
    with engine.connect() as connection:
        for row in connection.execute(query.execution_options(yield_per=TEXTS_AT_ONCE)):
            yield Failure(
                text=original_text(row.text, row.exact),
                locations=[(start, name) for start, name in row.locations],
                unread=tuple(row.unread),
                allow_unread=bool(row.unread) and row.unread_error is None,
                copy_of=row.copy_of,
                **{name: getattr(row, name) for name in as_stored},
            )


def _asked(receipt: Receipt) -> Lookup:
    """A receipt with no sequence was put together by the caller, and means the document as it is stored."""
    was_issued = receipt.sequence is not None
    own_file = file_key(receipt.file, receipt.id) if was_issued or receipt.file else None
    kind = receipt.kind or ("default" if was_issued else None)
    return Lookup(receipt.namespace, receipt.id, receipt.content_hash, receipt.sequence, own_file, kind)


def _part_results(
    connection: Connection, namespace: str, file_hash: str | None, parts: Sequence[Row[Any]], passages: bool
) -> Iterator[Result]:
    asked = [
        Lookup(namespace, each.id, each.content_hash, None, each.file_key, each.kind or "default") for each in parts
    ]
    for part, result in zip(parts, answers_to(connection, asked, passages), strict=True):
        if result is None:
            yield _forgotten(namespace, part.id, part.content_hash)
        elif result.clean and part.unread_error and result.file_hash != file_hash:  # other bytes with the same text
            yield replace(result, verdict="error", error=part.unread_error, reviewed=False, file_hash=file_hash)
        else:
            yield replace(result, file_hash=file_hash)


def _forgotten_among(connection: Connection, unanswered: Mapping[int, Lookup]) -> Sequence[int]:
    if not unanswered:
        return ()
    listed = json.dumps([each._asdict() | {"n": n} for n, each in unanswered.items()], ensure_ascii=False)
    return connection.scalars(FORGOTTEN, {"asked": listed}).all()


def _forgotten(namespace: str, id: str, content_hash: str | None) -> Result:
    error = "The document was removed with `latentscan forget` after it was enqueued."
    return Result(id=id, namespace=namespace, content_hash=content_hash, verdict="error", error=error)
