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
    UniqueConstraint,
    column,
    table,
    text,
)
from sqlalchemy.dialects.postgresql import ARRAY, JSONB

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
    Column("file_key", KEY, primary_key=True),
    _required("sequence", BigInteger),
    _required("latest", Boolean),
    _required("verdict", Text),
    Column("failure", Text),
    _required("malformed", Boolean),
    Column("source", KEY),
    _required("metadata", JSONB),
    _required("locations", JSONB),
    _required("enqueued_at", TIME),
    _required("processed_at", TIME),
    _required("change", BigInteger),
    _required("changed_at", TIME),
    _required("cause", Text),
    Column("kind", Text),
    Column("file", KEY),
    Column("file_hash", KEY),
    _required("unread", JSONB),
    Column("unread_error", Text),
    Column("copy_of", KEY),
    _required("retired", Boolean),
    Column("error", Text),
    _required("reviewed", Boolean),
    _required("approved", Boolean),
    _required("spans", JSONB),
    Column("passage_hash", KEY),
    Index("documents_latest", text("(ARRAY[namespace, id])"), "file_key", unique=True, postgresql_where=text("latest")),
    Index(
        "documents_by_file",
        text("(ARRAY[namespace, file_key])"),
        "latest",
        "sequence",
        postgresql_where=text("file_key <> ''"),
    ),
    Index("documents_by_original", text("(ARRAY[namespace, copy_of])"), postgresql_where=text("copy_of IS NOT NULL")),
    Index("documents_of_instructions", "processed_at", postgresql_where=text("kind = 'instructions'")),
    Index(
        "documents_to_review",
        "namespace",
        "passage_hash",
        postgresql_where=text("latest AND verdict <> 'clean' AND NOT reviewed"),
    ),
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
    _required("rules", KEY),
    _required("near_misses", JSONB),
    Column("harm_injected", Boolean),
    Column("harm_score", Double),
    Column("harm_layer_scores", JSONB),
    Column("harm_votes", JSONB),
    Column("harm_spans", JSONB),
    Column("harm_near_misses", JSONB),
    Column("passage_hashes", ARRAY(Text)),
    Index("verdicts_by_bundle", "bundle", "scored_at"),
    Index("verdicts_by_score", "score"),
    Index("verdicts_by_passage", "passage_hashes", postgresql_using="gin"),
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
    Column("id", KEY),
    _required("kind", Text),
    _required("file_hash", KEY),
    Index("reviews_by_time", "reviewed_at"),
    Index("reviews_by_text", "content_hash", "namespace", "number"),
)

tombstones = Table(
    "tombstones",
    metadata,
    Column("namespace", KEY, primary_key=True),
    Column("id", KEY, primary_key=True),
    Column("file_key", KEY, primary_key=True),
    Column("file", KEY),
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
    _required("withdrawn", Boolean),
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

thresholds = Table(
    "thresholds",
    metadata,
    Column("bundle", KEY, ForeignKey(bundles.c.version), primary_key=True),
    Column("kind", Text, primary_key=True),
    Column("rate", Double, primary_key=True),
    Column("threshold", Double),
)

policies = Table(
    "policies",
    metadata,
    Column("namespace", KEY, primary_key=True),
    _required("kind", Text),
    Column("false_alarm_rate", Double),
)

approvals = Table(
    "approvals",
    metadata,
    Column("namespace", KEY, primary_key=True),
    Column("kind", Text, primary_key=True),
    Column("passage_hash", KEY, primary_key=True),
    Column("words", Text),
    _required("approved_by", Text),
    Column("note", Text),
    _required("approved_at", TIME),
)

decisions = Table(
    "decisions",
    metadata,
    Column("number", BigInteger, Identity(always=True), primary_key=True),
    _required("decided_at", TIME),
    _required("namespace", KEY),
    _required("action", Text),
    _required("subject", KEY),
    Column("detail", Text),
    Column("decided_by", Text),
    Column("note", Text),
    Index("decisions_by_time", "decided_at"),
)

readings = Table(
    "readings",
    metadata,
    Column("number", BigInteger, Identity(always=True), primary_key=True),
    _required("namespace", KEY),
    _required("file", KEY),
    _required("token", KEY),
    Column("file_hash", KEY),
    Column("kind", Text),
    _required("first_sequence", BigInteger),
    _required("stored_parts", Integer),
    Column("parts", Integer),
    _required("whole", Boolean),
    _required("started_at", TIME),
    UniqueConstraint("namespace", "file", "token"),
)

reading_parts = Table(
    "reading_parts",
    metadata,
    Column("reading", BigInteger, ForeignKey(readings.c.number, ondelete="CASCADE"), primary_key=True),
    Column("part", Integer, primary_key=True),
    _required("id", KEY),
    Column("content_hash", KEY),
    _required("file_key", KEY),
    Column("kind", Text),
    Column("unread_error", Text),
)

feed_epochs = Table(
    "feed_epochs",
    metadata,
    Column("first_change", BigInteger, primary_key=True),
    _required("previous_change", BigInteger),
    _required("server", Text),
)


def _verdict_view(name: str) -> TableClause:
    hidden = {"failure", "malformed", "change", "changed_at", "cause", "unread_error", "retired"}
    scores = ("score", "layer_scores", "votes", "radius", "bundle", "scored_at", "harm_layer_scores", "harm_votes")
    shown = [*(each for each in documents.c if each.name not in hidden), *(verdicts.c[each] for each in scores)]
    columns = [column(each.name, each.type) for each in shown]
    return table(name, *columns, column("sent_kind", Text), column("content_score", Double), schema=metadata.schema)


text_verdicts = _verdict_view("text_verdicts")
current_verdicts = _verdict_view("current_verdicts")
