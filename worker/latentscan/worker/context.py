"""What all of a worker's jobs share."""

import threading
import time
from collections.abc import Generator
from dataclasses import dataclass, field

from latentscan.monitoring.activity import Activity
from latentscan.queue import Queue
from latentscan.queue.claims import Claims
from latentscan.settings import Settings
from latentscan.worker.deaths import Deaths, Evidence
from latentscan.worker.outages import Patience
from latentscan_models.scorer import rules_fingerprint

TICK_SECONDS = 0.1  # about the longest that an idle worker leaves an entry that rang no bell

Job = Generator[float, None, None]
"""Work that is done a step at a time. Each step yields the seconds to wait before the next."""


@dataclass
class Context:
    settings: Settings
    queue: Queue
    claims: Claims
    deaths: Deaths
    activity: Activity = field(default_factory=Activity)
    stopping: threading.Event = field(default_factory=threading.Event)
    started_at: float = field(default_factory=time.monotonic)
    give_up_at: float = float("inf")

    @property
    def rules(self) -> str:
        return rules_fingerprint(self.settings.early_exit)

    def stop(self) -> None:
        """Take no more work, and finish what is in hand if that can be done within `shutdown_seconds`."""
        self.give_up_at = min(self.give_up_at, time.monotonic() + self.settings.shutdown_seconds)
        self.stopping.set()

    def is_out_of_time(self) -> bool:
        return time.monotonic() > self.give_up_at

    def patience(self) -> Patience:
        return Patience(self.activity, self.stopping)

    def may_try(self, evidence: Evidence) -> bool:
        return time.monotonic() - self.started_at >= evidence.uptime_needed(self.settings.claim_seconds)
