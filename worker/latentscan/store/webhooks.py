"""Webhooks, each with its place in the change feed. Senders take turns on a webhook, so that alerts stay in order."""

import base64
import secrets
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from datetime import datetime, timedelta
from typing import Any, Literal, get_args

from sqlalchemy import Engine, Row, delete, func, select, update
from sqlalchemy.dialects.postgresql import insert

from latentscan.errors import LatentscanError
from latentscan.store import feed
from latentscan.store.access_tables import webhooks
from latentscan.store.database import autocommit
from latentscan.store.keys import checked_name, checked_namespaces

Event = Literal["flagged", "error", "cleared"]
EVENTS: tuple[Event, ...] = get_args(Event)
Format = Literal["json", "slack"]

TURN = timedelta(seconds=30)  # after this, a sender is taken for dead


@dataclass(frozen=True, slots=True)
class Webhook:
    id: int
    name: str
    url: str = field(repr=False)  # Slack's addresses are secrets
    secret: str = field(repr=False)
    namespaces: Sequence[str] | None  # None: every namespace
    events: Sequence[Event]
    format: Format
    with_text: bool
    position: int
    turn: int
    failures: int
    error: str | None
    delivered_at: datetime | None


def add(
    engine: Engine,
    name: str,
    url: str,
    *,
    namespaces: Sequence[str] | None = None,
    events: Sequence[Event] = EVENTS,
    format: Format = "json",
    with_text: bool = False,
    after: int | None = None,
) -> str:
    """Alert on the changes after this one, by default from now on. Returns the secret that signs the requests."""
    secret = "whsec_" + base64.b64encode(secrets.token_bytes(33)).decode()
    head = feed.head(engine)
    if after is not None and after > head:
        raise LatentscanError(f"The last change is {head}, so the alerts up to {after} would be missed.")
    statement = insert(webhooks).values(
        name=checked_name(name),
        url=url,
        secret=secret,
        namespaces=checked_namespaces(namespaces),
        events=list(events),
        format=format,
        with_text=with_text,
        position=head if after is None else after,
    )
    with autocommit(engine) as connection:
        if not connection.scalar(statement.on_conflict_do_nothing().returning(webhooks.c.id)):
            raise LatentscanError(f"A webhook named {name!r} exists. Remove it, or choose another name.")
    return secret


def listed(engine: Engine) -> list[Webhook]:
    with autocommit(engine) as connection:
        return [_webhook(row) for row in connection.execute(select(webhooks).order_by(webhooks.c.id))]


def named(engine: Engine, name: str) -> Webhook:
    for webhook in listed(engine):
        if webhook.name == name:
            return webhook
    raise LatentscanError(f"No webhook is named {name!r}. `latentscan webhooks list` shows their names.")


def remove(engine: Engine, webhook: Webhook) -> None:
    with autocommit(engine) as connection:
        connection.execute(delete(webhooks).where(webhooks.c.id == webhook.id))


def take_turns(engine: Engine) -> list[Webhook]:
    """The webhooks that are behind the feed, and neither paused nor another sender's. They are the caller's now."""
    statement = (
        update(webhooks)
        .where(webhooks.c.due_at <= func.now(), webhooks.c.position < feed.head(engine))
        .values(due_at=func.now() + TURN, turn=webhooks.c.turn + 1)
    )
    with autocommit(engine) as connection:
        return [_webhook(row) for row in connection.execute(statement.returning(webhooks))]


def renew_turn(engine: Engine, webhook: Webhook) -> bool:
    """False if the webhook was removed, or another sender has taken over."""
    return _update(engine, webhook, due_at=func.now() + TURN)


def advance(engine: Engine, webhook: Webhook, position: int, *, delivered: bool) -> None:
    time = func.now() if delivered else webhooks.c.delivered_at
    _update(engine, webhook, position=position, failures=0, error=None, delivered_at=time)


def end_turn(engine: Engine, webhook: Webhook) -> None:
    _update(engine, webhook, due_at=func.now())


def pause(engine: Engine, webhook: Webhook, error: str, seconds: float) -> None:
    due_at = func.now() + timedelta(seconds=seconds)
    _update(engine, webhook, due_at=due_at, failures=webhooks.c.failures + 1, error=error)


def _update(engine: Engine, webhook: Webhook, **values: object) -> bool:
    statement = update(webhooks).where(webhooks.c.id == webhook.id, webhooks.c.turn == webhook.turn).values(values)
    with autocommit(engine) as connection:
        return connection.execute(statement).rowcount > 0


def _webhook(row: Row[Any]) -> Webhook:
    return Webhook(*(getattr(row, each.name) for each in fields(Webhook)))
