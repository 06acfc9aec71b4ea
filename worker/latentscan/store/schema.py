"""The tables, for building queries. migrations/ creates and explains them; a test holds the two equal."""

from typing import Any

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    DateTime,
    Double,
    ForeignKey,
    Identity,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    SmallInteger,
    Table,
    TableClause,
    Text,
    column,
    table,
    text,
)
from sqlalchemy.dialects.postgresql import JSONB

metadata = MetaData(schema="latentscan")

KEY = Text(collation="C")
TIME = DateTime(timezone=True)


def _required(name: str, *arguments: Any) -> Column[Any]:
    return Column(name, *arguments, nullable=False)


documents = Table(
    "documents",
    metadata,
    Column("namespace", KEY, primary_key=True),
    Column("id", KEY, primary_key=True),
    Column("content_hash", KEY, primary_key=True),
    _required("sequence", BigInteger),
    _required("latest", Boolean),
    _required("verdict", Text),
    Column("error", Text),
    _required("malformed", Boolean),
    Column("source", KEY),
    _required("metadata", JSONB),
    _required("locations", JSONB),
    _required("enqueued_at", TIME),
    _required("processed_at", TIME),
    _required("change", BigInteger),
    _required("changed_at", TIME),
    _required("cause", Text),
    Index("documents_latest", text("(ARRAY[namespace, id])"), unique=True, postgresql_where=text("latest")),
    Index("documents_by_hash", "content_hash"),
    Index("documents_by_change", "change"),
    Index("documents_by_time", "processed_at"),
    Index("documents_by_namespace", "namespace", "processed_at"),
    Index("documents_by_source", "source", "processed_at", postgresql_where=text("source IS NOT NULL")),
    Index("documents_by_verdict", "verdict", "processed_at", postgresql_where=text("verdict <> 'clean'")),
    Index("documents_by_metadata", "metadata", postgresql_using="gin", postgresql_ops={"metadata": "jsonb_path_ops"}),
)

texts = Table(
    "texts",
    metadata,
    Column("content_hash", KEY, primary_key=True),
    _required("text", Text),
    Column("exact", LargeBinary),
    _required("last_seen_at", TIME),
    Index("texts_by_age", "last_seen_at"),
)

verdicts = Table(
    "verdicts",
    metadata,
    Column("content_hash", KEY, primary_key=True),
    Column("bundle", KEY, primary_key=True),
    _required("injected", Boolean),
    _required("score", Double),
    _required("layer_scores", JSONB),
    _required("votes", JSONB),
    Column("radius", Double),
    _required("spans", JSONB),
    _required("tokens", Integer),
    _required("scored_at", TIME),
    _required("counts_from", Integer),
    Index("verdicts_by_bundle", "bundle", "scored_at"),
    Index("verdicts_by_score", "score"),
    Index("verdicts_injected", "bundle", postgresql_where=text("injected")),
)

reviews = Table(
    "reviews",
    metadata,
    Column("number", BigInteger, Identity(always=True), primary_key=True),
    _required("namespace", KEY),
    _required("content_hash", KEY),
    Column("verdict", Text),
    _required("reviewer", Text),
    Column("note", Text),
    _required("reviewed_at", TIME),
    Index("reviews_by_text", "content_hash", "namespace", "number"),
)

tombstones = Table(
    "tombstones",
    metadata,
    Column("namespace", KEY, primary_key=True),
    Column("id", KEY, primary_key=True),
    _required("sequence", BigInteger),
    _required("change", BigInteger),
    _required("changed_at", TIME),
    Index("tombstones_by_change", "change"),
)

bundles = Table(
    "bundles",
    metadata,
    Column("version", KEY, primary_key=True),
    _required("digest", Text),
    _required("activation", Integer),
    _required("awaits_rescan", Boolean),
)

mirror = Table(
    "mirror",
    metadata,
    Column("single", Boolean, primary_key=True),
    Column("active", KEY, ForeignKey(bundles.c.version)),
    Column("pointer_changed_at", TIME),
)

rescan_queue = Table(
    "rescan_queue",
    metadata,
    Column("shadow", KEY, primary_key=True),
    Column("content_hash", KEY, ForeignKey(texts.c.content_hash, ondelete="CASCADE"), primary_key=True),
    _required("attempts", SmallInteger),
    Column("claimed_until", TIME),
    Column("error", Text),
    Index("rescan_queue_by_hash", "content_hash"),
)


def _verdict_view(name: str) -> TableClause:
    hidden = {"malformed", "change", "changed_at", "cause", "injected", "tokens", "counts_from"}
    types = {shown.name: shown.type for shown in (*documents.c, *verdicts.c) if shown.name not in hidden}
    return table(name, *map(column, types, types.values()), column("reviewed", Boolean), schema=metadata.schema)


text_verdicts = _verdict_view("text_verdicts")
current_verdicts = _verdict_view("current_verdicts")
