"""The registry of bundle versions.

pointer.json            the active and shadow versions and their history; changed by conditional write
versions/V.json         says that V exists and what its digest is; written once, after all of V's files
bundles/V/DIGEST/...    V's files. Two people who publish one name at once write to different places
"""

import hashlib
import re
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal, TypeVar

from pydantic import BaseModel, ValidationError

from latentscan.errors import LatentscanError
from latentscan.registry.pointer import VERSION_PATTERN, Event, Pointer, Release, whoami
from latentscan.registry.storage import LostRace, open_storage
from latentscan.settings import Settings
from latentscan_models.bundle.manifest import MANIFEST_FILE, Manifest, verify
from latentscan_models.errors import BundleError

POINTER_KEY = "pointer.json"
Model = TypeVar("Model", bound=BaseModel)


class Publication(BaseModel, frozen=True):
    format: Literal[1] = 1
    release: Release
    at: datetime
    by: str
    backbone: str
    false_alarm_rate: float


class _Listing(BaseModel):
    """The part of a manifest that is the same in every format."""

    checksums: dict[str, str]


def digest_of(manifest: bytes) -> str:
    return hashlib.sha256(manifest).hexdigest()


class Registry:
    def __init__(self, url: str | None) -> None:
        if not url:
            raise LatentscanError("Set LATENTSCAN_BUNDLES_URL to s3://bucket/prefix or to a folder.")
        self.url = url
        self._storage = open_storage(url)

    def publish(self, folder: Path, version: str) -> Release:
        _check_name(version)
        manifest = verify(folder).model_copy(update={"version": version})
        files = {name: (folder / name).read_bytes() for name in manifest.checksums}
        files[MANIFEST_FILE] = manifest.to_json().encode()
        publication = Publication(
            release=Release(version=version, digest=digest_of(files[MANIFEST_FILE])),
            at=datetime.now(UTC),
            by=whoami(),
            backbone=", ".join(source.name for source in manifest.backbones),
            false_alarm_rate=manifest.calibration.false_alarm_rate,
        )
        taken = LatentscanError(f"{version} is already published, and a version never changes. Choose another name.")
        self._storage.prepare_to_write()
        if self._storage.read(_version_key(version)):
            raise taken
        for name, content in files.items():
            self._storage.write(_file_key(publication.release, name), content)
        try:
            self._storage.swap(_version_key(version), _encode(publication), expected_tag=None)
        except LostRace:
            raise taken from None
        return publication.release

    def publication(self, version: str) -> Publication:
        _check_name(version)
        publication, _ = self._read(_version_key(version), Publication)
        if publication is None or publication.release.version != version:  # some file systems ignore letter case
            raise LatentscanError(f"{version} is not published. See `latentscan bundle list`.")
        return publication

    def publications(self) -> list[Publication]:
        """Every version, the oldest first."""
        versions = [name.removesuffix(".json") for name in self._storage.names("versions") if name.endswith(".json")]
        with ThreadPoolExecutor(10) as pool:  # as many as boto3 keeps connections
            return sorted(pool.map(self.publication, versions), key=lambda publication: publication.at)

    def history(self) -> list[Event]:
        published = [Event(at=p.at, by=p.by, action="publish", version=p.release.version) for p in self.publications()]
        return sorted([*published, *self.pointer().history], key=lambda change: change.at)

    def pointer(self) -> Pointer:
        return self._read(POINTER_KEY, Pointer)[0] or Pointer()

    def change_pointer(self, change: Callable[[Pointer], Pointer]) -> Pointer:
        """A lost race is never retried: two operators who each roll back once must not go back two versions."""
        before, tag = self._read(POINTER_KEY, Pointer)
        after = change(before or Pointer())
        if after != (before or Pointer()):
            self._storage.prepare_to_write()
            try:
                self._storage.swap(POINTER_KEY, _encode(after), tag)
            except LostRace:
                raise LostRace(
                    "Someone else changed the registry at the same moment, so your change was not made. "
                    "See `latentscan bundle history`."
                ) from None
        return after

    def download(self, release: Release, folder: Path) -> None:
        """Write a release's files as the registry has them. `verify_release` says whether they are right."""
        content = self._download_file(release, MANIFEST_FILE, folder)
        _check_digest(release, content)  # before trusting the file names in it
        try:
            manifest = _Listing.model_validate_json(content)
        except ValidationError:
            return  # verification explains what is wrong with it
        for name in manifest.checksums:
            self._download_file(release, name, folder)

    def _download_file(self, release: Release, name: str, folder: Path) -> bytes:
        blob = self._storage.read(_file_key(release, name)) if Path(name).name == name else None
        if blob is None:
            raise BundleError(f"the registry lacks its file {name!r}")
        (folder / name).write_bytes(blob.content)
        return blob.content

    def _read(self, key: str, kind: type[Model]) -> tuple[Model | None, str | None]:
        blob = self._storage.read(key)
        try:
            return (kind.model_validate_json(blob.content), blob.tag) if blob else (None, None)
        except ValidationError:
            raise LatentscanError(f"The registry's {key} is damaged, or was written by a newer latentscan.") from None


def configured_registry(settings: Settings) -> Registry | None:
    return Registry(settings.bundles_url) if settings.bundles_url else None


def verify_release(release: Release, folder: Path) -> Manifest:
    manifest = verify(folder)
    _check_digest(release, (folder / MANIFEST_FILE).read_bytes())
    return manifest


def _check_digest(release: Release, manifest: bytes) -> None:
    if digest_of(manifest) != release.digest:
        raise BundleError("its manifest is not the one that was published")


def _check_name(version: str) -> None:
    if not re.fullmatch(VERSION_PATTERN, version):
        raise LatentscanError(
            f"{version!r} cannot name a version. Use up to 64 letters, digits and . _ + -, a letter or digit first."
        )


def _version_key(version: str) -> str:
    return f"versions/{version}.json"


def _file_key(release: Release, name: str) -> str:
    return f"bundles/{release.version}/{release.digest}/{name}"


def _encode(record: BaseModel) -> bytes:
    return record.model_dump_json(indent=1).encode()
