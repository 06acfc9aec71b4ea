"""The scoring loop: take the most urgent job one step further, then look whether a more urgent one has come."""

import time
from contextlib import ExitStack, closing
from dataclasses import dataclass

from sqlalchemy import Engine

from latentscan.errors import LatentscanError
from latentscan.queue import DRAIN_TASK, STREAMS
from latentscan.store.errors import SchemaMismatch
from latentscan.worker.context import TICK_SECONDS, Context, Job
from latentscan.worker.follower import Follower
from latentscan.worker.live import Live
from latentscan.worker.rescan import Rescanning
from latentscan.worker.scoring import ModelBroken, Scoring
from latentscan.worker.watchdog import Watchdog

DRAIN, RESCAN = DRAIN_TASK, "latentscan.rescan"
PRIORITIES = list(STREAMS)  # a job's rank is its place here
RESCAN_RANK = len(PRIORITIES)
LINGER_SECONDS = 1  # a drain lasts at least this long, so that steady traffic needs no message for each document
LOOK_SECONDS = 0.1  # looking for urgent work after every quick step would slow the model


@dataclass(eq=False)
class InHand:
    job: Job
    rank: int
    held: ExitStack  # closing it drops the job and lets its claim lapse
    resume_at: float = 0


class ScoringLoop:
    area = "scoring"

    def __init__(self, context: Context, engine: Engine, follower: Follower, watchdog: Watchdog) -> None:
        self.tasks = {DRAIN: self.drain, RESCAN: self.rescan}
        self._context, self._engine, self._follower, self._watchdog = context, engine, follower, watchdog
        self._live = Live(context, engine, follower, watchdog)
        self._in_hand: list[InHand] = []

    def due(self) -> str | None:
        if self._follower.rescan_waits.is_set():
            self._follower.rescan_waits.clear()
            return RESCAN
        claims = self._context.claims
        return DRAIN if claims.any_queued() or claims.wait(TICK_SECONDS) else None

    def drain(self, linger_seconds: float = LINGER_SECONDS) -> None:
        self._serve(RESCAN_RANK, time.monotonic() + linger_seconds)

    def rescan(self) -> None:
        self._serve(RESCAN_RANK + 1, 0)

    def _serve(self, ranks: int, linger_until: float) -> None:
        """Work on the first `ranks` ranks until none has work."""
        context, look_at = self._context, 0.0
        try:
            while not context.is_out_of_time():
                now = time.monotonic()
                ready = [each for each in self._in_hand if each.resume_at <= now]
                current = min(ready, key=lambda each: each.rank, default=None)
                if not context.stopping.is_set() and (current is None or now >= look_at):
                    current = self._look(current.rank if current else ranks) or current
                    look_at = now + LOOK_SECONDS
                if current:
                    if not self._advance(current):
                        look_at = 0
                elif context.stopping.is_set() or not (self._in_hand or now < linger_until):
                    return
                else:
                    context.claims.wait(TICK_SECONDS)
        finally:
            while self._in_hand:
                self._in_hand.pop().held.close()

    def _look(self, ranks: int) -> InHand | None:
        """A new job from the first `ranks` ranks. An outage is left for the jobs in hand to meet."""
        try:
            taken = self._take(ranks)
        except LatentscanError:
            if not self._in_hand:
                raise
            return None
        if taken:
            self._in_hand.append(taken)
        return taken

    def _take(self, ranks: int) -> InHand | None:
        with ExitStack() as held:
            if ranks and (claim := held.enter_context(self._context.claims.take(PRIORITIES[:ranks]))):
                job = held.enter_context(closing(self._live.settle(claim)))
                return InHand(job, PRIORITIES.index(claim.priority), held.pop_all())
            if ranks > RESCAN_RANK:
                scoring = Scoring(self._context, self._follower.active, self._watchdog)
                if rescan := Rescanning(self._engine, scoring).take():
                    return InHand(held.enter_context(closing(rescan)), RESCAN_RANK, held.pop_all())
        return None

    def _advance(self, current: InHand) -> bool:
        """False when the job has ended. Its failure takes no other job with it."""
        try:
            pause = next(current.job, None)
        except Exception as error:
            if isinstance(error, SchemaMismatch | ModelBroken) or len(self._in_hand) == 1:
                raise
            self._context.activity.report_error(self.area, error)
            pause = None
        else:
            self._context.activity.solved(self.area)
        if pause is None:
            self._in_hand.remove(current)
            current.held.close()
            return False
        current.resume_at = time.monotonic() + pause
        return True
