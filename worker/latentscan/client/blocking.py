from __future__ import annotations

import os
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self, Unpack, overload

from latentscan.client.sending import Sending
from latentscan.document import DEFAULT_NAMESPACE, Document, Envelope, Kind, Priority, Receipt, content_hash
from latentscan.document.given import DocumentFields, Sendable, one_document
from latentscan.errors import EnqueueError, LatentscanError
from latentscan.queue import Queue
from latentscan.result import Result, WaitTimeout
from latentscan.settings import Settings

if TYPE_CHECKING:  # SQLAlchemy loads on the first look-up, so producers that only enqueue start faster
    from latentscan.client.waiting import Database, Waiting

WAIT_SECONDS = 600.0


class Client:
    """Sends documents through Redis and reads results from Postgres, connecting to each when it is first needed.

    The URLs and any other `Settings` field default to the environment. A client can serve many threads, and survives
    a fork.
    """

    def __init__(
        self,
        redis_url: str | None = None,
        database_url: str | None = None,
        *,
        namespace: str = DEFAULT_NAMESPACE,
        kind: Kind | None = None,
        **settings: Any,
    ) -> None:
        self.settings = Settings(redis_url=redis_url, database_url=database_url, **settings)
        defaults = Envelope(id="any", namespace=namespace, kind=kind)
        self.namespace, self.kind = defaults.namespace, defaults.kind
        self._databases: dict[int, Database] = {}

    def enqueue(
        self,
        text: str | Document,
        id: str | int | None = None,
        *,
        priority: Priority = "normal",
        timeout: float | None = None,
        **fields: Unpack[DocumentFields],
    ) -> Receipt:
        """Queue one text. With no `id`, its content hash is its id. See `enqueue_many`."""
        return self.enqueue_many([one_document(text, id, fields)], priority=priority, timeout=timeout)[0]

    def enqueue_many(
        self, documents: Iterable[Sendable], *, priority: Priority = "normal", timeout: float | None = None
    ) -> list[Receipt]:
        """Queue texts, `Document`s or dicts of their fields, and return their receipts in order.

        A full queue blocks, and raises `QueueFull` after `timeout` seconds with no room.
        """
        receipts: list[Receipt] = []
        with attached_to_errors(receipts=receipts):
            receipts += self.receipts(documents, priority=priority, timeout=timeout)
        return receipts

    def receipts(
        self, documents: Iterable[Sendable], *, priority: Priority = "normal", timeout: float | None = None
    ) -> Iterator[Receipt]:
        """Like `enqueue_many`, in constant memory: documents are queued as the iterator is consumed."""
        for receipts, pause in self._sending(priority, timeout).steps(documents):
            yield from receipts
            if pause:
                time.sleep(pause)

    def get(
        self, id: Receipt | str | int | None = None, *, text: str | None = None, namespace: str | None = None
    ) -> Result | None:
        """The stored result, or None if there is none yet.

        A receipt, or an id with `text`, answers for that exact text under that id, and `text` alone for that text
        under any id. An id alone answers for the last text processed: a newer one may still be queued.
        """
        from latentscan.store.lookups import by_content, by_id, by_receipts

        if isinstance(id, Receipt):
            if text is not None and content_hash(text) != id.content_hash:
                raise LatentscanError("This receipt is for another text.")
            return by_receipts(self._database.engine, [id], passages=True)[0]
        name = Envelope(id="any" if id is None else id, namespace=self.namespace if namespace is None else namespace)
        if text is not None and id is not None:
            return self.get(Receipt(name.namespace, name.id, content_hash(text)))
        if text is not None:
            return by_content(self._database.engine, content_hash(text), name.namespace)
        if id is not None:
            return by_id(self._database.engine, name.id, name.namespace)
        raise LatentscanError("get needs a receipt, an id or a text.")

    @overload
    def wait(self, receipts: Receipt, timeout: float | None = WAIT_SECONDS) -> Result: ...
    @overload
    def wait(self, receipts: Iterable[Receipt], timeout: float | None = WAIT_SECONDS) -> list[Result]: ...
    def wait(
        self, receipts: Receipt | Iterable[Receipt], timeout: float | None = WAIT_SECONDS
    ) -> Result | list[Result]:
        """The result of each receipt, in order. Raises `WaitTimeout` after `timeout` seconds; None waits for ever."""
        if isinstance(receipts, Receipt):
            return self.wait([receipts], timeout)[0]
        results: list[Result] = []
        with attached_to_errors(results=results):
            results += self.results(receipts, timeout)
        return results

    def results(self, receipts: Iterable[Receipt], timeout: float | None = WAIT_SECONDS) -> Iterator[Result]:
        """Like `wait`, but yields each result as soon as it and those before it are stored."""
        waiting, committed = self._waiting(receipts, timeout), threading.Event()
        with self._database.on_commit(committed.set):
            while not waiting.done:
                committed.clear()
                results, more = waiting.look()
                yield from results
                if not more:
                    committed.wait(waiting.seconds_to_listen())
                    time.sleep(waiting.seconds_to_rest())

    def close(self) -> None:
        if "_queue" in vars(self):
            self._queue.redis.close()
        if database := self._databases.pop(os.getpid(), None):
            database.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _sending(self, priority: Priority, timeout: float | None) -> Sending:
        return Sending(self._queue, self.namespace, priority, timeout, self.kind)

    def _waiting(self, receipts: Iterable[Receipt], timeout: float | None) -> Waiting:
        from latentscan.client.waiting import Waiting

        return Waiting(self._database.engine, receipts, timeout)

    @cached_property
    def _queue(self) -> Queue:
        return Queue(self.settings)

    @property
    def _database(self) -> Database:
        """One for each process: a forked child on its parent's connection could read the parent's answers."""
        from latentscan.client.waiting import Database

        return self._databases.get(os.getpid()) or self._databases.setdefault(os.getpid(), Database(self.settings))


@contextmanager
def attached_to_errors(receipts: Sequence[Receipt] = (), results: Sequence[Result] = ()) -> Iterator[None]:
    """An error that ends a call carries what the call had gathered by then."""
    try:
        yield
    except EnqueueError as error:
        error.receipts = receipts
        raise
    except WaitTimeout as error:
        error.results = [*results, *error.results]
        raise
