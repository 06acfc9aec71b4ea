"""A candidate bundle beside the active one. All that it does alone, it does on a thread that nobody waits for."""

import fcntl
import os
import queue
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import mkstemp
from typing import NamedTuple, Self

from sqlalchemy import Engine

from latentscan.errors import LatentscanError
from latentscan.monitoring.activity import Activity
from latentscan.registry.pointer import Pointer, Release
from latentscan.settings import Settings
from latentscan.store.writes import write_verdicts
from latentscan.worker.loading import Loaded, Progress, Source, explain
from latentscan.worker.rescan import rescan_batch
from latentscan_models.assessment import Assessment

MAX_WAITING_BATCHES = 64
MAX_DEATHS = 2  # one may be chance
RETRY_LOADING_SECONDS = 30


class Assignment(NamedTuple):
    release: Release
    share: float
    key: str  # new each time that an operator sets a shadow

    @classmethod
    def of(cls, pointer: Pointer) -> Self | None:
        if pointer.shadow is None:
            return None
        times_set = sum(change.action == "shadow" for change in pointer.history)
        return cls(pointer.shadow, pointer.shadow_share, f"{pointer.shadow.digest}-{times_set}")


class Stopped(BaseException):
    pass


def in_share(content_hash: str, share: float) -> bool:
    """By hash, so that all workers pick the same texts."""
    return int(content_hash[-8:], 16) < share * 2**32


class Shadow:
    def __init__(
        self,
        assignment: Assignment,
        active: Loaded,
        source: Source,
        settings: Settings,
        engine: Engine,
        activity: Activity,
    ) -> None:
        self.assignment = assignment
        self.active = active
        self.bundle: Loaded | None = None
        self.shares_forward_pass = False
        self._source, self._settings, self._engine, self._activity = source, settings, engine, activity
        self._deaths = DeathCount(settings.cache_dir / "shadows" / assignment.key)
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
                self._activity.add(shadow_skipped=len(chosen) + len(assessments))

    def failed_beside_active(self, error: Exception) -> None:
        """Each such failure costs the active bundle a second pass, so from now on the shadow scores apart."""
        self.shares_forward_pass = False
        self._report(error)

    def stop(self, wait_seconds: float = 0) -> None:
        self._stopping.set()
        self._deaths.excuse()
        self._activity.solved("shadow")
        self._thread.join(wait_seconds)

    def _run(self) -> None:
        with suppress(Stopped):
            while not self._stopping.is_set():
                try:
                    self._work(self.bundle or self._load())
                except Exception as error:
                    self._report(error)
                    self._stopping.wait(self._settings.bundle_poll_seconds if self.bundle else RETRY_LOADING_SECONDS)

    def _load(self) -> Loaded:
        if self._deaths.count() >= MAX_DEATHS:
            raise LatentscanError("Workers on this host died while running it. Set it as the shadow again to retry.")
        with self._deaths.watching():
            bundle = self._source.load(self.assignment.release, reuse=self.active)
        self.bundle = bundle
        self.shares_forward_pass = self.active.detector.shares_forward_pass(bundle.detector)
        self._solved()
        return bundle

    def _work(self, bundle: Loaded) -> None:
        try:
            texts, assessments = self._waiting.get(timeout=self._settings.bundle_poll_seconds)
        except queue.Empty:
            texts, assessments = {}, {}
        if texts:
            with self._watch() as progress:
                assessments = {**assessments, **bundle.score(texts, progress)}
        if assessments:
            with self._engine.begin() as connection:
                write_verdicts(connection, bundle.release.version, assessments, shadow=True)
            self._activity.add(shadow_scored=len(assessments))
            self._solved()
        while self._waiting.empty() and self._activity.is_idle() and not self._stopping.is_set():
            if not rescan_batch(self._engine, self._settings, bundle, self._watch, shadow=True):
                break

    @contextmanager
    def _watch(self, _characters: int = 0) -> Iterator[Progress]:
        with self._deaths.watching():
            yield self._check_stop

    def _check_stop(self, _characters: int) -> None:
        if self._stopping.is_set():
            raise Stopped

    def _report(self, error: Exception) -> None:
        if not self._stopping.is_set():
            self._activity.add(shadow_failures=1)
            cause = explain(error, trusted=self.bundle is None)
            self._activity.report("shadow", f"The shadow {self.assignment.release.version} failed: {cause}")

    def _solved(self) -> None:
        if not self._stopping.is_set():
            self._activity.solved("shadow")


class DeathCount:
    """A shadow that exhausts memory takes the active bundle down with it, and would again after each restart.

    A locked file marks risky work. A file that is there but not locked was left by a process that died.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._marker: Path | None = None

    @contextmanager
    def watching(self) -> Iterator[None]:
        self._folder.mkdir(parents=True, exist_ok=True)
        descriptor, name = mkstemp(dir=self._folder)
        self._marker = Path(name)
        with os.fdopen(descriptor) as marker:
            fcntl.flock(marker, fcntl.LOCK_EX)
            try:
                yield
            finally:
                self.excuse()

    def excuse(self) -> None:
        if self._marker:
            self._marker.unlink(missing_ok=True)

    def count(self) -> int:
        deaths = 0
        for path in self._folder.glob("*"):
            with suppress(OSError), path.open() as marker:
                fcntl.flock(marker, fcntl.LOCK_SH | fcntl.LOCK_NB)
                deaths += 1
        return deaths
