"""A registry that release 0.3.0 wrote: v1, v2 and v3 were promoted, v3 was rolled back, and v4 is the shadow."""

import json
import shutil
from pathlib import Path

from latentscan.registry.cache import fresh_copy
from latentscan.registry.operations import Operator
from latentscan.registry.versions import Registry
from latentscan_models.bundle.manifest import verify
from services import execute

WRITTEN = Path(__file__).with_name("registry_0_3_0")


def test_every_version_and_event_is_read_and_the_pointer_is_written_back_unchanged():
    registry = Registry(str(WRITTEN))
    pointer = registry.pointer()
    assert json.loads(pointer.model_dump_json()) == json.loads((WRITTEN / "pointer.json").read_text())
    assert (pointer.active.version, pointer.shadow.version, pointer.shadow_share) == ("v2", "v4", 0.25)
    assert [(event.action, event.version, event.by) for event in registry.history()] == [
        *(("publish", version, "ada@ops-1") for version in ("v1", "v2", "v3", "v4")),
        *(("promote", version, "ada@ops-1") for version in ("v1", "v2", "v3")),
        ("rollback", "v2", "ada@ops-1"),
        ("shadow", "v4", "ada@ops-1"),
    ]
    for publication in registry.publications():
        with fresh_copy(registry, publication.release) as folder:
            assert verify(folder).version == publication.release.version


def test_workers_follow_it_withdraw_what_it_rolled_back_and_operators_go_on_from_it(
    registry_folder, stand_in, follow, engine, database_url, answer, bundles
):
    shutil.copytree(WRITTEN, registry_folder)
    registry = Registry(str(registry_folder))
    pointer = registry.pointer()
    # As release 0.3.0 left Postgres: it mirrors the pointer, and does not know that v3 was rolled back.
    for activation, version in enumerate(("v3", "v2"), 1):
        row = [version, registry.publication(version).release.digest, activation]
        execute(database_url, "INSERT INTO latentscan.bundles (version, digest, activation) VALUES (%s, %s, %s)", row)
    execute(database_url, "UPDATE latentscan.mirror SET active = 'v2', pointer_changed_at = %s", [pointer.changed_at])

    worker = follow()
    worker.reaches(bundle="v2", shadow="v4")
    assert execute(database_url, "SELECT version FROM latentscan.bundles WHERE withdrawn") == [("v3",)]
    worker.send("INJECT")
    assert answer("INJECT") == ("injected", "v2")
    Operator(registry, engine).rollback()
    worker.reaches(bundle="v1")
    registry.publish(bundles["strict"], "v5")
    Operator(registry, engine).promote("v5")
    worker.reaches(bundle="v5")
