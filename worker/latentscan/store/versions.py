"""Postgres's mirror of which bundle version is active, so that plain SQL gets the same answers as the client."""

from datetime import datetime

from sqlalchemy import Connection, select, text
from sqlalchemy.dialects.postgresql import insert

from latentscan.store.database import lock
from latentscan.store.errors import StoreError
from latentscan.store.schema import bundles, mirror

# A verdict can flip only where one side is not clean. Those rows are few and indexed, so the rest are never read.
REFRESH_FLIPPED = text("""
    SELECT latentscan.refresh(ARRAY(
        SELECT v.content_hash FROM latentscan.verdicts v JOIN latentscan.documents d USING (content_hash)
        WHERE v.bundle = :version AND v.injected AND d.verdict <> 'injected'
        UNION
        SELECT v.content_hash FROM latentscan.verdicts v JOIN latentscan.documents d USING (content_hash)
        WHERE v.bundle = :version AND NOT v.injected AND d.verdict <> 'clean'
    ), 'rollout')
""")


def register(connection: Connection, version: str, digest: str) -> None:
    """Note a version's digest. One name for two bundles would mix their verdicts, so that is refused."""
    stored = select(bundles.c.digest).where(bundles.c.version == version)
    if connection.scalar(stored) is None:
        lock(connection)
        connection.execute(insert(bundles).values(version=version, digest=digest).on_conflict_do_nothing())
    if connection.scalar(stored) != digest:
        raise StoreError(f"The database knows version {version!r} as another bundle. Publish under a new version.")


def lock_mirror(connection: Connection) -> tuple[str | None, datetime | None]:
    """Hold off all writers until this transaction ends. Gives the active version and when the registry set it."""
    lock(connection)
    row = connection.execute(select(mirror)).one()
    return row.active, row.pointer_changed_at


def activate(connection: Connection, version: str) -> None:
    """Make a registered version's verdicts current, those that it gave as a shadow too."""
    active, _ = lock_mirror(connection)
    if active == version:
        return
    connection.execute(mirror.update().values(active=version))
    next_activation = text("(SELECT max(activation) + 1 FROM latentscan.bundles)")
    connection.execute(bundles.update().where(bundles.c.version == version).values(activation=next_activation))
    connection.execute(REFRESH_FLIPPED, {"version": version})
