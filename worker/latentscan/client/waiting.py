"""Waiting for results: Postgres announces each commit, and waiters look again only then."""

import math
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from sqlalchemy import Engine

from latentscan.document import Receipt
from latentscan.errors import LatentscanError
from latentscan.result import Result, WaitTimeout
from latentscan.settings import Settings
from latentscan.store.database import connect
from latentscan.store.errors import StoreUnavailable
from latentscan.store.listener import Listener
from latentscan.store.lookups import by_receipts

WINDOW = 1000  # receipts in one query
RECONNECT_SECONDS = 1
IDLE_SECONDS = 30  # then the listening connection is closed


class Database:
    """A client's connections to Postgres. One connection and one thread listen, however many calls are waiting."""

    def __init__(self, settings: Settings) -> None:
        self.engine = connect(settings.required("database_url"), timeout_s=settings.database_timeout_seconds)
        self._lock = threading.Lock()
        self._callbacks: list[Callable[[], object]] = []
        self._thread: threading.Thread | None = None
        self._wanted_until = 0.0

    @contextmanager
    def on_commit(self, callback: Callable[[], object]) -> Iterator[None]:
        """Inside the block, every commit is followed by a call from another thread."""
        with self._lock:
            self._callbacks.append(callback)
            if self._thread is None:
                self._thread = threading.Thread(target=self._listen, name="latentscan-commits", daemon=True)
                self._thread.start()
        try:
            yield
        finally:
            with self._lock:
                self._callbacks.remove(callback)
                self._wanted_until = time.monotonic() + IDLE_SECONDS

    def close(self) -> None:
        self._wanted_until = 0.0
        self.engine.dispose()

    def _listen(self) -> None:
        while True:
            try:
                with Listener(self.engine) as listener:
                    while self._announce():
                        listener.wait(IDLE_SECONDS)
                    return
            except LatentscanError:
                if not self._announce():
                    return
                time.sleep(RECONNECT_SECONDS)

    def _announce(self) -> bool:
        """Call the waiters back. False once nobody needs this thread."""
        with self._lock:
            for callback in self._callbacks:
                callback()
            if not self._callbacks and time.monotonic() > self._wanted_until:
                self._thread = None
            return self._thread is threading.current_thread()


class Waiting:
    """One call's receipts, answered in their order."""

    def __init__(self, engine: Engine, receipts: Iterable[Receipt], timeout: float | None) -> None:
        self._engine = engine
        self._receipts = list(receipts)
        if not all(isinstance(receipt, Receipt) for receipt in self._receipts):
            raise LatentscanError("wait takes the receipts that enqueue returned, not ids or texts.")
        self._timeout = math.inf if timeout is None else timeout
        self._started = time.monotonic()
        self._looked: float | None = None
        self._answered = 0

    @property
    def done(self) -> bool:
        return self._answered == len(self._receipts)

    def look(self) -> tuple[list[Result], bool]:
        """The results that are next in order, and whether more may be stored already."""
        expired, outage = self._seconds_left() == 0, None
        results: list[Result] = []
        try:
            for result in by_receipts(
                self._engine, self._receipts[self._answered : self._answered + WINDOW], passages=True
            ):
                if result is None:
                    break
                results.append(result)
        except StoreUnavailable as error:
            if self._looked is None:  # more likely a wrong URL than a restart
                raise
            outage = error
        self._looked = time.monotonic()
        if expired and not results:
            results = self._rest_or_time_out(outage)
        self._answered += len(results)
        return results, self.done or expired or len(results) == WINDOW

    def seconds_to_listen(self) -> float:
        return min(self._seconds_left(), IDLE_SECONDS)

    def seconds_to_rest(self) -> float:
        """Busy workers commit all the time, so look-ups are spaced by a tenth of the wait so far, up to a second."""
        looked = self._looked or self._started
        due = looked + min((looked - self._started) / 10, 1)
        return min(max(due - time.monotonic(), 0), self._seconds_left())

    def _seconds_left(self) -> float:
        return max(self._started + self._timeout - time.monotonic(), 0)

    def _rest_or_time_out(self, outage: StoreUnavailable | None) -> list[Result]:
        rest = self._receipts[self._answered :]
        found: list[Result | None] = []
        for start in range(0, len(rest), WINDOW):
            window = rest[start : start + WINDOW]
            found += [None] * len(window) if outage else by_receipts(self._engine, window, passages=True)
        pending = [receipt for receipt, result in zip(rest, found, strict=True) if result is None]
        results = [result for result in found if result]
        if not pending:
            return results
        error = WaitTimeout(
            f"{len(pending):,} of {len(self._receipts):,} documents have no verdict after {self._timeout:g} s. "
            f"They stay queued. {outage or 'Check the workers with `latentscan status`.'}"
        )
        error.pending, error.results = pending, results
        raise error
