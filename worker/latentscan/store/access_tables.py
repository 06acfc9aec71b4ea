"""The tables of keys and webhooks. migrations/ creates and explains them."""

from sqlalchemy import ARRAY, BigInteger, Boolean, Column, Identity, Integer, LargeBinary, Table, Text

from latentscan.store.schema import KEY, TIME, metadata

api_keys = Table(
    "api_keys",
    metadata,
    Column("id", BigInteger, Identity(always=True), primary_key=True),
    Column("name", KEY, nullable=False, unique=True),
    Column("secret_hash", LargeBinary, nullable=False, unique=True),
    Column("namespaces", ARRAY(Text)),
    Column("rights", ARRAY(Text), nullable=False),
    Column("requests_per_minute", Integer, nullable=False),
    Column("created_at", TIME, nullable=False),
    Column("revoked_at", TIME),
)

key_usage = Table(
    "key_usage",
    metadata,
    Column("key_id", BigInteger, primary_key=True, autoincrement=False),
    Column("minute_ends", TIME, nullable=False),
    Column("requests", Integer, nullable=False),
)

cookie_secret = Table(
    "cookie_secret",
    metadata,
    Column("single", Boolean, primary_key=True),
    Column("secret", Text, nullable=False),
)

webhooks = Table(
    "webhooks",
    metadata,
    Column("id", BigInteger, Identity(always=True), primary_key=True),
    Column("name", KEY, nullable=False, unique=True),
    Column("url", Text, nullable=False),
    Column("secret", Text, nullable=False),
    Column("namespaces", ARRAY(Text)),
    Column("events", ARRAY(Text), nullable=False),
    Column("format", Text, nullable=False),
    Column("with_text", Boolean, nullable=False),
    Column("position", BigInteger, nullable=False),
    Column("due_at", TIME, nullable=False),
    Column("turn", BigInteger, nullable=False),
    Column("failures", Integer, nullable=False),
    Column("error", Text),
    Column("delivered_at", TIME),
)
