"""Each worker's account of itself, in one Redis hash."""

import os
import socket
from contextlib import suppress
from typing import Any, Self

from pydantic import BaseModel, Field, ValidationError

from latentscan.queue import KEY_PREFIX, Queue
from latentscan_models.bundle.manifest import Manifest

KEY = f"{KEY_PREFIX}workers"
INTERVAL_SECONDS = 1
SILENCE_SECONDS = 15  # after which a worker counts as gone
BLOCKING_AREAS = ("redis", "database", "writes", "batch", "scoring")
AREAS = (*BLOCKING_AREAS, "extraction", "registry", "bundle", "shadow", "rescan", "retention", "counting")


class Calibrated(BaseModel):
    """What a bundle expects of clean documents."""

    false_alarm_rate: float
    score_quantiles: dict[float, float]

    @classmethod
    def of(cls, manifest: Manifest) -> Self:
        calibration = manifest.calibration
        return cls(false_alarm_rate=calibration.false_alarm_rate, score_quantiles=calibration.clean_score_quantiles)


def _name(process_id: int | None = None) -> str:
    return f"{socket.gethostname()}:{process_id or os.getpid()}"


class WorkerReport(BaseModel):
    """Every field has a default, so that releases can read each other's reports during an upgrade."""

    name: str = Field(default_factory=lambda: _name())
    sent_at: int = 0  # by Redis's clock
    starting: bool = False  # until Celery has started
    only: str | None = None  # "score" or "extract", if it does not do both
    device: str | None = None
    bundle: str | None = None
    wanted_bundle: str | None = None
    rules: str | None = None  # the fingerprint of all else that changes its scores
    calibration: Calibrated | None = None
    shadow: str | None = None
    shadow_share: float | None = None
    documents_per_second: float = 0
    totals: dict[str, int] = {}
    problems: dict[str, str] = {}
    metrics_url: str | None = None

    @property
    def host(self) -> str:
        return self.name.rpartition(":")[0]

    @property
    def bundle_in_words(self) -> str:
        if self.only == "extract":
            return "extracts only"
        if self.wanted_bundle in (None, self.bundle):
            return self.bundle or "none"
        return f"{self.bundle or 'none'} (not yet {self.wanted_bundle})"

    @property
    def obstacle(self) -> str | None:
        """Why it cannot scan now. Trouble with the registry or a new bundle is none: the last good one serves."""
        for area in BLOCKING_AREAS:
            if area in self.problems:
                return self.problems[area]
        if self.only != "extract" and not self.bundle:
            return self.problems.get("bundle") or self.problems.get("registry") or "It is loading its bundle."
        if self.starting:
            return "It is starting."
        return self.problems.get("extraction") if self.only == "extract" else None


def send(queue: Queue, report: WorkerReport) -> None:
    with queue.reachable():
        stamped = report.model_copy(update={"sent_at": _now(queue)})
        is_new = queue.redis.hset(KEY, report.name, stamped.model_dump_json())
        if is_new:  # each worker clears away those that died before it
            live = {report.name.encode() for report in live_workers(queue)}
            names: Any = queue.redis.hkeys(KEY)
            for name in set(names) - live:
                queue.redis.hdel(KEY, name)


def withdraw(queue: Queue, process_id: int | None = None) -> None:
    with queue.reachable():
        queue.redis.hdel(KEY, _name(process_id))


def live_workers(queue: Queue) -> list[WorkerReport]:
    with queue.reachable():
        stored: Any = queue.redis.hvals(KEY)
        oldest = _now(queue) - SILENCE_SECONDS
    reports = []
    for value in stored:
        with suppress(ValidationError):
            reports.append(WorkerReport.model_validate_json(value))
    return sorted((report for report in reports if report.sent_at >= oldest), key=lambda report: report.name)


def _now(queue: Queue) -> int:
    seconds_and_microseconds: Any = queue.redis.time()
    return int(seconds_and_microseconds[0])
