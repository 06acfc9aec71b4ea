"""Postgres announces each commit, so waiters look again only then."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tenacity import Retrying, retry_if_exception_type, wait_fixed

from latentscan.errors import LatentscanError
from latentscan.settings import Settings
from latentscan.store.database import connect
from latentscan.store.listener import Listener

RECONNECT_SECONDS = 1
IDLE_SECONDS = 30  # then the listening connection is closed


class Database:
    """A client's connections to Postgres. One connection and one thread listen, however many calls are waiting."""

    def __init__(self, settings: Settings) -> None:
        self.engine = connect(settings.required("database_url"), timeout_seconds=settings.database_timeout_seconds)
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
        Retrying(
            retry=retry_if_exception_type(LatentscanError),
            wait=wait_fixed(RECONNECT_SECONDS),
            stop=lambda _: not self._announce(),  # with no connection to listen on, waiters look after each try
            retry_error_callback=lambda _: None,
        )(self._listen_on_one_connection)

    def _listen_on_one_connection(self) -> None:
        with Listener(self.engine) as listener:
            while self._announce():
                listener.wait(IDLE_SECONDS)

    def _announce(self) -> bool:
        """Call the waiters back. False once nobody needs this thread."""
        with self._lock:
            for callback in self._callbacks:
                callback()
            if not self._callbacks and time.monotonic() > self._wanted_until:
                self._thread = None
            return self._thread is threading.current_thread()
