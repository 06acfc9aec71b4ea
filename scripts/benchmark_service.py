"""Measure the service around the model, on a private Redis and Postgres with the shipped durability settings.

    python scripts/benchmark_service.py [FILE] [--bundle default] [--only NAME...]

FILE holds the documents for the comparison with in-process scanning; without it they are generated.
"""

import argparse
import random
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import psutil
from private_services import Services, private_services, wait_until

from latentscan import Document, Scanner
from latentscan.local.process import LATENTSCAN, Process
from latentscan.readers import read

Figures = dict[str, float]

WORDS = (  # noqa: SIM905
    "the of and to in a is that for on with as by at from quarterly report shows revenue growth across regional "
    "offices while costs remained stable customers asked about delivery times and our team reviewed every contract "
    "before renewal engineers updated network equipment during scheduled maintenance last week"
).split()
LIMIT_SECONDS = 3600
EXAMPLES = Path(__file__).parents[1] / "examples"


def prose(count: int, characters: int, seed: int) -> list[str]:
    """Distinct texts of one length."""
    chance = random.Random(seed)
    return [" ".join(chance.choices(WORDS, k=characters // 3))[:characters] for _ in range(count)]


def seconds_of(action: Callable[[], object]) -> float:
    started = time.perf_counter()
    action()
    return time.perf_counter() - started


@contextmanager
def running(bundle: str | Path) -> Iterator[tuple[Services, Process]]:
    """Fresh services with one warm worker."""
    with private_services(bundle) as services:
        worker = services.start_worker()
        services.client.wait(services.client.enqueue_many(prose(16, 1000, seed=-1)), LIMIT_SECONDS)
        yield services, worker


def drained(services: Services) -> None:
    """An entry leaves the queue only after its verdict is stored."""
    wait_until(lambda: services.queue.backlog().documents == 0, time.monotonic() + LIMIT_SECONDS, 0.02)


def command_seconds(*command: str | Path, status: int = 0) -> float:
    def run() -> None:
        finished = subprocess.run(command, check=False, capture_output=True, text=True)
        if finished.returncode != status or "Traceback" in finished.stderr:  # a crash exits with 1, as a flag does
            raise RuntimeError(f"{command} exited with {finished.returncode}: {finished.stderr}")

    return statistics.median(seconds_of(run) for _ in range(7))


def start_up() -> Figures:
    return {
        "import_s": command_seconds(sys.executable, "-c", "import latentscan"),
        "help_s": command_seconds(*LATENTSCAN, "--help"),
        "import_torch_s": command_seconds(sys.executable, "-c", "import torch"),
        "scan_clean_file_s": command_seconds(*LATENTSCAN, "scan", EXAMPLES / "travel-policy.md"),
        "scan_injected_file_s": command_seconds(*LATENTSCAN, "scan", EXAMPLES / "product-page.html", status=1),
    }


def enqueue_rate(bundle: str | Path = "default", count: int = 50_000) -> Figures:
    """`enqueue_many` of 1 KB documents, validation included, with no worker running."""
    rows = [{"id": f"doc-{number}", "text": text} for number, text in enumerate(prose(count, 1000, seed=1))]
    with private_services(bundle) as services:
        return {"enqueue_per_s": count / seconds_of(lambda: services.client.enqueue_many(rows))}


def seen_content_rate(bundle: str | Path = "default", count: int = 50_000, distinct: int = 600) -> Figures:
    """New ids for 1 KB texts that have verdicts, from the first enqueue to the last stored. No batch repeats a text."""
    texts = prose(distinct, 1000, seed=2)
    documents = [Document(texts[number % distinct], f"doc-{number}") for number in range(count)]
    with running(bundle) as (services, _):
        services.client.wait(services.client.enqueue_many(texts), LIMIT_SECONDS)
        sending_seconds = seconds_of(lambda: services.client.enqueue_many(documents))
        return {"seen_per_s": count / (sending_seconds + seconds_of(lambda: drained(services)))}


def lone_latency(bundle: str | Path = "default", count: int = 100) -> Figures:
    """From `enqueue` to the return of `wait` on an idle worker, less the same text's time in `Scorer.scan`."""
    scorer, overheads_ms, totals_ms = Scanner(bundle).scorer, [], []
    with running(bundle) as (services, _):
        client = services.client
        for text in prose(count, 1000, seed=3):
            time.sleep(0.05)
            total = seconds_of(lambda: client.wait(client.enqueue(text)))  # noqa: B023
            time.sleep(0.05)
            overheads_ms.append(1000 * (total - seconds_of(lambda: list(scorer.scan([text])))))  # noqa: B023
            totals_ms.append(1000 * total)
    return {
        "lone_ms": statistics.median(totals_ms),
        "lone_beyond_model_ms": statistics.median(overheads_ms),
        "lone_beyond_model_p90_ms": statistics.quantiles(overheads_ms, n=10)[-1],
    }


def urgent_latency(bundle: str | Path = "default", count: int = 30) -> Figures:
    """Of 1 KB texts sent one after another, from the moment that the only worker is given a text of 16 MiB."""
    with running(bundle) as (services, _):
        client = services.client
        client.enqueue(". ".join(prose(2**17, 126, seed=5)))
        waits = [
            seconds_of(lambda: client.wait(client.enqueue(text, priority="urgent")))  # noqa: B023
            for text in prose(count, 1000, seed=6)
        ]
    return {"urgent_s": statistics.median(waits), "urgent_longest_s": max(waits)}


def against_scan(bundle: str | Path = "default", texts: Sequence[str] = (), rounds: int = 3) -> Figures:
    """Enqueue to last stored result, against `Scanner`. They take turns on parts of the texts, both warm."""
    texts = list(dict.fromkeys(texts)) or prose(1500, 1000, seed=4)
    scanner, scan_seconds, service_seconds = Scanner(bundle), 0.0, 0.0
    scanner.scan_many(prose(16, 1000, seed=-1))
    with running(bundle) as (services, _):
        client = services.client
        for part in (texts[start::rounds] for start in range(rounds)):
            scan_seconds += seconds_of(lambda: scanner.scan_many(part))  # noqa: B023
            service_seconds += seconds_of(lambda: client.wait(client.enqueue_many(part), LIMIT_SECONDS))  # noqa: B023
    return {
        "scan_per_s": len(texts) / scan_seconds,
        "service_per_s": len(texts) / service_seconds,
        "service_share_of_scan": scan_seconds / service_seconds,
    }


def worker_memory(bundle: str | Path = "default", count: int = 100_000) -> Figures:
    """Resident memory of supervisor and process after each tenth of the texts: 98% of 100 B, 2% of 4 KB."""
    figures = {}
    with running(bundle) as (services, worker):
        supervisor = psutil.Process(worker.pid)
        processes = [supervisor, *supervisor.children()]  # asking about one that died would raise
        for tenth in range(1, 11):
            texts = prose(count * 98 // 1000, 100, seed=10 + tenth) + prose(count * 2 // 1000, 4000, seed=20 + tenth)
            random.Random(tenth).shuffle(texts)
            services.client.enqueue_many(texts)
            drained(services)
            figures[f"memory_mb_after_{count * tenth // 10}"] = sum(each.memory_info().rss for each in processes) / 1e6
    return figures


def measurements(bundle: str | Path = "default", texts: Sequence[str] = ()) -> dict[str, Callable[[], Figures]]:
    return {
        "start-up": start_up,
        "enqueue": lambda: enqueue_rate(bundle),
        "seen": lambda: seen_content_rate(bundle),
        "latency": lambda: lone_latency(bundle),
        "urgent": lambda: urgent_latency(bundle),
        "against-scan": lambda: against_scan(bundle, texts),
        "memory": lambda: worker_memory(bundle),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("file", nargs="?")
    parser.add_argument("--bundle", default="default")
    parser.add_argument("--only", nargs="+", choices=list(measurements()))
    options = parser.parse_args()
    texts = [each.text for each in read(options.file) if isinstance(each, Document)] if options.file else []
    for name, measure in measurements(options.bundle, texts).items():
        if name in (options.only or [name]):
            for figure, value in measure().items():
                print(f"{figure:32}{value:12,.2f}", flush=True)


if __name__ == "__main__":
    main()
