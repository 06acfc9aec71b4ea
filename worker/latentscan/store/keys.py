"""API keys: who may do what in which namespaces, and how often."""

import hashlib
import math
import re
import secrets
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal, get_args

from sqlalchemy import Engine, Row, text

from latentscan.document import DEFAULT_NAMESPACE, checked_namespace
from latentscan.errors import LatentscanError
from latentscan.store.database import autocommit

Right = Literal["scan", "read", "review", "admin"]
RIGHTS: tuple[Right, ...] = get_args(Right)
DEFAULT_RIGHTS: tuple[Right, ...] = ("scan", "read")
DEFAULT_REQUESTS_PER_MINUTE = 60_000
SECRET_PREFIX = "lsk_"
NAME = re.compile(r"\w[\w.@+ -]{0,99}")

# Checking and counting are one statement, so a request costs one round trip and a revocation holds at once.
AUTHENTICATE = text("""
    WITH key AS (
        SELECT * FROM latentscan.api_keys WHERE secret_hash = :secret_hash AND revoked_at IS NULL
    ), counted AS (
        INSERT INTO latentscan.key_usage AS u SELECT id, now() + interval '1 minute', 1 FROM key
        ON CONFLICT (key_id) DO UPDATE SET
            requests = CASE WHEN u.minute_ends > now() THEN u.requests + 1 ELSE 1 END,
            minute_ends = CASE WHEN u.minute_ends > now() THEN u.minute_ends ELSE excluded.minute_ends END
        RETURNING requests, minute_ends - now() AS time_left
    )
    SELECT * FROM key, counted
""")
CREATE = text("""
    INSERT INTO latentscan.api_keys (name, secret_hash, namespaces, rights, requests_per_minute)
    VALUES (:name, :secret_hash, :namespaces, :rights, :requests_per_minute)
    ON CONFLICT (name) DO NOTHING
""")


class InvalidKey(LatentscanError):
    """The key is missing, unknown or revoked."""


class Forbidden(LatentscanError):
    """The key lacks a right or a namespace."""


class NameTaken(LatentscanError):
    """A key, perhaps a revoked one, has this name."""


class RateLimited(LatentscanError):
    def __init__(self, requests_per_minute: int, retry_after: int) -> None:
        super().__init__(f"This key may make {requests_per_minute:,} requests a minute. Try again in {retry_after} s.")
        self.retry_after = retry_after


@dataclass(frozen=True, slots=True)
class Key:
    id: int
    name: str
    namespaces: tuple[str, ...] | None  # None: every namespace
    rights: frozenset[Right]  # `admin` includes the others, and like them holds only in the key's namespaces
    requests_per_minute: int
    created_at: datetime
    revoked_at: datetime | None

    @property
    def default_namespace(self) -> str:
        return self.namespaces[0] if self.namespaces else DEFAULT_NAMESPACE

    def may(self, right: Right, namespace: str | None = None) -> bool:
        in_reach = namespace is None or self.namespaces is None or namespace in self.namespaces
        return in_reach and (right in self.rights or "admin" in self.rights)

    def require(self, right: Right, namespace: str | None = None) -> None:
        """The answer depends on the key alone, so a refusal tells nothing of what is stored."""
        if not self.may(right):
            raise Forbidden(f"This key lacks the right to {right}. Ask for one made with `--right {right}`.")
        if not self.may(right, namespace):
            raise Forbidden(f"This key is only for these namespaces: {', '.join(self.namespaces or ())}.")


def create(
    engine: Engine,
    name: str,
    namespaces: Sequence[str] | None,
    rights: Iterable[Right] = DEFAULT_RIGHTS,
    requests_per_minute: int = DEFAULT_REQUESTS_PER_MINUTE,
) -> str:
    """Store a new key and return its secret, which cannot be had again."""
    secret = SECRET_PREFIX + secrets.token_hex(24)
    row = {
        "name": checked_name(name),
        "secret_hash": _hash(secret),
        "namespaces": checked_namespaces(namespaces),
        "rights": sorted(set(rights), key=RIGHTS.index),
        "requests_per_minute": requests_per_minute,
    }
    with autocommit(engine) as connection:
        if not connection.execute(CREATE, row).rowcount:
            raise NameTaken(f"A key named {name!r} exists or once existed. Choose another name.")
    return secret


def authenticate(engine: Engine, secret: str) -> Key:
    """The key that has this secret. Counts one request against its limit."""
    with autocommit(engine) as connection:
        row = connection.execute(AUTHENTICATE, {"secret_hash": _hash(secret)}).first()
    if row is None:
        raise InvalidKey("This key is unknown or revoked. An operator makes one with `latentscan keys create`.")
    if row.requests > row.requests_per_minute:
        raise RateLimited(row.requests_per_minute, math.ceil(row.time_left.total_seconds()))
    return _key(row)


def by_id(engine: Engine, id: int) -> Key | None:
    """None once the key is revoked."""
    query = text("SELECT * FROM latentscan.api_keys WHERE id = :id AND revoked_at IS NULL")
    with autocommit(engine) as connection:
        row = connection.execute(query, {"id": id}).first()
    return None if row is None else _key(row)


def listed(engine: Engine) -> list[Key]:
    with autocommit(engine) as connection:
        return [_key(row) for row in connection.execute(text("SELECT * FROM latentscan.api_keys ORDER BY id"))]


def revoke(engine: Engine, name: str) -> None:
    statement = text("UPDATE latentscan.api_keys SET revoked_at = coalesce(revoked_at, now()) WHERE name = :name")
    with autocommit(engine) as connection:
        if not connection.execute(statement, {"name": name}).rowcount:
            raise LatentscanError(f"No key is named {name!r}. `latentscan keys list` shows their names.")


def checked_name(name: str) -> str:
    if not NAME.fullmatch(name):
        raise LatentscanError("A name is up to 100 letters, digits, spaces and . @ + - _, and starts with no sign.")
    return name


def checked_namespaces(namespaces: Sequence[str] | None) -> list[str] | None:
    if namespaces is None:
        return None
    if not namespaces:
        raise LatentscanError("Name at least one namespace.")
    return [checked_namespace(each) for each in dict.fromkeys(namespaces)]


def _hash(secret: str) -> bytes:
    """A secret is 192 random bits, so a slow hash would add nothing."""
    return hashlib.sha256(secret.encode(errors="replace")).digest()


def _key(row: Row[Any]) -> Key:
    namespaces = None if row.namespaces is None else tuple(row.namespaces)
    rights = frozenset(row.rights)
    return Key(row.id, row.name, namespaces, rights, row.requests_per_minute, row.created_at, row.revoked_at)
