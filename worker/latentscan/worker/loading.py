"""From a release to a scorer that is known to work."""

import threading
from concurrent.futures import Future
from dataclasses import dataclass
from pathlib import Path

from sqlalchemy import Engine

from latentscan.errors import LatentscanError
from latentscan.registry.cache import cached_copy
from latentscan.registry.mirror import register
from latentscan.registry.pointer import Pointer, Release
from latentscan.registry.versions import configured_registry, digest_of
from latentscan.settings import Settings
from latentscan_models.bundle.manifest import MANIFEST_FILE, locate, verify
from latentscan_models.errors import DetectorError
from latentscan_models.scorer import Scorer


@dataclass(frozen=True, eq=False)
class Loaded:
    release: Release
    scorer: Scorer

    @property
    def version(self) -> str:
        return self.release.version

    def probe(self) -> None:
        """Raises if the model fails even on a harmless line, so that no document is blamed for it."""
        list(self.scorer.scan(["The meeting is at noon."]))


class Loader:
    """Loads from the configured registry or, only where none is configured, the shipped default."""

    def __init__(self, settings: Settings, engine: Engine) -> None:
        self._settings = settings
        self._engine = engine
        self._registry = configured_registry(settings)
        self._shipped: Pointer | None = None

    def pointer(self) -> Pointer:
        if self._registry:
            return self._registry.pointer()
        if self._shipped is None:
            folder = locate("default")
            digest = digest_of((folder / MANIFEST_FILE).read_bytes())
            self._shipped = Pointer(active=Release(version=verify(folder).version, digest=digest))
        return self._shipped

    def load(self, release: Release, reuse: Loaded | None = None) -> Loaded:
        """Takes the backbones of `reuse` where they are the same."""
        register(self._engine, release)  # before the slow part, which a name that is taken would waste
        bundle = Loaded(release, self._settings.load_scorer(self._folder_of(release), reuse.scorer if reuse else None))
        bundle.scorer.prepare()
        bundle.probe()
        register(self._engine, release, bundle.scorer.manifest)
        return bundle

    def start_loading(self, release: Release, reuse: Loaded | None) -> Future[Loaded]:
        """On a daemon thread: an executor's would keep the process alive until a download ends."""
        future: Future[Loaded] = Future()

        def load() -> None:
            try:
                future.set_result(self.load(release, reuse))
            except Exception as error:
                future.set_exception(error)

        threading.Thread(target=load, name="loading", daemon=True).start()
        return future

    def _folder_of(self, release: Release) -> Path:
        return cached_copy(self._registry, release, self._settings.cache_dir) if self._registry else locate("default")


def loading_failure(error: Exception) -> str:
    """No document is involved in loading, so a library's message may be shown."""
    return str(error) if isinstance(error, LatentscanError | DetectorError) else f"{type(error).__name__}: {error}"
