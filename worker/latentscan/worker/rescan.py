"""A rescan's job: lease a batch of stored texts, score it, store the verdicts."""

import time
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta

from sqlalchemy import Engine

from latentscan.errors import LatentscanError
from latentscan.store import rescans
from latentscan.worker.context import Job
from latentscan.worker.scoring import Scoring


@dataclass
class Rescanning:
    engine: Engine
    scoring: Scoring
    shadow: bool = False

    def take(self) -> Job | None:
        """None if nothing waits."""
        lease = rescans.claim(self.engine, self._target, self.scoring.context.settings.batch_bytes, self._period)
        return None if lease is None else self._rescan(lease)

    def _rescan(self, lease: rescans.Lease) -> Job:
        """A text that fails keeps its earlier verdict, and its failure is recorded."""
        scoring, texts = self.scoring, lease.texts
        own_suspect = next(iter(texts), None) if lease.repeated and not scoring.suspect else None
        scoring.suspect = scoring.suspect or own_suspect
        renewed_at = time.monotonic()
        try:
            for pause in scoring.steps(texts):
                yield pause
                if time.monotonic() - renewed_at > self._period.total_seconds() / 3:
                    rescans.renew(self.engine, self._target, texts, self._period)
                    renewed_at = time.monotonic()
        except (GeneratorExit, LatentscanError):  # a shutdown or an outage
            with suppress(LatentscanError):
                rescans.release(self.engine, self._target, texts)
            raise
        for content_hash, cause in scoring.scores.errors.items():
            rescans.fail(self.engine, self._target, [content_hash], cause)
        rescans.finish(self.engine, self._target, scoring.scores.assessments)
        if own_suspect:
            scoring.context.deaths.close_case(own_suspect)

    @property
    def _target(self) -> rescans.Target:
        return rescans.Target(self.scoring.bundle.version, self.shadow, self.scoring.context.rules)

    @property
    def _period(self) -> timedelta:
        return timedelta(seconds=self.scoring.context.settings.claim_seconds)
