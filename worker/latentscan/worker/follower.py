"""Keeps a worker on the bundles that the registry names. Loading happens on other threads than scoring."""

import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager

from redis import Redis
from sqlalchemy import Engine

from latentscan.errors import LatentscanError
from latentscan.monitoring import heartbeat
from latentscan.monitoring.activity import Activity, log
from latentscan.monitoring.metrics import MetricsServer
from latentscan.registry.mirror import Mirrored, copy_pointer, read_mirror
from latentscan.registry.pointer import NEVER, Pointer, Release
from latentscan.registry.storage import RegistryUnreachable
from latentscan.settings import Settings
from latentscan.store.errors import StoreUnavailable
from latentscan.store.rescans import queue_withdrawn
from latentscan.worker.batch import Batch
from latentscan.worker.loading import Loaded, Source, Watch, explain
from latentscan.worker.rescan import rescan_batch
from latentscan.worker.shadow import Assignment, Shadow

MAX_RETRY_SECONDS = 30
MIRROR_IS_ANOTHERS = (
    "Postgres follows another registry, or another release's default bundle. "
    "Give all workers the same LATENTSCAN_BUNDLES_URL and release, then restart this one."
)


class Follower:
    def __init__(self, settings: Settings, engine: Engine, redis: Redis) -> None:
        self._settings, self._engine, self._redis = settings, engine, redis
        self._source = Source(settings, engine)
        self._activity = Activity()
        self._active: Loaded | None = None
        self._shadow: Shadow | None = None
        self._last_copied: Pointer | None = None
        self._wanted: Release | None = None
        self._loading: Future[Loaded] | None = None
        self._failed_loads = 0
        self._retry_at = 0.0
        self._closed = threading.Event()
        self._threads: list[threading.Thread] = []
        self._metrics: MetricsServer | None = None

    def start(self, stopping: threading.Event) -> bool:
        """Wait for the configured bundle, however long. False if `stopping` was set first."""
        self._metrics = MetricsServer(self._settings, self._engine, self.report)
        poll_seconds = self._settings.bundle_poll_seconds
        self._repeat("redis", lambda: heartbeat.send(self._redis, self.report()), heartbeat.INTERVAL_SECONDS)
        self._repeat("database", self._poll, poll_seconds)
        while self._active is None:
            if stopping.wait(0.05):
                return False
        self._repeat("rescan", lambda: queue_withdrawn(self._engine), poll_seconds)
        return True

    def close(self) -> None:
        self._closed.set()
        if self._shadow:
            self._shadow.stop(wait_seconds=1)
        for thread in self._threads:
            thread.join(0.5)  # one may be waiting for a silent server
        if self._metrics:
            self._metrics.close()
        with self._reporting("redis"):
            heartbeat.withdraw(self._redis)

    @contextmanager
    def batch(self) -> Iterator[Batch]:
        """Store the batch inside the block. Blocks may nest."""
        batch = Batch(self._require_active(), self._shadow, self._activity)
        with self._activity.busy():
            yield batch
        batch.hand_to_shadow()

    def rescan(self, watch: Watch) -> bool:
        """Do one batch of the active version's rescan. True if more may wait."""
        return rescan_batch(self._engine, self._settings, self._require_active(), watch, shadow=False)

    def report(self) -> heartbeat.WorkerReport:
        active, shadow, wanted = self._active, self._shadow, self._wanted
        return heartbeat.WorkerReport(
            bundle=active.release.version if active else None,
            wanted_bundle=wanted.version if wanted else None,
            device=active.detector.device if active else None,
            calibration=heartbeat.Calibrated.of(active.detector.manifest) if active else None,
            shadow=shadow.assignment.release.version if shadow and shadow.bundle else None,
            shadow_share=(1 if shadow.shares_forward_pass else shadow.assignment.share) if shadow else None,
            documents_per_second=self._activity.documents_per_second(),
            totals=self._activity.totals(),
            problems=self._activity.problems(),
            metrics_url=self._metrics.url if self._metrics else None,
        )

    def _poll(self) -> None:
        candidate = None
        while True:  # look again after loading, which can take minutes: the version may be withdrawn by then
            pointer = self._read_pointer()
            if pointer is None or pointer.active is None or self._closed.is_set():
                return
            if candidate and candidate.release == pointer.active:
                self._switch_to(candidate)
            candidate = self._load_if_new(pointer.active)
            if candidate is None:
                break
        self._follow_shadow(pointer)

    def _read_pointer(self) -> Pointer | None:
        """The pointer to follow, mirrored in Postgres first. None: stay as we are."""
        mirrored = read_mirror(self._engine)
        try:
            pointer = self._source.pointer()
        except LatentscanError as error:
            self._activity.report("registry", str(error))
            return self._pointer_from(mirrored)
        if pointer.active is None:
            self._activity.report("registry", "No version is active. Run `latentscan bundle promote VERSION`.")
            return None
        if mirrored != (pointer.active, pointer.changed_at):
            # Only news may displace a later state, or workers with different registries would take turns for ever.
            replacing = mirrored if pointer != self._last_copied else None
            try:
                stands = copy_pointer(self._engine, pointer, replacing)
            except StoreUnavailable:
                raise
            except LatentscanError as error:
                self._activity.report("registry", str(error))
                return None
            if not stands and replacing is None:
                self._activity.report("registry", MIRROR_IS_ANOTHERS)
                return pointer
        self._last_copied = pointer
        self._activity.solved("registry")
        return pointer

    def _pointer_from(self, mirrored: Mirrored) -> Pointer | None:
        """With the registry out of reach, Postgres still knows the active version, and the cache may hold it."""
        if not self._settings.bundles_url or mirrored.changed_at == NEVER:  # NEVER: it names a shipped bundle
            return None
        return (self._last_copied or Pointer()).model_copy(update={"active": mirrored.active})

    def _load_if_new(self, release: Release) -> Loaded | None:
        """None until it is loaded. Polling goes on meanwhile, so that a long download delays no later change."""
        if release != self._wanted:
            self._wanted, self._loading, self._failed_loads, self._retry_at = release, None, 0, 0.0
            self._activity.solved("bundle")
        if (self._active and self._active.release == release) or time.monotonic() < self._retry_at:
            return None
        if self._shadow and self._shadow.bundle and self._shadow.bundle.release == release:
            return self._shadow.bundle
        self._loading = self._loading or self._source.start_loading(release, reuse=self._active)
        if not wait([self._loading], self._settings.bundle_poll_seconds).done:
            return None
        try:
            return self._loading.result()
        except Exception as error:
            self._loading = None
            self._activity.report("bundle", f"Cannot load {release.version}: {explain(error, trusted=True)}")
            if not isinstance(error, RegistryUnreachable | StoreUnavailable):
                self._failed_loads += 1
                delay = self._failed_loads * self._settings.bundle_poll_seconds
                self._retry_at = time.monotonic() + min(delay, MAX_RETRY_SECONDS)
            return None

    def _switch_to(self, bundle: Loaded) -> None:
        self._active, self._loading = bundle, None
        self._activity.solved("bundle")
        log.info("bundle active", bundle=bundle.release.version, device=bundle.detector.device)

    def _follow_shadow(self, pointer: Pointer) -> None:
        assignment = Assignment.of(pointer)
        if self._shadow and (self._shadow.assignment != assignment or self._shadow.active is not self._active):
            self._shadow.stop()
            self._shadow = None
        if assignment and self._active and not self._shadow:
            self._shadow = Shadow(assignment, self._active, self._source, self._settings, self._engine, self._activity)

    def _require_active(self) -> Loaded:
        if self._active is None:
            raise LatentscanError("No bundle is loaded yet.")
        return self._active

    def _repeat(self, area: str, job: Callable[[], None], seconds: float) -> None:
        def run() -> None:
            while not self._closed.is_set():
                with self._reporting(area):
                    job()
                self._closed.wait(seconds)

        self._threads.append(threading.Thread(target=run, name=area, daemon=True))
        self._threads[-1].start()

    @contextmanager
    def _reporting(self, area: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self._activity.report(area, explain(error, trusted=True))
        else:
            self._activity.solved(area)
