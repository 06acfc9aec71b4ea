"""From a release to a detector that is known to score."""

from __future__ import annotations

import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from sqlalchemy import Engine

from latentscan.errors import LatentscanError
from latentscan.registry.cache import cached_copy
from latentscan.registry.mirror import register
from latentscan.registry.pointer import Pointer, Release
from latentscan.registry.versions import Registry, digest_of
from latentscan.settings import Settings
from latentscan_models.assessment import Assessment
from latentscan_models.bundle.manifest import MANIFEST_FILE, locate, verify
from latentscan_models.errors import DetectorError

if TYPE_CHECKING:
    from latentscan_models.scoring.detector import Detector

Progress = Callable[[int], None]
# Wraps the scoring of that many characters.
Watch = Callable[[int], AbstractContextManager[Progress]]


@dataclass(frozen=True, eq=False)
class Loaded:
    release: Release
    detector: Detector

    def score(self, texts: Mapping[str, str], progress: Progress | None = None) -> dict[str, Assessment]:
        """Assessments under the keys of `texts`."""
        keys, found = list(texts), {}
        for step in self.detector.scan(list(texts.values())):
            found |= {keys[index]: assessment for index, assessment in step.finished.items()}
            if progress:
                progress(step.characters)
        return found

    def probe(self, progress: Progress | None = None) -> None:
        """Raises if the model fails even on a harmless line, so that no document is blamed for it."""
        self.score({"": "The meeting is at noon."}, progress)


class Source:
    """The configured registry or, only where none is configured, the shipped default."""

    def __init__(self, settings: Settings, engine: Engine) -> None:
        self._settings = settings
        self._engine = engine
        self._registry = Registry(settings.bundles_url) if settings.bundles_url else None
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
        """Takes the backbone of `reuse` where that is the same one."""
        register(self._engine, release)
        detector = self._settings.load_scorer(self._folder_of(release), reuse.detector if reuse else None)
        bundle = Loaded(release, detector)
        bundle.probe()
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


def explain(error: Exception, *, trusted: bool = False) -> str:
    """A library's message may quote its input, so it is given only where `trusted` says that this was no document."""
    if isinstance(error, LatentscanError | DetectorError):
        return str(error)
    return f"{type(error).__name__}: {error}" if trusted else type(error).__name__
