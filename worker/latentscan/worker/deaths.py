"""When a piece of work is to blame for the deaths of workers. One count serves live, rescan, shadow and file work.

Work is a suspect once a worker has left it behind. A process signs the suspect's sheet before each step on it and
crosses its name out afterwards, so a name that stays is that of a process that ended during such a step.

    latentscan:suspect:SUBJECT   the sheet: a set of names of processes
    latentscan:process:NAME      that it lives, or how it ended. Absent if nobody saw it end: its whole worker was lost
"""

import os
import secrets
import socket
from dataclasses import dataclass
from typing import Any

from latentscan.queue import KEY_PREFIX, Queue

MAX_CRASHES = 2  # one could be an operator's kill -9 or a neighbour's memory
MAX_LOSSES = 8
KEPT_MS = 7 * 24 * 3600 * 1000
ALIVE, STOPPED = "alive", "stopped"

# Scripts, so that they also work on a full Redis, which only workers can empty.
_SIGN = "#!lua flags=allow-oom\nredis.call('SADD', KEYS[1], ARGV[1]) redis.call('PEXPIRE', KEYS[1], ARGV[2])"
_SET = "#!lua flags=allow-oom\nredis.call('SET', KEYS[1], ARGV[1], 'PX', ARGV[2])"


@dataclass(frozen=True)
class Evidence:
    crashes: tuple[str, ...] = ()  # how each process ended, as its supervisor saw it
    losses: int = 0  # of whole workers

    def conviction(self, doing: str) -> str | None:
        if len(self.crashes) >= MAX_CRASHES:
            return f"The worker died {len(self.crashes)} times while {doing}: {self.crashes[-1]}."
        if self.losses >= MAX_LOSSES:
            return f"A whole worker was lost {self.losses} times while {doing}, as when a container runs out of memory."
        return None

    def uptime_needed(self, claim_seconds: float) -> float:
        """Machines are also lost by chance. So each further try is left to a worker that has stayed up twice as long
        without this work: where workers keep being lost anyway none does, and the count stands still."""
        return claim_seconds * 2.0 ** (self.losses - 4) if self.losses > 1 else 0


class Deaths:
    def __init__(self, queue: Queue, process_name: str) -> None:
        self._queue, self._name = queue, process_name

    def note_alive(self) -> None:
        """This lapses with the process's claims, so renew it just before them."""
        self._note(ALIVE, round(1000 * self._queue.settings.claim_seconds))

    def note_end(self, cause_of_death: str | None) -> None:
        self._note(cause_of_death or STOPPED, KEPT_MS)

    def evidence(self, subject: str) -> Evidence:
        with self._queue.reachable():
            names: Any = self._queue.redis.smembers(_sheet(subject))
            fates: Any = self._queue.redis.mget([_process(name.decode()) for name in names]) if names else []
        seen = [fate.decode() for fate in fates if fate is not None]
        return Evidence(tuple(sorted(fate for fate in seen if fate not in (ALIVE, STOPPED))), len(fates) - len(seen))

    def sign(self, subject: str) -> None:
        with self._queue.reachable():
            self._queue.redis.eval(_SIGN, 1, _sheet(subject), self._name, KEPT_MS)

    def cross_out(self, subject: str) -> None:
        with self._queue.reachable():
            self._queue.redis.srem(_sheet(subject), self._name)

    def close_case(self, subject: str) -> None:
        """Its outcome is stored. If it is sent again, the count starts afresh."""
        with self._queue.reachable():
            self._queue.redis.delete(_sheet(subject))

    def _note(self, fate: str, kept_ms: int) -> None:
        with self._queue.reachable():
            self._queue.redis.eval(_SET, 1, _process(self._name), fate, kept_ms)


def new_process_name() -> str:
    """Also the name under which the process claims entries."""
    return f"{socket.gethostname()}-{os.getpid()}-{secrets.token_hex(4)}"


def _sheet(subject: str) -> str:
    return f"{KEY_PREFIX}suspect:{subject}"


def _process(name: str) -> str:
    return f"{KEY_PREFIX}process:{name}"
