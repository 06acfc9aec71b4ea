"""The queue, as producers and operators see it. `claims` is the workers' side, and `keys` maps what Redis holds."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib import resources
from typing import Any

import redis

from latentscan.document import Priority
from latentscan.errors import LatentscanError, QueueUnavailable
from latentscan.queue.broker import DRAIN_TASK
from latentscan.queue.connection import Address, SentinelPool, connect
from latentscan.queue.durability import UnsafeQueue, has_online_replica, is_replicated, risks_of
from latentscan.queue.entry import Fields, milliseconds_of, sequence_of
from latentscan.queue.keys import BELL_KEY, BYTES_KEY, FILE_BELL_KEY, FILE_STREAMS, KEY_PREFIX, STREAMS, TASK_QUEUE
from latentscan.settings import Settings

__all__ = ["DRAIN_TASK", "FILE_STREAMS", "KEY_PREFIX", "STREAMS", "TASK_QUEUE", "Backlog", "Queue", "UnsafeQueue"]

# How much of Redis's maxmemory each priority may fill. The rest is for more urgent entries and for the workers.
MEMORY_SHARE: dict[Priority, float] = {"urgent": 0.8, "normal": 0.7, "bulk": 0.6}
FILE_MEMORY_MARGIN = 0.1  # files stop this much sooner, or their texts would find no room


@dataclass(frozen=True)
class Backlog:
    """Entries that are waiting or being worked on."""

    by_priority: dict[Priority, int]
    bytes: int  # leaves out entries added by a raw XADD
    oldest_seconds: float | None
    files: int = 0  # how many of the entries are files that workers have yet to read

    @property
    def documents(self) -> int:
        return sum(self.by_priority.values())


class Queue:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        try:
            self._address = Address.of(settings)
            self.redis = connect(self._address)
        except (TypeError, ValueError, redis.RedisError):
            raise LatentscanError("LATENTSCAN_REDIS_URL has an option that redis-py does not accept.") from None
        self._add = self.script("add")
        self._checked = False
        self._replicated = False

    def script(self, name: str) -> Callable[..., Any]:
        """The source goes with each call: after a failover, EVALSHA and its SCRIPT LOAD could reach two servers."""
        source = (resources.files(__name__) / f"{name}.lua").read_text()

        def call(keys: Sequence[str], arguments: Sequence[Any] = (), client: redis.Redis = self.redis) -> Any:
            return client.eval(source, len(keys), *keys, *arguments)

        return call

    @contextmanager
    def reachable(self) -> Iterator[None]:
        """Turn redis-py's errors into `QueueUnavailable`."""
        try:
            yield
        except redis.RedisError as error:
            cause = "it is older than Redis 7" if "near '#'" in str(error) else str(error).rstrip(".")
            cause = self._address.without_passwords(cause)
            raise QueueUnavailable(f"Cannot use Redis at {self._address} (LATENTSCAN_REDIS_URL): {cause}.") from None

    def add(self, entries: Sequence[Fields], priority: Priority, *, files: bool = False) -> list[int]:
        """Add entries until the queue is full, wake a worker, and return the sequence of each one added."""
        if not self._checked:
            self.require_durable()
        stream, bell, share = STREAMS[priority], BELL_KEY, MEMORY_SHARE[priority]
        if files:
            stream, bell, share = FILE_STREAMS[priority], FILE_BELL_KEY, share - FILE_MEMORY_MARGIN
        arguments: list[Any] = [self.settings.max_queued_documents, self.settings.max_queued_bytes, share]
        for fields in entries:
            arguments.append(len(fields))
            arguments += fields
        keys = [stream, STREAMS["normal"], BYTES_KEY, bell]
        with self.reachable():
            ids = (self._add_and_replicate if self._replicated else self._add)(keys, arguments)
        return [sequence_of(entry_id) for entry_id in ids]

    def next_sequence(self) -> int:
        """A sequence after that of every entry queued so far, and before that of every later one."""
        with self.reachable():
            return sequence_of(self.script("next_id")([STREAMS["normal"]]))

    def backlog(self) -> Backlog:
        with self.reachable():
            keys = [BYTES_KEY, *STREAMS.values(), *FILE_STREAMS.values()]
            now_seconds, sizes, *streams = self.script("backlog")(keys)
        lengths = {key: length for key, (length, _) in zip(keys[1:], streams, strict=True)}
        oldest = min((milliseconds_of(first_id) / 1000 for length, first_id in streams if length), default=None)
        return Backlog(
            by_priority={each: lengths[STREAMS[each]] + lengths[FILE_STREAMS[each]] for each in STREAMS},
            bytes=sum(map(int, sizes)),
            oldest_seconds=None if oldest is None else max(0.0, float(now_seconds) - oldest),
            files=sum(lengths[stream] for stream in FILE_STREAMS.values()),
        )

    def unsafe_settings(self) -> list[str]:
        """The ways in which this Redis can lose accepted documents."""
        if (info := self._info()) is None:
            return ["Redis refuses INFO, so its persistence and eviction settings are unknown."]
        return risks_of(info)

    def require_durable(self) -> None:
        """Refuse a Redis that is known to be able to lose documents, unless the operator has accepted that."""
        if not self.settings.accept_redis_data_loss and (info := self._info()) is not None:
            if risks := risks_of(info):
                raise UnsafeQueue(f"{' '.join(risks)} To accept the risk, set LATENTSCAN_ACCEPT_REDIS_DATA_LOSS=true.")
            self._replicated = is_replicated(info) or bool(self._address.sentinels)
        self._checked = True

    def _info(self) -> dict[str, Any] | None:
        with self.reachable(), suppress(redis.ResponseError):
            return self.redis.info()
        return None

    def _add_and_replicate(self, keys: list[str], arguments: list[Any]) -> Any:
        """A failover drops what only the old master had, so entries count as accepted once a replica has them."""
        # WAIT speaks only for the writes of its own connection.
        with redis.Redis(connection_pool=self.redis.connection_pool, single_connection_client=True) as session:
            reply = self._add(keys, arguments, session)
            with suppress(redis.ResponseError):  # a hosted server may refuse both commands
                if has_online_replica(session.info("replication")):
                    if session.wait(1, round(500 * self.settings.redis_timeout_seconds)):
                        return reply
                    raise redis.TimeoutError("no replica confirmed the documents")
            pool = self.redis.connection_pool
            if isinstance(pool, SentinelPool) and session.connection and pool.is_replaced(session.connection):
                session.connection.disconnect()
                raise redis.ConnectionError("a failover is under way")
            return reply
