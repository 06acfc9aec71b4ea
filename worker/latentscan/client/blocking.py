import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, Self, Unpack, overload

from latentscan.client.backend import Backend
from latentscan.client.direct import DirectBackend
from latentscan.client.readings import numbered
from latentscan.client.sending import Sending, Step
from latentscan.client.waiting import WINDOW, Waiting
from latentscan.document import (
    DEFAULT_NAMESPACE,
    Document,
    Envelope,
    Kind,
    Priority,
    Receipt,
    checked_kind,
    checked_namespace,
    content_hash,
)
from latentscan.document.given import DocumentFields, FileFields, Sendable, one_document, one_file, with_defaults
from latentscan.errors import EnqueueError, LatentscanError
from latentscan.result import Result, WaitTimeout
from latentscan.settings import Settings

WAIT_SECONDS = 600.0


class Client:
    """Sends documents through Redis and reads results from Postgres, or does both through the HTTP API at `url`.

    The URLs, the key and any other `Settings` field default to the environment. A client can serve many threads, and
    survives a fork.
    """

    def __init__(
        self,
        redis_url: str | None = None,
        database_url: str | None = None,
        *,
        url: str | None = None,
        key: str | None = None,
        namespace: str | None = None,
        kind: Kind | None = None,
        **settings: Any,
    ) -> None:
        self.settings = Settings(redis_url=redis_url, database_url=database_url, url=url, key=key, **settings)
        self.namespace = DEFAULT_NAMESPACE if namespace is None else checked_namespace(namespace)
        self.kind = checked_kind(kind)
        self._named_namespace = namespace  # where the caller names none, a key's own is used
        if (url or key) and (redis_url or database_url):
            raise LatentscanError("Give either url and key, or redis_url and database_url.")
        if key and not self.settings.url:
            raise LatentscanError("A key needs the url of `latentscan serve`, or LATENTSCAN_URL.")
        direct = not (url or key) and (self.settings.redis_url or self.settings.database_url)
        self.url = None if direct else self.settings.url
        self._backend = _http_backend(self.url, self.settings) if self.url else DirectBackend(self.settings)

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

    def enqueue_file(
        self,
        file: bytes | str | os.PathLike[str],
        id: str | int | None = None,
        *,
        priority: Priority = "normal",
        timeout: float | None = None,
        **fields: Unpack[FileFields],
    ) -> Receipt:
        """Queue a file for workers to read: its bytes, its path, or the `s3://` address of one object."""
        return self.enqueue_many([one_file(file, id, fields)], priority=priority, timeout=timeout)[0]

    def enqueue_many(
        self, documents: Iterable[Sendable], *, priority: Priority = "normal", timeout: float | None = None
    ) -> list[Receipt]:
        """Queue texts, `Document`s, dicts of their fields or `File`s, and return their receipts in order.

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
        for receipts, pause in self._steps(documents, priority, timeout):
            yield from receipts
            if pause:
                time.sleep(pause)

    def get(
        self,
        id: Receipt | str | int | None = None,
        *,
        text: str | None = None,
        namespace: str | None = None,
        kind: Kind | None = None,
    ) -> Result | None:
        """The stored result, or None if there is none yet.

        A receipt, or an id with `text`, answers for that exact text under that id, and `text` alone for that text
        under any id. An id alone answers for the last text processed: a newer one may still be queued.
        With `kind`, or a client that has one, a verdict on the other kind is no answer.
        """
        if isinstance(id, Receipt):
            if text is not None and content_hash(text) != id.content_hash:
                raise LatentscanError("This receipt is for another text.")
            return self.get_many([id])[0]
        namespace = self._named_namespace if namespace is None else checked_namespace(namespace)
        kind = checked_kind(kind or self.kind)
        text_hash = None if text is None else content_hash(text)
        if id is not None:
            result = self._backend.by_id(Envelope(id=id).id, namespace, text_hash)
        elif text_hash is not None:
            result = self._backend.by_content(text_hash, namespace, kind)
        else:
            raise LatentscanError("get needs a receipt, an id or a text.")
        return result if result and kind in (None, result.kind) else None

    def get_many(self, receipts: Sequence[Receipt]) -> list[Result | None]:
        """The result of each receipt, or None where it is pending. Does not wait."""
        results: list[Result | None] = []
        for start in range(0, len(receipts), WINDOW):
            results += self._backend.by_receipts(receipts[start : start + WINDOW])
        return results

    def file_results(self, receipt: Receipt) -> list[Result] | None:
        """The result of each document that workers found in a file, or None until all of them are stored."""
        if not receipt.is_file:
            raise LatentscanError("file_results takes the receipt of a file, which enqueue_file returns.")
        return self._backend.file_results(receipt)

    def text(self, document: Result | Receipt) -> str | None:
        """The text that was scanned, or None if it is pending, could not be read or was not kept.

        A file of several documents has no text of its own: ask for that of each of its `file_results`.
        """
        if isinstance(document, Receipt) and document.is_file:
            result = self.get(document)
            return None if result is None else self.text(result)
        text_hash = document.content_hash
        if isinstance(document, Result) and document.text_hash is not None:
            text_hash = document.text_hash
        return self._backend.text_of(document.namespace, document.id, text_hash) if text_hash else None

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
        waiting, committed = Waiting(self._backend, receipts, timeout), threading.Event()
        with self._on_commit(committed.set):
            while not waiting.done:
                committed.clear()
                results, more = waiting.look()
                yield from results
                if not more:
                    committed.wait(0 if self.url else waiting.seconds_to_listen())
                    time.sleep(waiting.seconds_to_rest())

    def close(self) -> None:
        self._backend.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _steps(self, documents: Iterable[Sendable], priority: Priority, timeout: float | None) -> Iterator[Step]:
        timeout = self.settings.enqueue_timeout_seconds if timeout is None else timeout
        sending = Sending(lambda chunk: self._backend.add(chunk, priority), priority, timeout)
        return sending.steps(numbered(with_defaults(documents, self._named_namespace, self.kind)))

    def _on_commit(self, callback: Callable[[], object]) -> AbstractContextManager[None]:
        """Over HTTP nothing calls back: the server holds each look until it has something to say."""
        return self._backend.database.on_commit(callback) if isinstance(self._backend, DirectBackend) else nullcontext()


def _http_backend(url: str, settings: Settings) -> Backend:
    from latentscan.client.http import HttpBackend

    if not settings.key:
        raise LatentscanError(
            "LATENTSCAN_URL needs LATENTSCAN_KEY. An operator makes one with `latentscan keys create`."
        )
    return HttpBackend(url, settings.key, settings)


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
