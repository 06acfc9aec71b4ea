"""How many verdicts a rescan would renew. Counting reads every document, so one worker does it now and then."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from pydantic import BaseModel, computed_field
from sqlalchemy import Engine

from latentscan.monitoring.heartbeat import WorkerReport
from latentscan.queue import KEY_PREFIX, Queue
from latentscan.settings import Settings
from latentscan.store import rescans
from latentscan_models.scorer import rules_fingerprint

COUNT_KEY = f"{KEY_PREFIX}stale"
TURN_KEY = f"{KEY_PREFIX}stale:counted"
PERIOD_SECONDS = 600


class Stale(BaseModel):
    """Documents, by the reason."""

    other_version: int
    other_rules: int
    withdrawn: int

    @computed_field  # type: ignore[prop-decorator]
    @property
    def documents(self) -> int:
        return self.other_version + self.other_rules + self.withdrawn


def rules_in_use(workers: Sequence[WorkerReport], settings: Settings) -> str:
    """Those of most workers, since they do the scoring. With no worker, this installation's."""
    counts = Counter(worker.rules for worker in workers if worker.rules)
    return counts.most_common(1)[0][0] if counts else rules_fingerprint(settings.early_exit)


def count(engine: Engine, target: rescans.Target) -> Stale:
    return Stale(**rescans.staleness(engine, target)._asdict())


def recount_if_due(queue: Queue, engine: Engine, target: rescans.Target) -> None:
    with queue.reachable():
        if queue.redis.set(TURN_KEY, 1, nx=True, ex=PERIOD_SECONDS):
            queue.redis.set(COUNT_KEY, count(engine, target).model_dump_json(), ex=3 * PERIOD_SECONDS)


def last_count(queue: Queue) -> Stale | None:
    with queue.reachable():
        stored: Any = queue.redis.get(COUNT_KEY)
    return Stale.model_validate_json(stored) if stored else None
