"""Which versions are active and shadow, and how they came to be. One object, so that a change and its record are
one conditional write."""

import getpass
import os
import socket
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, Field

from latentscan.errors import LatentscanError

# Safe as a file name, an S3 key, a metric label and in a terminal.
VERSION_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9._+-]{0,63}$"
NEVER = datetime(1970, 1, 1, tzinfo=UTC)

Action = Literal["publish", "promote", "rollback", "shadow", "unshadow"]


class Release(BaseModel, frozen=True):
    version: Annotated[str, Field(pattern=VERSION_PATTERN)]
    digest: Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]  # of the manifest, which holds the other checksums


class Event(BaseModel, frozen=True):
    at: datetime
    by: str
    action: Action
    version: str
    replaced: str | None = None


class Pointer(BaseModel, frozen=True):
    format: Literal[1] = 1
    active: Release | None = None
    shadow: Release | None = None
    shadow_share: Annotated[float, Field(gt=0, le=1)] = 1.0
    earlier: tuple[Release, ...] = ()  # what rollbacks restore, the last first
    history: tuple[Event, ...] = ()

    @property
    def changed_at(self) -> datetime:
        return self.history[-1].at if self.history else NEVER

    @property
    def withdrawn(self) -> set[str]:
        """The versions that were rolled back, and have not been active since."""
        versions = set()
        for event in self.history:
            if event.action == "rollback" and event.replaced:
                versions.add(event.replaced)
            if event.action in ("promote", "rollback"):
                versions.discard(event.version)
        return versions

    def promoted(self, release: Release) -> Self:
        if release == self.active:
            return self
        earlier = (*self.earlier, self.active) if self.active else ()
        return self._activated("promote", release, earlier)

    def rolled_back(self) -> Self:
        if not self.earlier:
            raise LatentscanError("There is no earlier version to roll back to. Promote the version that you want.")
        return self._activated("rollback", self.earlier[-1], self.earlier[:-1])

    def shadowed(self, release: Release, share: float) -> Self:
        if self.active is None:
            raise LatentscanError("No version is active yet, so there is nothing to compare with. Promote one first.")
        if release == self.active:
            raise LatentscanError(f"{release.version} is the active version; a shadow must be another.")
        if not 0 < share <= 1:
            raise LatentscanError("The share must be above 0 and at most 1.")
        return self._after("shadow", release, self.shadow, shadow=release, shadow_share=share)

    def unshadowed(self) -> Self:
        return self._after("unshadow", self.shadow, None, shadow=None) if self.shadow else self

    def _activated(self, action: Action, release: Release, earlier: tuple[Release, ...]) -> Self:
        shadow = None if self.shadow == release else self.shadow
        return self._after(action, release, self.active, active=release, earlier=earlier, shadow=shadow)

    def _after(self, action: Action, release: Release, replaced: Release | None, **fields: Any) -> Self:
        # Times order the pointers, so they must rise even when an operator's clock is behind.
        at = max(datetime.now(UTC), self.changed_at + timedelta(microseconds=1))
        replaced_version = replaced.version if replaced else None
        change = Event(at=at, by=whoami(), action=action, version=release.version, replaced=replaced_version)
        return self.model_copy(update={**fields, "history": (*self.history, change)})


def whoami() -> str:
    try:
        user = getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        user = str(os.getuid())
    return f"{user}@{socket.gethostname()}"
