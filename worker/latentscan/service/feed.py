"""Following the change feed."""

import time
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from functools import partial

from sqlalchemy import Engine

from latentscan.store.errors import StoreUnavailable
from latentscan.store.feed import Change, changes, head
from latentscan.store.listener import Listener

__all__ = ["Change", "changes", "follow"]

CHANGES_AT_ONCE = 1000
LOOK_EVERY_SECONDS = 1.0  # notices wake us sooner, but none arrive through a transaction pooler


def follow(
    engine: Engine,
    after: int = 0,
    *,
    since: datetime | None = None,
    namespaces: Sequence[str] | None = None,
    on_outage: Callable[[StoreUnavailable], None] = lambda _: None,
) -> Iterator[Change]:
    """Every change after a number, then each new one, without end. An outage is reported once, and waited out."""
    read = partial(changes, engine, since=since, namespaces=namespaces, limit=CHANGES_AT_ONCE)
    reachable = True
    while True:
        try:
            with Listener(engine) as listener:
                while True:
                    last_before = head(engine)
                    page = list(read(after))  # whole, so that a slow consumer holds no transaction open
                    reachable = True
                    for change in page:
                        yield change
                        after = change.change
                    if len(page) < CHANGES_AT_ONCE:
                        after = max(after, last_before)  # or what the filters left out would be read again each time
                        listener.wait(LOOK_EVERY_SECONDS)
        except StoreUnavailable as error:
            if reachable:
                on_outage(error)
            reachable = False
            time.sleep(LOOK_EVERY_SECONDS)
