"""A candidate bundle beside the active one. All that it does alone, it does on a thread that nobody waits for."""

import queue
import threading
from collections.abc import Mapping
from contextlib import closing, suppress
from typing import NamedTuple, Self

from sqlalchemy import Engine

from latentscan.errors import LatentscanError, QueueUnavailable
from latentscan.registry.pointer import Pointer, Release
from latentscan.store.writes import write_verdicts
from latentscan.worker.context import TICK_SECONDS, Context, Job
from latentscan.worker.deaths import Evidence
from latentscan.worker.loading import Loaded, Loader, loading_failure
from latentscan.worker.rescan import Rescanning
from latentscan.worker.scoring import Scoring
from latentscan_models.assessment import Assessment

MAX_WAITING_BATCHES = 64
RETRY_LOADING_SECONDS = 30


class Assignment(NamedTuple):
    release: Release
    share: float
    key: str  # new each time that an operator sets a shadow

    @classmethod
    def of(cls, pointer: Pointer) -> Self | None:
        if pointer.shadow is None:
            return None
        times_set = sum(event.action == "shadow" for event in pointer.history)
        return cls(pointer.shadow, pointer.shadow_share, f"{pointer.shadow.digest}-{times_set}")


def in_share(content_hash: str, share: float) -> bool:
    """By hash, so that all workers pick the same texts."""
    return int(content_hash[-8:], 16) < share * 2**32


class Shadow:
    """A shadow that exhausts memory takes the active bundle down with it, so all its work is a suspect's."""

    def __init__(self, assignment: Assignment, active: Loaded, loader: Loader, context: Context, engine: Engine):
        self.assignment = assignment
        self.active = active
        self.bundle: Loaded | None = None
        self.beside: Loaded | None = None  # the bundle, while it shares the active one's forward pass
        self._loader, self._context, self._engine = loader, context, engine
        self._waiting: queue.Queue[tuple[Mapping[str, str], Mapping[str, Assessment]]]
        self._waiting = queue.Queue(MAX_WAITING_BATCHES)
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name="shadow", daemon=True)
        self._thread.start()

    def offer(self, texts: Mapping[str, str], assessments: Mapping[str, Assessment]) -> None:
        """Hand over stored texts to score, and assessments from a shared forward pass. Never blocks."""
        chosen = {key: text for key, text in texts.items() if in_share(key, self.assignment.share)}
        if chosen or assessments:
            try:
                self._waiting.put_nowait((chosen, assessments))
            except queue.Full:
                self._context.activity.add(shadow_skipped=len(chosen) + len(assessments))

    def failed_beside_active(self) -> None:
        """Each such failure costs the active bundle a second pass, so from now on the shadow scores apart."""
        self.beside = None
        self._report("It broke the forward pass that it shared, so it now scores apart.")

    def stop(self, wait_seconds: float = 0) -> None:
        self._stopping.set()
        self._context.activity.solved("shadow")
        self._thread.join(wait_seconds)

    def _run(self) -> None:
        while not self._stopping.is_set():
            try:
                self._work(self.bundle or self._load())
            except Exception as error:
                with suppress(QueueUnavailable):  # the process has survived it
                    self._context.deaths.cross_out(self.assignment.key)
                is_safe_to_show = self.bundle is None or isinstance(error, LatentscanError)
                self._report(loading_failure(error) if is_safe_to_show else type(error).__name__)
                poll_seconds = self._context.settings.bundle_poll_seconds
                self._stopping.wait(poll_seconds if self.bundle else RETRY_LOADING_SECONDS)

    def _load(self) -> Loaded:
        deaths, evidence = self._context.deaths, self._unless_convicted()
        while not self._context.may_try(evidence):
            if self._stopping.wait(TICK_SECONDS):
                raise LatentscanError("It was stopped.")
        deaths.note_alive()
        deaths.sign(self.assignment.key)
        bundle = self._loader.load(self.assignment.release, reuse=self.active)
        deaths.cross_out(self.assignment.key)
        self.beside = bundle if self.active.scorer.shares_forward_pass(bundle.scorer) else None
        self.bundle = bundle
        self._solved()
        return bundle

    def _work(self, bundle: Loaded) -> None:
        with suppress(queue.Empty):
            self._score(bundle, *self._waiting.get(timeout=self._context.settings.bundle_poll_seconds))
        while self._waiting.empty() and self._context.activity.is_idle() and not self._stopping.is_set():
            job = Rescanning(self._engine, self._scoring(bundle), shadow=True).take()
            if job is None:
                break
            self._finish(job)

    def _score(self, bundle: Loaded, texts: Mapping[str, str], shared: Mapping[str, Assessment]) -> None:
        scoring = self._scoring(bundle)
        self._finish(scoring.steps(texts))
        if assessments := {**shared, **scoring.scores.assessments}:
            with self._engine.begin() as connection:
                write_verdicts(connection, bundle.version, assessments, shadow=True, rules=self._context.rules)
            self._context.activity.add(shadow_scored=len(assessments))
            self._solved()
        if scoring.scores.errors:  # the cause may quote the text, so it is only in the log, without its message
            self._report("It could not score some texts; the worker's log has the causes.")

    def _scoring(self, bundle: Loaded) -> Scoring:
        self._unless_convicted()
        return Scoring(self._context, bundle, suspect=self.assignment.key)

    def _unless_convicted(self) -> Evidence:
        evidence = self._context.deaths.evidence(self.assignment.key)
        if conviction := evidence.conviction("running it"):
            self.beside = None
            raise LatentscanError(f"{conviction} Set it as the shadow again to retry.")
        return evidence

    def _finish(self, job: Job) -> None:
        with closing(job):
            for pause in job:
                if self._stopping.wait(pause):
                    return

    def _report(self, cause: str) -> None:
        if not self._stopping.is_set():
            self._context.activity.add(shadow_failures=1)
            self._context.activity.report("shadow", f"The shadow {self.assignment.release.version} failed: {cause}")

    def _solved(self) -> None:
        if not self._stopping.is_set():
            self._context.activity.solved("shadow")
