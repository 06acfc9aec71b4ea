"""The queue, as producers and operators see it. `claims` is the workers' side.

Every Redis key:

    latentscan:documents          stream of normal priority; its ids are the one order of all entries
    latentscan:documents:urgent   streams whose entries take their ids from the one above
    latentscan:documents:bulk
    latentscan:bytes              hash: stream -> bytes that `Client` has queued there
    latentscan:deaths             hash: entry -> times a worker died while scoring it alone
    latentscan:causes             hash: entry -> how the last of those workers died
    latentscan:tasks              list: Celery's queue
    latentscan:_kombu.*           Celery's routing
    latentscan:workers            hash: heartbeats, kept by `latentscan.monitoring`
"""

import base64
import json
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib import resources
from typing import Any

import redis
from redis.commands.core import Script

from latentscan.document import Priority
from latentscan.errors import LatentscanError, QueueUnavailable
from latentscan.queue.entry import Fields, milliseconds_of, sequence_of
from latentscan.settings import Settings

KEY_PREFIX = "latentscan:"
STREAMS: dict[Priority, str] = {  # most urgent first
    "urgent": f"{KEY_PREFIX}documents:urgent",
    "normal": f"{KEY_PREFIX}documents",
    "bulk": f"{KEY_PREFIX}documents:bulk",
}
BYTES_KEY = f"{KEY_PREFIX}bytes"
TASK_QUEUE = "tasks"
DRAIN_TASK = "latentscan.drain"

# How much of Redis's maxmemory each priority may fill. The rest is for more urgent entries and for the workers.
MEMORY_SHARE: dict[Priority, float] = {"urgent": 0.8, "normal": 0.7, "bulk": 0.6}


@dataclass(frozen=True)
class Backlog:
    """Entries that are waiting or being scored."""

    by_priority: dict[Priority, int]
    bytes: int  # leaves out entries added by a raw XADD
    oldest_seconds: float | None

    @property
    def documents(self) -> int:
        return sum(self.by_priority.values())


class Queue:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        try:
            self.redis = redis.Redis.from_url(
                settings.required("redis_url"),
                socket_timeout=settings.redis_timeout_seconds,
                socket_connect_timeout=settings.redis_timeout_seconds,
            )
            self.redis.connection_pool.make_connection()  # opens no socket, but checks the URL's options
        except (TypeError, ValueError, redis.RedisError):
            raise LatentscanError("LATENTSCAN_REDIS_URL has an option that redis-py does not accept.") from None
        self._add = self.script("add")

    def script(self, name: str) -> Script:
        return self.redis.register_script((resources.files(__name__) / f"{name}.lua").read_text())

    @contextmanager
    def reachable(self) -> Iterator[None]:
        """Turn redis-py's errors into `QueueUnavailable`."""
        try:
            yield
        except redis.RedisError as error:
            cause = "it is older than Redis 7" if "near '#'" in str(error) else str(error).rstrip(".")
            options = self.redis.get_connection_kwargs()
            if password := options.get("password"):  # a server that does not know a command repeats its arguments
                cause = cause.replace(password, "***")
            address = options.get("path") or f"{options.get('host', 'localhost')}:{options.get('port', 6379)}"
            raise QueueUnavailable(f"Cannot use Redis at {address} (LATENTSCAN_REDIS_URL): {cause}.") from None

    def add(self, entries: Sequence[Fields], priority: Priority) -> list[int]:
        """Add entries until the queue is full, wake a worker, and return the sequence of each one added."""
        arguments: list[Any] = [
            self.settings.max_queued_documents,
            self.settings.max_queued_bytes,
            MEMORY_SHARE[priority],
            _wake_up_message(),
        ]
        for fields in entries:
            arguments.append(len(fields))
            arguments += fields
        keys = [STREAMS[priority], STREAMS["normal"], BYTES_KEY, KEY_PREFIX + TASK_QUEUE]
        with self.reachable():
            return [sequence_of(entry_id) for entry_id in self._add(keys, arguments)]

    def next_sequence(self) -> int:
        """A sequence after that of every entry queued so far, and before that of every later one."""
        with self.reachable():
            return sequence_of(self.script("next_id")([STREAMS["normal"]]))

    def backlog(self) -> Backlog:
        with self.reachable():
            now_seconds, sizes, *streams = self.script("backlog")([BYTES_KEY, *STREAMS.values()])
        oldest = min((milliseconds_of(first_id) / 1000 for length, first_id in streams if length), default=None)
        return Backlog(
            by_priority={priority: length for priority, (length, _) in zip(STREAMS, streams, strict=True)},
            bytes=sum(map(int, sizes)),
            oldest_seconds=None if oldest is None else max(0.0, float(now_seconds) - oldest),
        )

    def unsafe_settings(self) -> list[str]:
        """The ways in which this Redis can lose accepted documents. Read from INFO, as hosted servers hide CONFIG."""
        with self.reachable():
            with suppress(redis.ResponseError):
                return _risks(self.redis.info())
            return ["Redis refuses INFO, so its persistence and eviction settings are unknown."]


def _risks(info: dict[str, Any]) -> list[str]:
    risks = []
    if not info.get("aof_enabled"):
        risks.append("Redis runs without AOF persistence, so a crash loses queued documents. Set `appendonly yes`.")
    if (policy := info.get("maxmemory_policy", "noeviction")) != "noeviction":
        risks.append(
            f"Redis evicts keys when full ({policy}), which can lose documents. Set `maxmemory-policy noeviction`."
        )
    return risks


def _wake_up_message() -> str:
    """A call of the drain task in Celery's message protocol, so that it can go in one script with the entries."""
    task_id = str(uuid.uuid4())
    return json.dumps(
        {
            "body": base64.b64encode(b"[[], {}, {}]").decode(),
            "content-encoding": "utf-8",
            "content-type": "application/json",
            "headers": {"lang": "py", "task": DRAIN_TASK, "id": task_id},
            "properties": {
                "body_encoding": "base64",
                "delivery_info": {"exchange": "", "routing_key": TASK_QUEUE},
                "delivery_tag": task_id,
            },
        }
    )
