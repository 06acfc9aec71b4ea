"""Wakes those who wait for verdicts, so that they need not poll."""

from typing import Self, cast

import psycopg
from sqlalchemy import Engine, text

from latentscan.store.database import DeadlineConnection, autocommit, translate

# A connection that has gone silent delivers no notice. The caller's next query finds that out.
LONGEST_WAIT_SECONDS = 5.0
POOLED_WAIT_SECONDS = 0.1  # a pooler passes on no notices, so callers look again this often


class Listener:
    """Hears of every batch that is committed after it was made. Make it before the first look-up."""

    def __init__(self, engine: Engine) -> None:
        self._connection = autocommit(engine)
        self._driver = cast(DeadlineConnection, self._connection.connection.driver_connection)
        if not self._driver.is_pooled:
            self._connection.execute(text("LISTEN latentscan"))

    def wait(self, seconds: float) -> None:
        """Return once a batch has been committed since the last call, or after `seconds`, or sooner."""
        longest = POOLED_WAIT_SECONDS if self._driver.is_pooled else LONGEST_WAIT_SECONDS
        try:
            list(self._driver.notifies(timeout=max(0, min(seconds, longest)), stop_after=1))
        except psycopg.Error as error:
            raise translate(error) from None

    def close(self) -> None:
        self._connection.invalidate()  # in the pool it would go on collecting notices
        self._connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
