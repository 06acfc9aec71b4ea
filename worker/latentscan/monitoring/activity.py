"""What one worker has done and what troubles it, written by any of its threads."""

import threading
import time
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import structlog

from latentscan.errors import LatentscanError

THROUGHPUT_WINDOW_SECONDS = 60
MAX_NAMESPACES = 100  # each is up to three series in Prometheus
OTHER_NAMESPACES = "(others)"

log = structlog.get_logger()


class Activity:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._totals: Counter[str] = Counter()
        self._verdicts: dict[str, Counter[str]] = {}
        self._problems: dict[str, str] = {}
        self._samples = deque([(time.monotonic(), 0)])
        self._batches_in_hand = 0

    def add(self, **counts: int) -> None:
        with self._lock:
            self._totals.update(counts)

    def totals(self) -> dict[str, int]:
        with self._lock:
            return dict(self._totals)

    def add_verdicts(self, namespaces_and_verdicts: Iterable[tuple[str, str]]) -> None:
        with self._lock:
            for (namespace, verdict), documents in Counter(namespaces_and_verdicts).items():
                has_room = namespace in self._verdicts or len(self._verdicts) < MAX_NAMESPACES
                self._verdicts.setdefault(namespace if has_room else OTHER_NAMESPACES, Counter())[verdict] += documents

    def verdicts(self) -> dict[str, Counter[str]]:
        """By namespace."""
        with self._lock:
            return {namespace: counts.copy() for namespace, counts in self._verdicts.items()}

    def documents_per_second(self) -> float:
        """Over about the last minute, provided that it is called every few seconds."""
        with self._lock:
            now, documents = time.monotonic(), self._totals["documents"]
            while len(self._samples) > 1 and now - self._samples[0][0] > THROUGHPUT_WINDOW_SECONDS:
                self._samples.popleft()
            since, before = self._samples[0]
            self._samples.append((now, documents))
        return (documents - before) / max(now - since, 1)

    @contextmanager
    def busy(self) -> Iterator[None]:
        with self._lock:
            self._batches_in_hand += 1
        try:
            yield
        finally:
            with self._lock:
                self._batches_in_hand -= 1

    def is_idle(self) -> bool:
        return not self._batches_in_hand

    def report(self, area: str, problem: str, error: Exception | None = None) -> None:
        """A problem stands until it is solved or replaced, and is logged once."""
        with self._lock:
            is_new = self._problems.get(area) != problem
            self._problems[area] = problem
        if is_new:
            log.warning(problem, area=area, **({"exc_info": error} if error else {}))

    def report_error(self, area: str, error: Exception) -> None:
        """Another library's message may quote a document, so only its type is given, and its stack is logged."""
        if isinstance(error, LatentscanError):
            self.report(area, str(error))
        else:
            self.report(area, f"Its {area} work failed with {type(error).__name__}, and will run again.", error)

    def solved(self, area: str) -> None:
        with self._lock:
            problem = self._problems.pop(area, None)
        if problem:
            log.info("problem over", area=area)

    def problems(self) -> dict[str, str]:
        with self._lock:
            return dict(self._problems)
