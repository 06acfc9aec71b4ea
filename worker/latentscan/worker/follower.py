"""Keeps a worker on the bundles that the registry names. Loading happens on other threads than scoring."""

import threading
import time
from concurrent.futures import Future, wait
from typing import Any

import structlog
from sqlalchemy import Engine

from latentscan.errors import LatentscanError
from latentscan.monitoring.heartbeat import Calibrated
from latentscan.registry.mirror import Mirrored, copy_pointer, read_mirror
from latentscan.registry.pointer import NEVER, Pointer, Release
from latentscan.registry.storage import RegistryUnreachable
from latentscan.store import rescans
from latentscan.store.errors import StoreUnavailable
from latentscan.worker.context import Context
from latentscan.worker.loading import Loaded, Loader, loading_failure
from latentscan.worker.shadow import Assignment, Shadow

log = structlog.get_logger()

MAX_RETRY_SECONDS = 30
MIRROR_IS_ANOTHERS = (
    "Postgres follows another registry, or another release's default bundle. "
    "Give all workers the same LATENTSCAN_BUNDLES_URL and release, then restart this one."
)


class Follower:
    def __init__(self, context: Context, engine: Engine) -> None:
        self.has_bundle = threading.Event()
        self.rescan_waits = threading.Event()
        self._context, self._settings, self._activity = context, context.settings, context.activity
        self._engine = engine
        self._loader = Loader(context.settings, engine)
        self._active: Loaded | None = None
        self._shadow: Shadow | None = None
        self._last_copied: Pointer | None = None
        self._wanted: Release | None = None
        self._loading: Future[Loaded] | None = None
        self._failed_loads = 0
        self._retry_at = 0.0
        self._closed = threading.Event()

    @property
    def active(self) -> Loaded:
        if self._active is None:
            raise LatentscanError("No bundle is loaded yet.")
        return self._active

    def bundles(self) -> tuple[Loaded, Shadow | None]:
        """The active bundle, and the shadow that was set up beside that very one."""
        active, shadow = self.active, self._shadow
        return active, shadow if shadow and shadow.active is active else None

    def describe(self) -> dict[str, Any]:
        """Its part of the worker's report."""
        active, shadow, wanted = self._active, self._shadow, self._wanted
        return {
            "bundle": active.version if active else None,
            "wanted_bundle": wanted.version if wanted else None,
            "rules": self._context.rules,
            "device": active.scorer.device if active else None,
            "calibration": Calibrated.of(active.scorer.manifest) if active else None,
            "shadow": shadow.bundle.version if shadow and shadow.bundle else None,
            "shadow_share": (1 if shadow.beside else shadow.assignment.share) if shadow else None,
        }

    def close(self) -> None:
        self._closed.set()
        if self._shadow:
            self._shadow.stop(wait_seconds=1)

    def look_for_rescans(self) -> None:
        rescans.queue_withdrawn(self._engine)
        if rescans.any_waiting(self._engine, rescans.Target(self.active.version, rules=self._context.rules)):
            self.rescan_waits.set()

    def poll(self) -> None:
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
            pointer = self._loader.pointer()
        except LatentscanError as error:
            self._activity.report("registry", str(error))
            return self._pointer_from(mirrored)
        if pointer.active is None:
            self._activity.report("registry", "No version is active. Run `latentscan bundle promote VERSION`.")
            return None
        if mirrored != (pointer.active, pointer.changed_at) or self._last_copied is None:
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
        self._loading = self._loading or self._loader.start_loading(release, reuse=self._active)
        if not wait([self._loading], self._settings.bundle_poll_seconds).done:
            return None
        try:
            return self._loading.result()
        except Exception as error:
            self._loading = None
            self._activity.report("bundle", f"Cannot load {release.version}: {loading_failure(error)}")
            if not isinstance(error, RegistryUnreachable | StoreUnavailable):
                self._failed_loads += 1
                delay = self._failed_loads * self._settings.bundle_poll_seconds
                self._retry_at = time.monotonic() + min(delay, MAX_RETRY_SECONDS)
            return None

    def _switch_to(self, bundle: Loaded) -> None:
        self._active, self._loading = bundle, None
        self.has_bundle.set()
        self._activity.solved("bundle")
        log.info("bundle active", bundle=bundle.release.version, device=bundle.scorer.device)

    def _follow_shadow(self, pointer: Pointer) -> None:
        assignment = Assignment.of(pointer)
        if self._shadow and (self._shadow.assignment != assignment or self._shadow.active is not self._active):
            self._shadow.stop()
            self._shadow = None
        if assignment and self._active and not self._shadow:
            self._shadow = Shadow(assignment, self._active, self._loader, self._context, self._engine)
