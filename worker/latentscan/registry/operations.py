"""What an operator does to the registry, and the work in Postgres that follows from it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from sqlalchemy import Engine

from latentscan.errors import LatentscanError
from latentscan.registry.cache import fresh_copy
from latentscan.registry.mirror import copy_pointer, read_mirror, register
from latentscan.registry.pointer import Pointer, Release
from latentscan.registry.versions import Registry
from latentscan.store import rescans
from latentscan.store.errors import SchemaMismatch, StoreUnavailable
from latentscan_models.bundle.manifest import verify


class Operator:
    """Postgres is optional here, so that its outage cannot stand in the way of a rollback. Workers make up for it."""

    def __init__(self, registry: Registry, engine: Engine | None) -> None:
        self._registry = registry
        self._engine = engine
        self.database_error: str | None = None

    def promote(self, version: str, if_active: str | None = None) -> Pointer:
        release = self._registry.publication(version).release
        return self._change(lambda pointer: pointer.promoted(release), if_active)

    def rollback(self, if_active: str | None = None) -> Pointer:
        return self._change(Pointer.rolled_back, if_active)

    def shadow(self, version: str, share: float) -> Pointer:
        release = self._registry.publication(version).release
        return self._change(lambda pointer: pointer.shadowed(release, share))

    def unshadow(self) -> Pointer:
        return self._change(Pointer.unshadowed)

    def _change(self, change: Callable[[Pointer], Pointer], if_active: str | None = None) -> Pointer:
        def checked(before: Pointer) -> Pointer:
            active = before.active.version if before.active else "none"
            if if_active not in (None, active):
                raise LatentscanError(f"The active version is {active}, not {if_active}. Nothing was changed.")
            after = change(before)
            for old, new in ((before.active, after.active), (before.shadow, after.shadow)):
                if new and new != old:
                    self._verify(new)
            return after

        mirrored = None
        with self._unless_database_is_down():
            mirrored = read_mirror(self._engine) if self._engine else None
        pointer = self._registry.change_pointer(checked)
        with self._unless_database_is_down():
            if self._engine:
                copy_pointer(self._engine, pointer, replacing=mirrored)
                rescans.queue_withdrawn(self._engine)
                rescans.drop_other_shadows(self._engine, pointer.shadow.version if pointer.shadow else None)
        return pointer

    def _verify(self, release: Release) -> None:
        """The registry's copy, never a cached one: it is what workers will get."""
        with fresh_copy(self._registry, release) as folder, self._unless_database_is_down():
            if self._engine:
                register(self._engine, release, verify(folder))

    @contextmanager
    def _unless_database_is_down(self) -> Iterator[None]:
        try:
            yield
        except (StoreUnavailable, SchemaMismatch) as error:
            self.database_error = str(error)
            self._engine = None


def rescan_target(engine: Engine, registry: Registry | None, version: str | None, rules: str) -> rescans.Target:
    """The active version unless `version` names the shadow: workers hold no other."""
    shadow = None
    if registry:
        pointer = registry.pointer()
        copy_pointer(engine, pointer)
        shadow = pointer.shadow
    active = read_mirror(engine).active
    if active is None:
        raise LatentscanError("No version is active yet. Start a worker, or promote one.")
    if version in (None, active.version):
        return rescans.Target(active.version, rules=rules)
    if shadow and version == shadow.version:
        return rescans.Target(shadow.version, shadow=True, rules=rules)
    raise LatentscanError(f"{version} is neither active nor the shadow. Promote or shadow it first.")
