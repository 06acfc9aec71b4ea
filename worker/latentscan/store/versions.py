"""Postgres's mirror of which bundle version is active, so that plain SQL gets the same answers as the client."""

from collections.abc import Collection
from datetime import datetime

from sqlalchemy import Connection, exists, select, text
from sqlalchemy.dialects.postgresql import insert

from latentscan.store.database import allow_long_work, lock
from latentscan.store.errors import StoreError
from latentscan.store.schema import bundles, mirror, thresholds
from latentscan_models.assessment import KINDS
from latentscan_models.bundle.manifest import Manifest

# A verdict can flip only where one side is not plainly clean. Those texts are few, so the rest are never judged.
REFRESH_FLIPPED = text("""
    SELECT latentscan.refresh(ARRAY(
        SELECT content_hash FROM (
            SELECT content_hash FROM latentscan.contested_verdicts
            UNION SELECT content_hash FROM latentscan.documents WHERE verdict <> 'clean'
        ) doubtful JOIN latentscan.verdicts USING (content_hash)
        WHERE bundle = :version
    ), 'rollout')
""")
REFRESH_ALL = text("""
    SELECT latentscan.refresh(ARRAY(SELECT content_hash FROM latentscan.verdicts WHERE bundle = :version), 'rollout')
""")


def register(connection: Connection, version: str, digest: str, manifest: Manifest | None = None) -> None:
    """Note a version's digest, and its ladders. One name for two bundles would mix their verdicts, so is refused."""
    stored = select(bundles.c.digest).where(bundles.c.version == version)
    if connection.scalar(stored) is None:
        lock(connection)
        connection.execute(insert(bundles).values(version=version, digest=digest).on_conflict_do_nothing())
    if connection.scalar(stored) != digest:
        raise StoreError(f"The database knows version {version!r} as another bundle. Publish under a new version.")
    if manifest and not connection.scalar(select(exists().where(thresholds.c.bundle == version))):
        _record_ladders(connection, version, manifest)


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
    activated = bundles.update().where(bundles.c.version == version)
    connection.execute(activated.values(activation=next_activation, withdrawn=False))
    allow_long_work(connection)
    connection.execute(REFRESH_FLIPPED, {"version": version})


def withdraw(connection: Connection, versions: Collection[str]) -> None:
    """Let nothing pass on the word of versions that were rolled back, and ask for their texts to be rescanned."""
    standing = (
        bundles.c.version.in_(versions),
        ~bundles.c.withdrawn,
        ~exists().where(mirror.c.active == bundles.c.version),
    )
    if not connection.scalar(select(exists().where(*standing))):
        return
    lock(connection)
    allow_long_work(connection)
    marked = bundles.update().where(*standing).values(withdrawn=True, awaits_rescan=True).returning(bundles.c.version)
    for version in connection.scalars(marked).all():
        connection.execute(REFRESH_ALL, {"version": version})


def _record_ladders(connection: Connection, version: str, manifest: Manifest) -> None:
    rungs = [
        {"kind": kind, "rate": rate, "threshold": None if threshold == manifest.threshold_of(kind) else threshold}
        for kind in KINDS
        for rate, threshold in manifest.ladder(kind).items()
    ]
    lock(connection)
    connection.execute(insert(thresholds).values(bundle=version).on_conflict_do_nothing(), rungs)
    allow_long_work(connection)
    connection.execute(REFRESH_FLIPPED, {"version": version})
