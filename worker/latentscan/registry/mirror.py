"""Copying the registry's pointer into Postgres. The registry decides; commands and workers all copy.

No transaction spans the two. If a command dies between them, the next worker to poll makes the copy.
"""

from datetime import datetime
from typing import NamedTuple

from sqlalchemy import Engine, select

from latentscan.registry.pointer import NEVER, Pointer, Release
from latentscan.store import versions
from latentscan.store.database import autocommit
from latentscan.store.schema import bundles, mirror
from latentscan_models.bundle.manifest import Manifest


class Mirrored(NamedTuple):
    active: Release | None
    changed_at: datetime  # NEVER for the shipped default, which no pointer names


def read_mirror(engine: Engine) -> Mirrored:
    query = select(mirror.c.active, mirror.c.pointer_changed_at, bundles.c.digest).join_from(mirror, bundles)
    with autocommit(engine) as connection:
        row = connection.execute(query).one_or_none()
    if row is None:
        return Mirrored(None, NEVER)
    return Mirrored(Release(version=row.active, digest=row.digest), row.pointer_changed_at or NEVER)


def register(engine: Engine, release: Release, manifest: Manifest | None = None) -> None:
    """Refuse a release whose name the database knows as another bundle. The manifest gives policies their ladders."""
    with engine.begin() as connection:
        versions.register(connection, release.version, release.digest, manifest)


def copy_pointer(engine: Engine, pointer: Pointer, replacing: Mirrored | None = None) -> bool:
    """Mirror the pointer unless Postgres holds a later one, so that a slow writer undoes nothing. True if it stands.

    `replacing` is what the mirror held *before* the pointer was read. A later time there cannot come from this
    registry as it now is (it was swapped or restored), so that state gives way.
    """
    if pointer.active is None:
        return False
    with engine.begin() as connection:
        active, changed_at = versions.lock_mirror(connection)
        changed_at = changed_at or NEVER
        gives_way = replacing is not None and replacing.changed_at == changed_at
        if active is None or pointer.changed_at > changed_at or gives_way:
            versions.register(connection, pointer.active.version, pointer.active.digest)
            versions.activate(connection, pointer.active.version)
            connection.execute(mirror.update().values(pointer_changed_at=pointer.changed_at))
        elif (active, changed_at) != (pointer.active.version, pointer.changed_at):
            return False
        versions.withdraw(connection, pointer.withdrawn)
    return True
