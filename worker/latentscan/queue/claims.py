"""The workers' side of the queue. An entry stays in its stream, claimed, until its outcome is stored."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from latentscan.document import MAX_TEXT_BYTES, Priority
from latentscan.queue import BYTES_KEY, KEY_PREFIX, STREAMS, Queue
from latentscan.queue.entry import Entry

GROUP = "workers"
DEATHS_KEY = f"{KEY_PREFIX}deaths"
CAUSES_KEY = f"{KEY_PREFIX}causes"
_PRIORITY_OF = {stream.encode(): priority for priority, stream in STREAMS.items()}


@dataclass(frozen=True, slots=True, eq=False)
class Claim:
    """A batch of new entries, or one entry that another worker left behind."""

    priority: Priority
    entries: list[Entry]
    abandoned: bool = False
    deaths: int = 0  # of workers that were scoring the abandoned entry alone
    cause_of_death: str = ""

    @property
    def stream(self) -> str:
        return STREAMS[self.priority]


class Claims:
    def __init__(self, queue: Queue, consumer: str) -> None:
        self._queue = queue
        self._consumer = consumer
        self._held: list[Claim] = []
        self._scripts = {name: queue.script(name) for name in ("take", "acknowledge", "release", "set_deaths")}

    @contextmanager
    def take(self, priorities: Sequence[Priority]) -> Iterator[Claim | None]:
        """The most urgent work. `renew` keeps it ours inside the block; what is left unacknowledged then lapses."""
        settings = self._queue.settings
        keys = [DEATHS_KEY, CAUSES_KEY, *(STREAMS[priority] for priority in priorities)]
        limits = [round(1000 * settings.claim_seconds), settings.batch_documents, settings.batch_bytes]
        with self._queue.reachable():
            reply = self._scripts["take"](keys, [GROUP, self._consumer, *limits, MAX_TEXT_BYTES + 1])
        if not reply:
            yield None
            return
        priority, entries = _PRIORITY_OF[reply[0]], [Entry.read(*entry) for entry in reply[1]]
        claim = Claim(priority, entries, True, reply[2], reply[3].decode()) if reply[2:] else Claim(priority, entries)
        del reply
        self._held.append(claim)
        try:
            yield claim
        finally:
            self._held.remove(claim)

    def renew(self) -> None:
        with self._queue.reachable():
            for claim in self._held.copy():
                ids = [entry.id for entry in claim.entries]
                self._queue.redis.xclaim(claim.stream, GROUP, self._consumer, 0, [*ids], justid=True)

    def acknowledge(self, claim: Claim, entries: Sequence[Entry]) -> None:
        ids_and_sizes = [value for entry in entries for value in (entry.id, b"%d" % entry.queued_bytes)]
        with self._queue.reachable():
            self._scripts["acknowledge"]([claim.stream, BYTES_KEY, DEATHS_KEY, CAUSES_KEY], [GROUP, *ids_and_sizes])

    def set_deaths(self, claim: Claim, deaths: int) -> None:
        (entry,) = claim.entries
        with self._queue.reachable():
            self._scripts["set_deaths"]([DEATHS_KEY], [f"{claim.stream}/{entry.id.decode()}", deaths])

    def release(self, cause_of_death: str = "") -> None:
        """Give up every claim. Only for a consumer whose process has ended."""
        with self._queue.reachable():
            keys = [DEATHS_KEY, CAUSES_KEY, *STREAMS.values()]
            self._scripts["release"](keys, [GROUP, self._consumer, cause_of_death])
