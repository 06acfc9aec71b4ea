"""Waiting for Redis or Postgres to come back, with finished work in hand."""

import threading
import time
from collections.abc import Callable
from typing import TypeVar

from latentscan.errors import LatentscanError, QueueUnavailable
from latentscan.monitoring.activity import Activity
from latentscan.store.errors import StoreUnavailable

OUTAGES = (QueueUnavailable, StoreUnavailable)
RETRY_SECONDS = 0.5
HOLD_SECONDS = 60  # then the work is left to the other workers, since the fault may be this one's alone
AREA = "batch"

T = TypeVar("T")


class Patience:
    def __init__(self, activity: Activity, stopping: threading.Event) -> None:
        self._activity, self._stopping = activity, stopping
        self._failing_since: float | None = None

    def retrying(self, action: Callable[[], T]) -> T:
        while True:
            try:
                result = action()
            except OUTAGES as outage:
                self.wait_after(outage)
            else:
                self.reset()
                return result

    def wait_after(self, outage: LatentscanError) -> None:
        """Returns when it is time to try again, and raises the outage when it is time to give up."""
        self._failing_since = self._failing_since or time.monotonic()
        if isinstance(outage, StoreUnavailable):
            self._activity.add(store_failures=1)
        self._activity.report(AREA, f"It is holding the batch until it can go on. {outage}")
        if self._stopping.wait(RETRY_SECONDS) or time.monotonic() - self._failing_since > HOLD_SECONDS:
            self.reset()  # the dispatcher reports it from here on
            raise outage

    def reset(self) -> None:
        if self._failing_since:
            self._failing_since = None
            self._activity.solved(AREA)
