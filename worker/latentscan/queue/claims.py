"""The workers' side of the queue. An entry stays in its stream, claimed, until its outcome is stored."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from latentscan.document import MAX_FILE_BYTES, MAX_TEXT_BYTES, Priority
from latentscan.queue import Queue
from latentscan.queue.entry import Entry, FileEntry
from latentscan.queue.keys import BELL_KEY, BYTES_KEY, FILE_BELL_KEY, FILE_STREAMS, STREAMS

GROUP = "workers"
_PRIORITY_OF = {stream: priority for streams in (STREAMS, FILE_STREAMS) for priority, stream in streams.items()}

AnyEntry = TypeVar("AnyEntry", Entry, FileEntry)


@dataclass(frozen=True, slots=True, eq=False)
class Claim(Generic[AnyEntry]):
    """A batch of new entries, or one entry that another worker left behind."""

    stream: str
    entries: list[AnyEntry]
    abandoned: bool = False

    @property
    def priority(self) -> Priority:
        return _PRIORITY_OF[self.stream]


class Claims:
    def __init__(self, queue: Queue, consumer: str) -> None:
        self._queue = queue
        self._consumer = consumer
        self._held: list[Claim[Any]] = []
        self._scripts = {name: queue.script(name) for name in ("take", "acknowledge", "release")}

    def take(self, priorities: Sequence[Priority]) -> AbstractContextManager[Claim[Entry] | None]:
        """The most urgent work. `renew` keeps it ours inside the block; what is left unacknowledged then lapses."""
        streams = [STREAMS[priority] for priority in priorities]
        return self._take(Entry, streams, self._queue.settings.batch_documents, MAX_TEXT_BYTES)

    def take_file(self, priorities: Sequence[Priority]) -> AbstractContextManager[Claim[FileEntry] | None]:
        """The most urgent file, on the same terms."""
        return self._take(FileEntry, [FILE_STREAMS[priority] for priority in priorities], 1, MAX_FILE_BYTES)

    @contextmanager
    def _take(
        self, entry_type: type[AnyEntry], streams: list[str], max_entries: int, max_field_bytes: int
    ) -> Iterator[Claim[AnyEntry] | None]:
        settings = self._queue.settings
        limits: list[int] = [
            round(1000 * settings.claim_seconds),
            max_entries,
            settings.batch_bytes,
            max_field_bytes + 1,
        ]
        with self._queue.reachable():
            reply = self._scripts["take"](streams, [GROUP, self._consumer, *limits])
        if not reply:
            yield None
            return
        stream, entries = reply[0].decode(), [entry_type.read(*entry) for entry in reply[1]]
        claim = Claim(stream, entries, abandoned=len(reply) > 2)
        del reply
        self._held.append(claim)
        try:
            yield claim
        finally:
            self._held.remove(claim)

    def wait(self, seconds: float, files: bool = False) -> bool:
        """Block until a producer rings, and say whether one did. Raw producers do not ring."""
        seconds = max(min(seconds, self._queue.settings.redis_timeout_seconds / 2), 0.01)  # 0 would wait for ever
        with self._queue.reachable():
            return self._queue.redis.blpop([FILE_BELL_KEY if files else BELL_KEY], seconds) is not None

    def any_queued(self, files: bool = False) -> bool:
        """Whether any entry is waiting or being worked on."""
        with self._queue.reachable(), self._queue.redis.pipeline(transaction=False) as pipeline:
            for stream in (FILE_STREAMS if files else STREAMS).values():
                pipeline.xlen(stream)
            return any(pipeline.execute())

    def renew(self) -> None:
        with self._queue.reachable():
            for claim in self._held.copy():
                ids = [entry.id for entry in claim.entries]
                self._queue.redis.xclaim(claim.stream, GROUP, self._consumer, 0, [*ids], justid=True)

    def acknowledge(self, claim: Claim[AnyEntry], entries: Sequence[AnyEntry]) -> None:
        ids_and_sizes: list[bytes] = [value for entry in entries for value in (entry.id, b"%d" % entry.queued_bytes)]
        with self._queue.reachable():
            self._scripts["acknowledge"]([claim.stream, BYTES_KEY], [GROUP, *ids_and_sizes])

    def release(self) -> None:
        """Give up every claim. Only for a consumer whose process has ended."""
        with self._queue.reachable():
            self._scripts["release"](list(_PRIORITY_OF), [GROUP, self._consumer])
