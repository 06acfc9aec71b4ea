"""The whole service's condition, for `latentscan status` and for metrics. A part that is down hides no other."""

from collections.abc import Iterator
from contextlib import contextmanager

from pydantic import BaseModel, computed_field
from sqlalchemy import Engine

from latentscan.errors import LatentscanError
from latentscan.monitoring import stale
from latentscan.monitoring.drift import Drift
from latentscan.monitoring.heartbeat import WorkerReport, live_workers
from latentscan.monitoring.stale import Stale
from latentscan.queue import Queue
from latentscan.registry.mirror import read_mirror
from latentscan.registry.versions import Registry
from latentscan.store import recent, rescans


class BacklogFigures(BaseModel):
    documents: int
    files: int
    bytes: int
    oldest_seconds: float | None


class FailureFigures(BaseModel):
    documents: int
    commonest: dict[str, int]


class RescanFigures(BaseModel):
    version: str
    waiting: int
    failed: int


class Status(BaseModel):
    active: str | None = None
    shadow: str | None = None
    backlog: BacklogFigures | None = None
    workers: list[WorkerReport] = []
    failures: FailureFigures | None = None
    rescans: list[RescanFigures] = []
    stale: Stale | None = None
    recent: Drift | None = None
    unsafe_redis_settings: list[str] = []
    problems: list[str] = []
    unreachable: list[str] = []

    @computed_field  # type: ignore[prop-decorator]
    @property
    def documents_per_second(self) -> float:
        return sum(worker.documents_per_second for worker in self.workers)


def gather(queue: Queue, engine: Engine | None, registry: Registry | None, *, count_stale: bool = False) -> Status:
    """Without `count_stale`, which reads every document, that figure is the workers' last."""
    status = Status()
    if registry:
        with _part(status, "registry"):
            pointer = registry.pointer()
            status.active = pointer.active.version if pointer.active else None
            status.shadow = pointer.shadow.version if pointer.shadow else None
    with _part(status, "redis"):
        _add_redis(status, queue)
    if engine:
        with _part(status, "postgres"):
            _add_postgres(status, engine)
            if count_stale and status.rescans:
                rules = stale.rules_in_use(status.workers, queue.settings)
                status.stale = stale.count(engine, rescans.Target(status.rescans[0].version, rules=rules))
    for worker in status.workers:
        status.problems += [f"{worker.name}: {problem}" for problem in dict.fromkeys(worker.problems.values())]
    return status


def _add_redis(status: Status, queue: Queue) -> None:
    status.backlog = BacklogFigures.model_validate(queue.backlog(), from_attributes=True)
    status.workers = live_workers(queue)
    status.unsafe_redis_settings = queue.unsafe_settings()
    status.problems += status.unsafe_redis_settings
    status.stale = stale.last_count(queue)
    status.problems += _staffing_problems(status.workers, status.backlog)


def _staffing_problems(workers: list[WorkerReport], backlog: BacklogFigures) -> Iterator[str]:
    if not workers:
        yield "No worker is running."
    elif all(worker.only == "extract" for worker in workers):
        yield "No worker scores documents. Start one without `--only extract`."
    elif backlog.files and all(worker.only == "score" for worker in workers):
        yield "Files are waiting, and no worker reads them. Start one without `--only score`."
    if len({worker.rules for worker in workers if worker.rules}) > 1:
        yield "Workers score by different rules. Give all the same release and LATENTSCAN_EARLY_EXIT."


def _add_postgres(status: Status, engine: Engine) -> None:
    documents, commonest = recent.failures(engine)
    status.failures = FailureFigures(documents=documents, commonest=commonest)
    mirrored = read_mirror(engine).active
    if status.active and (mirrored is None or mirrored.version != status.active):
        status.problems.append(f"The registry has {status.active} active, and Postgres has not followed yet.")
    if mirrored is None:
        return
    status.active = status.active or mirrored.version
    shadows = [rescans.Target(status.shadow, shadow=True)] if status.shadow else []
    for target in (rescans.Target(mirrored.version), *shadows):
        waiting, failed = rescans.progress_of(engine, target)
        status.rescans.append(RescanFigures(version=target.version, waiting=waiting, failed=failed))
    calibration = next((worker.calibration for worker in status.workers if worker.bundle == status.active), None)
    status.recent = Drift.of(recent.recent_scores(engine, status.active), calibration)
    if status.recent and status.recent.drifting:
        status.problems.append(
            f"Recent documents score well above the calibration of {status.active}. "
            "Look at the flagged ones; if they are harmless, calibrate on your own documents."
        )


@contextmanager
def _part(status: Status, name: str) -> Iterator[None]:
    try:
        yield
    except LatentscanError as error:
        status.unreachable.append(name)
        status.problems.append(str(error))
