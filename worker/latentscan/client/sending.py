"""One call's documents on their way into the queue."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple, get_args

from latentscan.document import Document, File, Priority, Receipt, Unreadable
from latentscan.errors import InvalidDocument, QueueFull

# A chunk is one round trip and one fsync, and holds up Redis's other clients for a few milliseconds.
CHUNK_DOCUMENTS = 500
CHUNK_CHARACTERS = 2**20
CHUNK_SECONDS = 0.05  # a slow source's documents do not wait for a chunk to fill
PAUSE_WHEN_FULL_SECONDS = 0.2

Chunk = Sequence[Document | Unreadable | File]


class Resent(Document):
    """A failed document. It keeps its first place in the order, so it overtakes no later text and no `forget`."""

    sequence: int


class Step(NamedTuple):
    receipts: list[Receipt]
    pause_seconds: float


class Sending:
    """`add` queues as much of a chunk as there is room for. `timeout` is how long the queue may stay full."""

    def __init__(self, add: Callable[[Chunk], list[Receipt]], priority: Priority, timeout: float) -> None:
        if priority not in get_args(Priority):
            raise InvalidDocument(f"The priority must be one of {', '.join(get_args(Priority))}.")
        self._add = add
        self._priority = priority
        self._timeout = timeout

    def steps(self, documents: Iterable[Document | Unreadable | File]) -> Iterator[Step]:
        """Queue the documents, one round trip a step."""
        for chunk in _chunks(documents):
            yield from self._send(chunk)

    def _send(self, unsent: Chunk) -> Iterator[Step]:
        deadline, count = time.monotonic() + self._timeout, CHUNK_DOCUMENTS
        while unsent:
            if receipts := self._add(unsent[:count]):
                unsent = unsent[len(receipts) :]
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


def _chunks(documents: Iterable[Document | Unreadable | File]) -> Iterator[Chunk]:
    """In order, each file alone. A chunk may be empty."""
    chunk: list[Document | Unreadable] = []
    characters, due = 0, time.monotonic() + CHUNK_SECONDS
    try:
        for document in documents:
            if isinstance(document, File):
                yield chunk
                yield [document]
            else:
                chunk.append(document)
                characters += _characters(document)
                if characters < CHUNK_CHARACTERS and len(chunk) < CHUNK_DOCUMENTS and time.monotonic() < due:
                    continue
                yield chunk
            chunk, characters, due = [], 0, time.monotonic() + CHUNK_SECONDS
    except InvalidDocument:
        yield chunk  # so that the number of receipts is the index of the invalid one
        raise
    yield chunk


def _characters(document: Document | Unreadable) -> int:
    if isinstance(document, Unreadable):
        return len(document.error) + len(str(document.metadata))
    extras = (document.metadata, document.locations, document.unread)
    return len(document.text) + (len(str(extras)) if any(extras) else 0)
