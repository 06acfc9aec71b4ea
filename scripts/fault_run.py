"""Push documents through two workers while killing workers, Redis and Postgres, then audit what was stored.

    python scripts/fault_run.py [--documents 100000] [--kills 60] [--minutes 20] [--seed 0]

The model is a tiny random backbone that goes through the real scoring path. Exits 1 if the audit finds a fault.
"""

import argparse
import os
import random
import statistics
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from itertools import cycle
from pathlib import Path

import psutil
import torch
from private_services import Services, private_services, wait_until

from latentscan import Document, QueueUnavailable, content_hash
from latentscan.queue import STREAMS
from latentscan.queue.claims import GROUP
from latentscan_models.scoring.detector import Detector

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from tiny import tiny_bundle

WORKER_ENVIRONMENT = {"OMP_NUM_THREADS": "1", "LATENTSCAN_CLAIM_SECONDS": "3", "LATENTSCAN_BATCH_DOCUMENTS": "128"}
ROUTES = ("urgent", "normal", "bulk", "raw XADD")
SENDS_PER_CALL = 100
RESENT_SHARE = 0.05  # of the ids get a second text, by whatever route
ROUNDING = 0.005  # a score depends on its batch-mates by no more than this


@dataclass(frozen=True)
class Send:
    id: str
    text: str


def plan(documents: int, chance: random.Random) -> list[Send]:
    sends = []
    for number in range(documents):
        sends.append(Send(f"doc-{number}", f"note {chance.getrandbits(40):x}"))
        if chance.random() < RESENT_SHARE:
            sends.append(Send(f"doc-{max(0, number - chance.randrange(300))}", f"edit {chance.getrandbits(40):x}"))
    return sends


def produce(services: Services, sends: list[Send], allowance: threading.Semaphore, deadline: float) -> None:
    """Send each call's documents until Redis has accepted them, as a careful producer would."""

    def accepted(part: list[Send], route: str) -> bool:
        with suppress(QueueUnavailable), services.queue.reachable():
            if route == "raw XADD":
                pipeline = services.queue.redis.pipeline(transaction=False)
                for send in part:
                    pipeline.xadd(STREAMS["normal"], {"id": send.id, "text": send.text})
                pipeline.execute()
            else:
                services.client.enqueue_many((Document(send.text, send.id) for send in part), priority=route)
            return True
        return False

    for start, route in zip(range(0, len(sends), SENDS_PER_CALL), cycle(ROUTES)):
        allowance.acquire()
        wait_until(lambda: accepted(sends[start : start + SENDS_PER_CALL], route), deadline)  # noqa: B023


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

    def await_workers(self) -> None:
        """So that no fault is wasted on a worker that is still loading."""
        wait_until(lambda: all(_is_ready(worker.output()) for worker in self._workers), self._deadline, 0.05)

    def strike(self) -> None:
        with suppress(TimeoutError):
            wait_until(self._claimed, time.monotonic() + 5, 0.001)
        time.sleep(self._chance.uniform(0, 0.05))
        self.with_work_in_hand += self._claimed()
        name = list(self._faults)[self.kills.total() % len(self._faults)]
        self._faults[name]()
        self.kills[name] += 1

    def _claimed(self) -> bool:
        redis = self._services.queue.redis
        groups = [group for stream in STREAMS.values() if redis.exists(stream) for group in redis.xinfo_groups(stream)]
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


def audit(services: Services, sends: list[Send], scores: dict[str, float], threshold: float) -> dict[str, int]:
    """Count each kind of fault, against the scores of one undisturbed process."""
    rows = services.query("SELECT id, content_hash, verdict, score, latest FROM latentscan.text_verdicts")
    sent = {(send.id, content_hash(send.text)) for send in sends}
    last = {send.id: content_hash(send.text) for send in sends}
    stored = Counter((id, hash) for id, hash, *_ in rows)
    judged = [(verdict, score, scores[hash]) for _, hash, verdict, score, _ in rows if verdict != "error"]
    current = {id: hash for id, hash, *_, latest in rows if latest}
    ((verdicts, feed),) = services.query(
        "SELECT (SELECT count(*) FROM latentscan.verdicts), (SELECT count(*) FROM latentscan.changes)"
    )
    largest_difference = max(abs(score - true) for _, score, true in judged)
    print(f"scores: spread {statistics.stdev(scores.values()):.2g}, largest difference {largest_difference:.2g}")
    return {
        "lost": len(sent - stored.keys()),
        "doubled": stored.total() - len(stored) + max(verdicts - len(scores), 0) + max(feed - len(last), 0),
        "never sent": len(stored.keys() - sent),
        "errors": len(rows) - len(judged),
        "wrong score": sum(abs(score - true) > ROUNDING for _, score, true in judged),
        "wrongly clean": sum(verdict == "clean" and score >= threshold for verdict, score, _ in judged),
        "wrongly injected": sum(verdict == "injected" and score < threshold for verdict, score, _ in judged),
        "older text current": sum(current.get(id) != hash for id, hash in last.items()),
    }


def run(documents: int, kills: int, minutes: float, seed: int, folder: Path) -> bool:
    started, chance = time.monotonic(), random.Random(seed)
    deadline = started + 60 * minutes
    sends = plan(documents, chance)
    texts = sorted({send.text for send in sends})
    torch.set_num_threads(1)
    assessments = Detector.load(tiny_bundle(folder / "reference")).score(texts)
    scores = {content_hash(text): assessment.score for text, assessment in zip(texts, assessments, strict=True)}
    threshold = statistics.median(scores.values())  # half of each verdict, so that a mix-up would show

    with private_services(tiny_bundle(folder / "bundle", threshold=threshold)) as services:
        killer, allowance = Killer(services, chance, deadline), threading.Semaphore(0)
        calls_per_kill = -(-len(sends) // (SENDS_PER_CALL * kills))
        with ThreadPoolExecutor(1) as threads:
            producer = threads.submit(produce, services, sends, allowance, deadline)
            try:
                for _ in range(kills):
                    killer.await_workers()
                    allowance.release(calls_per_kill)
                    killer.strike()
                    print(f"{killer.kills.total()} kills, backlog {services.queue.backlog().documents:,}", flush=True)
            finally:
                allowance.release(len(sends))
            producer.result()
        wait_until(lambda: services.queue.backlog().documents == 0, deadline, 0.2)
        faults = audit(services, sends, scores, threshold)

    print(
        f"{documents:,} documents ({len(sends):,} texts) in {time.monotonic() - started:.0f} s, {os.cpu_count()} cores"
    )
    print(f"kill -9: {dict(killer.kills)}; {killer.with_work_in_hand} with entries claimed")
    print(f"faults: {faults}")
    return not any(faults.values())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--documents", type=int, default=100_000)
    parser.add_argument("--kills", type=int, default=60)
    parser.add_argument("--minutes", type=float, default=20, help="the run fails if it takes longer")
    parser.add_argument("--seed", type=int, default=0)
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(0 if run(**vars(parser.parse_args()), folder=Path(folder)) else 1)


if __name__ == "__main__":
    main()
