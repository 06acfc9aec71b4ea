"""One call's documents on their way into the queue."""

import time
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from latentscan.document import Document, File, Kind, Priority, Receipt, Unreadable
from latentscan.document.given import Sendable, with_defaults
from latentscan.errors import InvalidDocument, QueueFull
from latentscan.queue import STREAMS, Queue
from latentscan.queue.entry import Fields, fields_of

# A chunk is one round trip and one fsync, and holds up Redis's other clients for a few milliseconds.
CHUNK_DOCUMENTS = 500
CHUNK_BYTES = 2**20
CHUNK_SECONDS = 0.05  # a slow source's documents do not wait for a chunk to fill
PAUSE_WHEN_FULL_SECONDS = 0.2


class Resent(Document):
    """A failed document. It keeps its first place in the order, so it overtakes no later text and no `forget`."""

    sequence: int


class Step(NamedTuple):
    receipts: list[Receipt]
    pause_seconds: float


class Sending:
    def __init__(
        self, queue: Queue, namespace: str, priority: Priority, timeout: float | None, kind: Kind | None = None
    ) -> None:
        if priority not in STREAMS:
            raise InvalidDocument(f"The priority must be one of {', '.join(STREAMS)}.")
        self._queue = queue
        self._namespace = namespace
        self._kind = kind
        self._priority = priority
        self._timeout = queue.settings.enqueue_timeout_seconds if timeout is None else timeout
        self._unsent: list[tuple[Fields, tuple[str, str, str]]] = []

    def steps(self, documents: Iterable[Sendable]) -> Iterator[Step]:
        """Queue the documents, one round trip a step."""
        try:
            for _ in self._chunks(documents):
                yield from self._send()
        except InvalidDocument:
            yield from self._send()  # so that the number of receipts is the index of the invalid one
            raise

    def _add(self, document: Document | Unreadable | File) -> int:
        """Put a document in the next chunk and return its size."""
        fields = fields_of(document, document.namespace, document.sequence if isinstance(document, Resent) else None)
        self._unsent.append((fields, (document.namespace, document.id, document.content_hash)))
        return sum(map(len, fields))

    def _chunks(self, documents: Iterable[Sendable]) -> Iterator[None]:
        size, due = 0, time.monotonic() + CHUNK_SECONDS
        for document in with_defaults(documents, self._namespace, self._kind):
            size += self._add(document)
            if size >= CHUNK_BYTES or len(self._unsent) >= CHUNK_DOCUMENTS or time.monotonic() > due:
                yield
                size, due = 0, time.monotonic() + CHUNK_SECONDS
        yield

    def _send(self) -> Iterator[Step]:
        deadline, count = time.monotonic() + self._timeout, CHUNK_DOCUMENTS
        while self._unsent:
            sequences = self._queue.add([fields for fields, _ in self._unsent[:count]], self._priority)
            receipts = [Receipt(*name, sequence) for (_, name), sequence in zip(self._unsent, sequences, strict=False)]
            del self._unsent[: len(sequences)]
            if sequences:
                deadline, count = time.monotonic() + self._timeout, CHUNK_DOCUMENTS
                yield Step(receipts, 0)
            elif (seconds_left := deadline - time.monotonic()) > 0:
                count = 1  # ask for room without sending the whole chunk again
                yield Step([], min(seconds_left, PAUSE_WHEN_FULL_SECONDS))
            else:
                raise QueueFull(
                    f"The {self._priority} queue is full, and no room was made in {self._timeout:g} s. Check the "
                    "workers with `latentscan status`, or raise LATENTSCAN_MAX_QUEUED_DOCUMENTS, "
                    "LATENTSCAN_MAX_QUEUED_BYTES or Redis's maxmemory."
                )
