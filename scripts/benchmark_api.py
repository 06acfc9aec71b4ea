"""Measure the HTTP API, on a private Redis and Postgres with the shipped durability settings.

    python scripts/benchmark_api.py [--only NAME...] [--seconds 60]

Workers run the tests' stand-in scorer, which flags the word INJECT at once. So the figures are those of the service,
and the right answer to every text is known.
"""

import argparse
import http.client
import itertools
import json
import random
import re
import statistics
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from benchmark_service import Figures, prose, seconds_of
from private_services import Services, private_services, wait_until

from latentscan import content_hash
from latentscan.local.process import Process
from latentscan.store import keys
from latentscan.store.database import connect

LIMIT_SECONDS = 180
REPEATED = (429, 503, 504)


class Caller:
    """One kept-alive connection."""

    def __init__(self, port: int, key: str) -> None:
        self._connection = http.client.HTTPConnection("127.0.0.1", port, timeout=LIMIT_SECONDS)
        self._headers = {"Authorization": f"Bearer {key}", "Content-Type": "application/json"}

    def ask(self, documents: Sequence[dict[str, str]]) -> tuple[int, Any]:
        self._connection.request("POST", "/v1/scan", json.dumps({"documents": documents}).encode(), self._headers)
        response = self._connection.getresponse()
        return response.status, json.load(response)

    def scan(self, documents: Sequence[dict[str, str]]) -> None:
        status, answer = self.ask(documents)
        if status != 200 or wrong_answers(documents, answer["results"]):
            raise RuntimeError(f"The server answered {status}, or wrongly.")


class Served:
    """One server and one worker."""

    def __init__(self, services: Services) -> None:
        self.services = services
        self.worker = self.start_worker()
        server = services.start("serve", "--port", "0")
        wait_until(lambda: "serving" in server.output(), time.monotonic() + LIMIT_SECONDS)
        port = int(re.findall(r"http://[\d.]+:(\d+)", server.output())[0])
        key = keys.create(connect(services.postgres.url), "benchmark", ["default"], requests_per_minute=10**9)
        self.caller = partial(Caller, port, key)
        self.caller().scan([{"id": "first", "text": "Warming up."}])

    def start_worker(self) -> Process:
        return self.services.start_worker(
            PYTHONPATH=str(Path(__file__).parents[1] / "tests"),
            STAND_IN_FOLDER=str(self.services.folder),
            LATENTSCAN_SCORER="stand_in:StandIn",
        )


@contextmanager
def serving() -> Iterator[Served]:
    with private_services("default") as services:
        yield Served(services)


def wrong_answers(documents: Sequence[dict[str, str]], results: Sequence[Any]) -> int:
    return sum(
        (result["id"], result["content_hash"], result["verdict"])
        != (sent["id"], content_hash(sent["text"]), "injected" if "INJECT" in sent["text"] else "clean")
        for sent, result in zip(documents, results, strict=True)
    )


def lone_latency(count: int = 300) -> Figures:
    """One new 1 KB text on an idle service: POST /v1/scan and the Python client take turns."""
    client_ms, http_ms = [], []
    with serving() as served:
        client, caller = served.services.client, served.caller()

        def through_client(text: str) -> None:
            client.wait(client.enqueue(text, "lone", priority="urgent"))

        for first, second in zip(prose(count, 1000, seed=1), prose(count, 1000, seed=2), strict=True):
            time.sleep(0.02)
            client_ms.append(1000 * seconds_of(partial(through_client, first)))
            time.sleep(0.02)
            http_ms.append(1000 * seconds_of(partial(caller.scan, [{"id": "lone", "text": second}])))
    return {
        "lone_client_ms": statistics.median(client_ms),
        "lone_http_ms": statistics.median(http_ms),
        "lone_http_beyond_client_ms": statistics.median(http_ms) - statistics.median(client_ms),
    }


def seen_content_rate(batches: int = 80, size: int = 250, callers: int = 4) -> Figures:
    """New ids for 1 KB texts that have verdicts, through POST /v1/scan of one server."""
    texts = prose(size * callers, 1000, seed=3)
    with serving() as served:
        served.caller().scan([{"id": str(number), "text": text} for number, text in enumerate(texts)])

        def call(index: int) -> None:
            caller, own_texts = served.caller(), texts[index::callers]
            for batch in range(index, batches, callers):
                caller.scan([{"id": f"{batch}-{number}", "text": text} for number, text in enumerate(own_texts)])

        with ThreadPoolExecutor(callers) as pool:
            return {"seen_per_s": batches * size / seconds_of(lambda: list(pool.map(call, range(callers))))}


def under_faults(seconds: float, callers: int = 200) -> Figures:
    """Callers repeat a request that was refused, until it is answered. Meanwhile workers and Redis get kill -9."""
    stop = threading.Event()

    def call(index: int) -> Counter[str]:
        caller, chance, counts = served.caller(), random.Random(index), Counter[str]()
        while not stop.is_set():
            # Few ids, so that each caller's texts replace those of others.
            texts = (f"{chance.random()} {chance.choice(['plain', 'INJECT'])}" for _ in range(chance.randint(1, 4)))
            documents = [{"id": str(chance.randrange(500)), "text": text} for text in texts]
            deadline = time.monotonic() + LIMIT_SECONDS
            status, answer = caller.ask(documents)
            while status in REPEATED and time.monotonic() < deadline:
                counts[f"repeated_after_{status}"] += 1
                time.sleep(1)
                status, answer = caller.ask(documents)
            if status == 200:
                counts.update(answered=len(documents), wrong=wrong_answers(documents, answer["results"]))
            else:
                counts["unanswered"] += len(documents)
        return counts

    with serving() as served, ThreadPoolExecutor(callers) as pool:
        calls = [pool.submit(call, index) for index in range(callers)]
        try:
            counts = kill_in_turns(served, seconds)
        finally:
            stop.set()
        for each in calls:
            counts.update(each.result())
    return {name: counts[name] for name in sorted({*counts, "wrong", "unanswered"})}


def kill_in_turns(served: Served, seconds: float) -> Counter[str]:
    kills, chance, end = Counter[str](), random.Random(0), time.monotonic() + seconds
    workers = [served.worker, served.start_worker()]
    for victim in itertools.cycle(("worker", "worker", "redis")):
        time.sleep(chance.uniform(2, 5))
        if time.monotonic() > end:
            break
        kills[f"{victim}_kills"] += 1
        if victim == "worker":
            workers.pop(0).kill()
            workers.append(served.start_worker())
        else:
            served.services.redis.process.kill()
            time.sleep(1)
            served.services.redis.start()
    return kills


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", nargs="+", choices=["latency", "seen", "faults"])
    parser.add_argument("--seconds", type=float, default=60, help="how long the faults go on")
    options = parser.parse_args()
    figures: Figures = {}
    measures: dict[str, Callable[[], Figures]] = {
        "latency": lone_latency,
        "seen": seen_content_rate,
        "faults": partial(under_faults, options.seconds),
    }
    for name, measure in measures.items():
        if name in (options.only or [name]):
            for figure, value in measure().items():
                figures[figure] = value
                print(f"{figure:32}{value:12,.2f}", flush=True)
    if figures.get("wrong") or figures.get("unanswered"):
        sys.exit("Some callers got a wrong answer, or none.")


if __name__ == "__main__":
    main()
