"""Verified copies of a registry's bundles on local disk, which any number of workers may share."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from latentscan.errors import LatentscanError
from latentscan.registry.pointer import Release
from latentscan.registry.versions import Registry, verify_release
from latentscan_models.errors import BundleError


@contextmanager
def fresh_copy(registry: Registry, release: Release, parent: Path | None = None) -> Iterator[Path]:
    """A temporary folder with the release as the registry holds it now, verified."""
    with TemporaryDirectory(prefix=".download-", dir=parent) as temporary:
        folder = Path(temporary) / release.version
        folder.mkdir()
        try:
            registry.download(release, folder)
            verify_release(release, folder)
        except BundleError as error:
            cause = str(error).replace(f"the bundle in {folder}", "it").replace(f"{folder}/", "")
            raise LatentscanError(f"{release.version} fails verification: {cause}") from error
        yield folder


def cached_copy(registry: Registry, release: Release, cache_dir: Path) -> Path:
    """The release's folder in the cache. The registry is read only if there is no sound copy."""
    # A folder for each registry: a worker given the wrong URL must wait, not run what another registry held.
    folder = cache_dir / "bundles" / hashlib.sha256(registry.url.encode()).hexdigest()[:16] / release.digest
    if not _is_sound(release, folder):
        folder.parent.mkdir(parents=True, exist_ok=True)
        with fresh_copy(registry, release, folder.parent) as download:
            folder.mkdir(exist_ok=True)
            for file in list(download.iterdir()):  # one by one, so that a copy in use is never absent
                file.replace(folder / file.name)
        verify_release(release, folder)
    return folder


def _is_sound(release: Release, folder: Path) -> bool:
    try:
        verify_release(release, folder)
    except (BundleError, OSError):
        return False
    return True
