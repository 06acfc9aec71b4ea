"""Who decided what, and when."""

from collections.abc import Sequence
from datetime import datetime
from typing import Literal, NamedTuple

from sqlalchemy import Connection, Engine, column, select, table

from latentscan.store import schema
from latentscan.store.database import autocommit

Action = Literal["review", "approve", "revoke", "policy", "forget"]


class AuditEntry(NamedTuple):
    decided_at: datetime
    namespace: str
    action: Action
    subject: str  # a document's id, a passage's hash, or for a policy its namespace
    detail: str | None  # a review's verdict or "undo", an approval's kind, or the policy in words
    decided_by: str | None
    note: str | None
    content_hash: str | None  # of a reviewed text


_audit = table("audit", *map(column, AuditEntry._fields), schema="latentscan")


def record(
    connection: Connection,
    namespace: str,
    action: Action,
    subject: str,
    detail: str | None = None,
    *,
    by: str | None,
    note: str | None = None,
) -> None:
    """Reviews are their own record, and are forgotten with their text. Every other decision is noted here."""
    row = {"namespace": namespace, "action": action, "subject": subject, "detail": detail}
    connection.execute(schema.decisions.insert().values(**row, decided_by=by, note=note))


def decisions(
    engine: Engine, namespaces: Sequence[str] | None = None, *, before: datetime | None = None, limit: int = 100
) -> list[AuditEntry]:
    """Newest first."""
    query = select(_audit).order_by(_audit.c.decided_at.desc()).limit(limit)
    if namespaces is not None:
        query = query.where(_audit.c.namespace.in_(namespaces))
    if before is not None:
        query = query.where(_audit.c.decided_at < before)
    with autocommit(engine) as connection:
        return [AuditEntry(*row) for row in connection.execute(query)]
