"""The verdict on an exact text under an id, as the kind that the asker means."""

import json
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal, NamedTuple

from sqlalchemy import Connection, Row, text

from latentscan.result import Result
from latentscan.store.rows import results_of, spans_of
from latentscan.store.texts import read_texts
from latentscan_models.assessment import Kind

# Rows of several files may have this id and text. The asker's own file answers if it is known, else the worst.
ANSWERS = text("""
    SELECT asked.n, answer.*, CASE asked.kind WHEN 'default' THEN coalesce(
               (SELECT p.kind FROM latentscan.policies p WHERE p.namespace = asked.namespace), 'content'
           ) ELSE coalesce(asked.kind, answer.kind) END AS asked_kind
    FROM json_to_recordset(:asked)
         asked (n integer, namespace text, id text, content_hash text, sequence bigint, file_key text, kind text),
    LATERAL (
        SELECT * FROM latentscan.text_verdicts v
        WHERE v.namespace = asked.namespace AND v.id = asked.id AND v.content_hash = asked.content_hash
          AND (v.sequence >= asked.sequence OR asked.sequence IS NULL)
        ORDER BY v.sequence = asked.sequence IS TRUE DESC, v.file_key = asked.file_key IS TRUE DESC,
                 v.latest DESC, v.verdict = 'clean', v.sequence DESC
        LIMIT 1
    ) answer
""")
AS_OTHER_KIND = text("""
    SELECT j.* FROM latentscan.documents d LEFT JOIN latentscan.policies p USING (namespace),
         latentscan.judge(d, :asked_kind, p.false_alarm_rate) j
    WHERE (d.namespace, d.id, d.content_hash, d.file_key) = (:namespace, :id, :content_hash, :file_key)
""")


class Lookup(NamedTuple):
    namespace: str
    id: str
    content_hash: str | None
    sequence: int | None  # only a send at least this late answers
    file_key: str | None
    kind: Kind | Literal["default"] | None  # "default": the namespace's; None: whichever it was last sent as


def answers_to(connection: Connection, asked: Sequence[Lookup], passages: bool) -> list[Result | None]:
    listed = json.dumps([each._asdict() | {"n": n} for n, each in enumerate(asked)], ensure_ascii=False)
    rows = connection.execute(ANSWERS, {"asked": listed}).all()
    answers: list[Result | None] = [None] * len(asked)
    for row, result in zip(rows, results_of(connection, rows, passages), strict=True):
        answers[row.n] = result if row.kind == row.asked_kind else _as_other_kind(connection, row, result, passages)
    return answers


def _as_other_kind(connection: Connection, row: Row[Any], stored: Result, passages: bool) -> Result | None:
    """One scoring serves both kinds, so a text that was last sent as the other needs only to be judged again."""
    judged = connection.execute(AS_OTHER_KIND, dict(row._mapping)).first()
    if judged is None:
        return None
    kept = read_texts(connection, [row.content_hash]) if passages and judged.spans else {}
    spans = spans_of(judged.spans, kept.get(row.content_hash), row.locations)
    fields = {name: getattr(judged, name) for name in ("verdict", "error", "reviewed", "approved", "score")}
    return replace(stored, kind=row.asked_kind, spans=spans, **fields)
