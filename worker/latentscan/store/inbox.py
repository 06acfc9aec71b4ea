"""The flags and errors that nobody has reviewed, in groups that one look can decide."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Engine, Subquery, Text, and_, exists, func, literal_column, or_, select, text

from latentscan.result import Result
from latentscan.store.database import autocommit, snapshot
from latentscan.store.queries import Filter, conditions
from latentscan.store.reviews import Seen
from latentscan.store.rows import result_of
from latentscan.store.schema import documents, policies, text_verdicts

# Flagged documents are alike only if ALL their passages are, or deciding about a harmless footer would also decide
# about an attack beside it. One with unread parts, or with passages that have no hash, is like no other text.
LIKENESS = literal_column(
    """CASE
        WHEN documents.verdict = 'error' THEN documents.error
        WHEN documents.passage_hash IS NULL OR documents.unread <> '[]'
            THEN documents.content_hash || coalesce(documents.file_hash, '')
        WHEN jsonb_array_length(documents.spans) = 1 THEN documents.passage_hash
        ELSE (SELECT string_agg(DISTINCT span ->> 'hash', ' ') FROM jsonb_array_elements(documents.spans) span)
    END""",
    Text,
)
PIECES = text("""
    SELECT (SELECT substr(text, asked.start + 1, asked.length) FROM latentscan.texts WHERE content_hash = asked.hash)
    FROM unnest(CAST(:hashes AS text[]), CAST(:starts AS integer[]), CAST(:lengths AS integer[]))
         WITH ORDINALITY asked (hash, start, length, n)
    ORDER BY asked.n
""")


class StoredGroup(NamedTuple):
    name: str
    documents: int
    last_change: int  # documents that join the group later have higher numbers
    example: Result  # the newest
    passage_hashes: list[str | None]  # of the example's spans


class Groups(NamedTuple):
    groups: list[StoredGroup]
    total: int
    documents: int


def groups(engine: Engine, wanted: Filter, limit: int, offset: int = 0, within: str | None = None) -> Groups:
    """The largest first. `within` a group, each of its documents is a group of its own, and the newest is first."""
    rows = _unreviewed(wanted, within)
    size, last_change = func.count(), func.max(rows.c.change)
    query = (
        select(rows.c.name, size, last_change, func.count().over(), func.sum(size).over())
        .group_by(rows.c.name)
        .order_by(size.desc(), last_change.desc())
        .limit(limit)
        .offset(offset)
    )
    with snapshot(engine) as connection:
        found = connection.execute(query).all()
        if not found:
            return Groups([], 0, 0)
        newest = select(text_verdicts, documents.c.change).join(documents, _same_row())
        newest = newest.where(documents.c.change.in_([change for _, _, change, _, _ in found]))
        examples = {row.change: row for row in connection.execute(newest)}
    listed = []
    for name, count, change, _, _ in found:
        hashes = [span.get("hash") for span in examples[change].spans or ()]
        listed.append(StoredGroup(name, count, change, result_of(examples[change]), hashes))
    *_, total, documents_in_all = found[0]
    return Groups(listed, total, int(documents_in_all))


def members(
    engine: Engine, wanted: Filter, last_changes: Mapping[str, int], limit: int, within: str | None = None
) -> list[Seen]:
    """The documents of the named groups, less those that have arrived or changed since each group's given change."""
    rows = _unreviewed(wanted, within)
    chosen = or_(*((rows.c.name == name) & (rows.c.change <= last) for name, last in last_changes.items()))
    query = select(rows.c.namespace, rows.c.id, rows.c.hash, rows.c.kind).where(chosen).limit(limit)
    with autocommit(engine) as connection:
        return [Seen(*row) for row in connection.execute(query)]


def waiting(engine: Engine, wanted: Filter) -> dict[str, int]:
    """The number of unreviewed documents with each verdict."""
    rows = _unreviewed(replace(wanted, verdicts=()))
    with autocommit(engine) as connection:
        counts = connection.execute(select(rows.c.verdict, func.count()).group_by(rows.c.verdict)).all()
    return {"injected": 0, "error": 0} | dict(counts)


def pieces(engine: Engine, asked: Sequence[tuple[str, int, int]]) -> list[str | None]:
    """Characters `[start, end)` of each text, by its hash, without sending all of a long one. None if not kept."""
    values = {
        "hashes": [hash for hash, _, _ in asked],
        "starts": [start for _, start, _ in asked],
        "lengths": [end - start for _, start, end in asked],
    }
    with autocommit(engine) as connection:
        return list(connection.scalars(PIECES, values))


def _unreviewed(wanted: Filter, within: str | None = None) -> Subquery:
    row = documents.c
    kind = func.coalesce(row.kind, policies.c.kind, "content")
    group = _digest(func.length(row.namespace), row.namespace, kind, row.verdict, LIKENESS)
    # A decision about unread parts must name the bytes of the file.
    hash = literal_column("CASE WHEN documents.unread <> '[]' THEN documents.file_hash END", Text)
    query = (
        select(row.namespace, row.id, row.verdict, row.change, kind.label("kind"))
        .add_columns(func.coalesce(hash, row.content_hash).label("hash"))
        .add_columns((group if within is None else _digest(row.change)).label("name"))
        .outerjoin(policies, policies.c.namespace == row.namespace)
        .where(row.latest, row.verdict != "clean", ~row.reviewed)
        .where(*conditions(documents, replace(wanted, kind=None, min_score=None)))
    )
    if wanted.kind is not None:
        query = query.where(kind == wanted.kind)
    if wanted.min_score is not None:
        query = query.where(_scores_at_least(wanted.min_score))
    if within is not None:
        query = query.where(group == within)
    return query.subquery()


def _scores_at_least(lowest: float) -> ColumnElement[bool]:
    """By the highest passage, which is in the row itself. Passages with no hash have no score either."""
    path = literal_column("'$[*] ? (@.score >= $lowest)'", Text)
    by_passage = func.jsonb_path_exists(documents.c.spans, path, func.jsonb_build_object("lowest", lowest))
    by_verdict = exists().where(_same_row(), text_verdicts.c.score >= lowest)
    return or_(by_passage, documents.c.passage_hash.is_(None) & by_verdict)


def _same_row() -> ColumnElement[bool]:
    key = ("namespace", "id", "content_hash", "file_key")
    return and_(*(text_verdicts.c[name] == documents.c[name] for name in key))


def _digest(*parts: ColumnElement[Any]) -> ColumnElement[str]:
    joined = func.convert_to(func.concat_ws(literal_column("' '"), *parts), literal_column("'UTF8'"))
    return func.encode(func.sha256(joined), literal_column("'hex'"), type_=Text).collate("C")
