"""Two workers, a producer, and `kill -9` for each part of the service in turn."""

import math
import random
import threading
import time
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial

import psutil
from private_services import Services, wait_until

from latentscan import QueueUnavailable
from latentscan.queue import FILE_STREAMS, STREAMS
from latentscan.queue.claims import GROUP

WORKER_ENVIRONMENT = {"OMP_NUM_THREADS": "1", "LATENTSCAN_CLAIM_SECONDS": "3", "LATENTSCAN_BATCH_DOCUMENTS": "128"}


class Killer:
    def __init__(self, services: Services, chance: random.Random, deadline: float) -> None:
        self.kills: Counter[str] = Counter()
        self.with_work_in_hand = 0
        self._services, self._chance, self._deadline = services, chance, deadline
        self._workers = [services.start_worker(**WORKER_ENVIRONMENT) for _ in range(2)]
        self._faults: dict[str, Callable[[], None]] = {
            "worker": self._kill_worker,
            "Redis": services.redis.restart,
            "scoring process": self._kill_scoring_process,
            "Postgres": services.postgres.restart,
        }

    def run(self, kills: int, calls: Sequence[Callable[[], object]]) -> None:
        """Make the producer's calls, a share of them before each kill, and wait until the queue is empty."""
        allowance, queue = threading.Semaphore(0), self._services.queue
        with ThreadPoolExecutor(1) as threads:
            producer = threads.submit(self._produce, calls, allowance)
            try:
                for _ in range(kills):
                    self._await_workers()
                    allowance.release(math.ceil(len(calls) / kills))
                    self._strike()
                    print(f"{self.kills.total()} kills, backlog {queue.backlog().documents:,}", flush=True)
            finally:
                allowance.release(len(calls))
            producer.result()
        wait_until(lambda: queue.backlog().documents == 0, self._deadline, 0.2)
        print(f"kill -9: {dict(self.kills)}; {self.with_work_in_hand} with entries claimed")

    def _produce(self, calls: Sequence[Callable[[], object]], allowance: threading.Semaphore) -> None:
        for call in calls:
            allowance.acquire()
            wait_until(partial(self._is_accepted, call), self._deadline)  # as a careful producer would

    def _is_accepted(self, call: Callable[[], object]) -> bool:
        with suppress(QueueUnavailable), self._services.queue.reachable():
            call()
            return True
        return False

    def _await_workers(self) -> None:
        """So that no fault is wasted on a worker that is still loading."""
        wait_until(lambda: all(_is_ready(worker.output()) for worker in self._workers), self._deadline, 0.05)

    def _strike(self) -> None:
        with suppress(TimeoutError):
            wait_until(self._claimed, time.monotonic() + 5, 0.001)
        time.sleep(self._chance.uniform(0, 0.05))
        self.with_work_in_hand += self._claimed()
        name = list(self._faults)[self.kills.total() % len(self._faults)]
        self._faults[name]()
        self.kills[name] += 1

    def _claimed(self) -> bool:
        redis = self._services.queue.redis
        streams = [stream for stream in (*STREAMS.values(), *FILE_STREAMS.values()) if redis.exists(stream)]
        groups = [group for stream in streams for group in redis.xinfo_groups(stream)]
        return any(group["pending"] for group in groups if group["name"] == GROUP.encode())

    def _kill_worker(self) -> None:
        self._workers.pop(self._chance.randrange(2)).kill()
        self._workers.append(self._services.start_worker(**WORKER_ENVIRONMENT))

    def _kill_scoring_process(self) -> None:
        worker = self._chance.choice(self._workers)
        psutil.Process(worker.pid).children()[0].kill()
        wait_until(lambda: not _is_ready(worker.output()), self._deadline)


def _is_ready(log: str) -> bool:
    return log.rfind("worker ready") > log.rfind("scoring process died")
