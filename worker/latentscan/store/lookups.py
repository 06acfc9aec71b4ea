"""Answers about single documents."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import ColumnElement, Engine, select, text

from latentscan.document import Receipt
from latentscan.result import Locations, Result
from latentscan.store.database import autocommit
from latentscan.store.rows import TEXTS_AT_ONCE, is_document, result_of, results_of
from latentscan.store.schema import documents, text_verdicts, texts
from latentscan.store.texts import original_text

# The subqueries keep this at one index look-up a receipt, whatever the statistics say.
ANSWERS = text("""
    SELECT * FROM (
        SELECT asked.n, answer.*, (
            SELECT t.sequence >= asked.sequence FROM latentscan.tombstones t
            WHERE t.namespace = asked.namespace AND t.id = asked.id
        ) AS forgotten
        FROM json_to_recordset(:receipts) asked (n integer, namespace text, id text, hash text, sequence bigint)
        LEFT JOIN LATERAL (
            SELECT * FROM latentscan.text_verdicts v
            WHERE v.namespace = asked.namespace AND v.id = asked.id AND v.content_hash = asked.hash
              AND (v.sequence >= asked.sequence OR asked.sequence IS NULL)
            OFFSET 0
        ) answer ON true
    ) answers
    WHERE id IS NOT NULL OR forgotten
""")


@dataclass(frozen=True, slots=True)
class Failure:
    """A document whose current verdict is `error`, with all that is needed to queue it again."""

    namespace: str
    id: str
    text: str | None = field(repr=False)  # None if it was not kept
    sequence: int
    source: str | None
    metadata: Mapping[str, Any] = field(repr=False)
    locations: Locations
    malformed: bool


def by_receipts(engine: Engine, receipts: Sequence[Receipt], passages: bool = False) -> list[Result | None]:
    """The verdict on each receipt's exact text, or None until that very send has been processed."""
    asked = [
        {"n": n, "namespace": each.namespace, "id": each.id, "hash": each.content_hash, "sequence": each.sequence}
        for n, each in enumerate(receipts)
    ]
    with autocommit(engine) as connection:
        rows = connection.execute(ANSWERS, {"receipts": json.dumps(asked, ensure_ascii=False)}).all()
        stored = [row for row in rows if row.id is not None]
        answers = dict(zip((row.n for row in stored), results_of(connection, stored, passages), strict=True))
    answers |= {row.n: _forgotten(receipts[row.n]) for row in rows if row.id is None}
    return [answers.get(n) for n in range(len(receipts))]


def by_id(engine: Engine, id: str, namespace: str = "default") -> Result | None:
    """The verdict on the last text processed under `id`. A newer one may still be queued."""
    return _first(engine, is_document(text_verdicts, id, namespace), text_verdicts.c.latest)


def by_content(engine: Engine, content_hash: str, namespace: str = "default") -> Result | None:
    """The verdict on a text, under any id in the namespace."""
    return _first(engine, text_verdicts.c.content_hash == content_hash, text_verdicts.c.namespace == namespace)


def failed(engine: Engine, namespace: str | None = None, ids: Sequence[str] = ()) -> Iterator[Failure]:
    query = (
        select(documents, texts.c.text, texts.c.exact)
        .outerjoin(texts, texts.c.content_hash == documents.c.content_hash)
        .where(documents.c.latest, documents.c.verdict == "error")
    )
    if namespace is not None:
        query = query.where(documents.c.namespace == namespace)
    if ids:
        query = query.where(documents.c.id.in_(ids))
    with engine.connect() as connection:
        for row in connection.execute(query.execution_options(yield_per=TEXTS_AT_ONCE)):
            sent = original_text(row.text, row.exact)
            locations = [(start, name) for start, name in row.locations]
            yield Failure(row.namespace, row.id, sent, row.sequence, row.source, row.metadata, locations, row.malformed)


def _first(engine: Engine, *conditions: ColumnElement[bool]) -> Result | None:
    with autocommit(engine) as connection:
        row = connection.execute(select(text_verdicts).where(*conditions).limit(1)).first()
    return None if row is None else result_of(row)


def _forgotten(receipt: Receipt) -> Result:
    return Result(
        id=receipt.id,
        namespace=receipt.namespace,
        content_hash=receipt.content_hash,
        verdict="error",
        error="The document was removed with `latentscan forget` after it was enqueued.",
    )
