import gc
import shutil
import threading
import weakref

import pytest
from botocore.client import BaseClient

from latentscan.errors import LatentscanError
from latentscan.registry.mirror import copy_pointer, read_mirror
from latentscan.registry.operations import Operator
from latentscan.registry.versions import Registry
from latentscan.store.policies import ladder_of
from latentscan.worker.loading import Loader
from services import eventually, execute


def backbone_of(worker):
    return worker.follower.active.scorer.runners[0].backbone


def test_a_promotion_takes_effect_between_batches_and_keeps_the_backbone(operator, follow, answer):
    worker = follow()
    backbone = backbone_of(worker)
    with worker.once_scored(lambda: (operator.promote("strict"), worker.reaches(bundle="strict"))):
        worker.send("in hand")
    worker.send("next")
    assert (answer("in hand"), answer("next")) == (("clean", "lenient"), ("injected", "strict"))
    assert backbone_of(worker) is backbone


def test_another_backbone_replaces_the_old_one_in_memory(operator, follow, request):
    operator.shadow("strict", 1)
    worker = follow()
    worker.reaches(shadow="strict")
    worker.send("warm")
    operator.unshadow()
    old = weakref.ref(backbone_of(worker))
    gc.disable()  # a busy worker may go hours without a full collection
    request.addfinalizer(gc.enable)
    operator.promote("foreign")
    worker.reaches(bundle="foreign")
    eventually(lambda: old() is None, 30)


def test_a_corrupt_version_leaves_the_worker_on_its_last_good_one_until_repaired(
    operator, registry, follow, corrupt, answer
):
    worker = follow()
    repair = corrupt("strict")
    registry.change_pointer(lambda pointer: pointer.promoted(registry.publication("strict").release))
    assert "strict fails verification" in worker.problem("bundle")
    assert worker.report().obstacle is None
    worker.send("meanwhile")
    assert answer("meanwhile") == ("clean", "lenient")
    repair()
    worker.reaches(bundle="strict", problems={})
    worker.finish_rescan()
    assert answer("meanwhile") == ("injected", "strict")


def test_a_version_whose_backbone_is_missing_leaves_the_worker_on_its_last_good_one(
    operator, registry, follow, bundles, tmp_path
):
    from latentscan_models.bundle.manifest import MANIFEST_FILE, verify

    folder = shutil.copytree(bundles["strict"], tmp_path / "orphan")
    manifest = verify(folder)
    stage = manifest.stages[0]
    orphaned = stage.changed(backbone=stage.backbone.changed(name=str(tmp_path)))
    (folder / MANIFEST_FILE).write_text(manifest.with_stage(0, orphaned).to_json())
    registry.publish(folder, "orphan")
    worker = follow()
    operator.promote("orphan")
    assert "Cannot load orphan" in worker.problem("bundle")
    assert worker.report().bundle == "lenient"
    operator.rollback()
    worker.reaches(bundle="lenient", wanted_bundle="lenient", problems={})


def test_a_slow_load_delays_no_later_promotion_and_is_dropped(operator, follow, monkeypatch):
    worker = follow()
    load, may_finish, finished = Loader.load, threading.Event(), threading.Event()

    def load_foreign_slowly(self, release, reuse):
        bundle = load(self, release, reuse)
        if release.version == "foreign":
            may_finish.wait(60)
            finished.set()
        return bundle

    monkeypatch.setattr(Loader, "load", load_foreign_slowly)
    operator.promote("foreign")
    worker.reaches(bundle="lenient", wanted_bundle="foreign")
    operator.promote("strict")
    worker.reaches(bundle="strict")
    assert not finished.is_set()
    may_finish.set()
    operator.shadow("lenient", 1)
    worker.reaches(shadow="lenient")
    assert (finished.is_set(), worker.report().bundle) == (True, "strict")


def test_a_worker_waits_for_the_first_promotion(registry, follow):
    worker = follow(wait=False)
    assert "No version is active" in worker.problem("registry")
    assert worker.starter.is_alive()
    assert "No version is active" in worker.report().obstacle
    Operator(registry, None).promote("strict")
    worker.reaches(bundle="strict", problems={})


def test_without_the_registry_workers_go_on_and_start_from_the_cache_or_wait(
    operator, registry_folder, follow, answer, tmp_path
):
    running = follow()
    away = registry_folder.rename(tmp_path / "away")
    assert "Cannot use the registry" in running.problem("registry")
    running.send("during the outage")
    assert answer("during the outage") == ("clean", "lenient")
    assert follow().report().bundle == "lenient"
    uncached = follow(wait=False, cache_dir=tmp_path / "empty")
    assert "Cannot load lenient" in uncached.problem("bundle")
    assert uncached.report().bundle is None
    away.rename(registry_folder)
    uncached.reaches(bundle="lenient", problems={})


def test_a_rollback_reaches_a_worker_that_is_cut_off_from_the_registry(operator, registry_folder, follow, tmp_path):
    mount = tmp_path / "mount"
    mount.symlink_to(registry_folder)
    worker = follow(bundles_url=str(mount))
    operator.promote("strict")
    worker.reaches(bundle="strict")
    mount.unlink()
    operator.rollback()
    worker.reaches(bundle="lenient")


def test_a_worker_mends_the_mirror_after_a_command_that_never_reached_postgres(
    operator, registry, follow, answer, database_url
):
    worker = follow()
    without_postgres = Operator(registry, None)
    without_postgres.promote("strict")
    worker.reaches(bundle="strict")
    worker.send("seen by strict alone")
    without_postgres.rollback()
    worker.reaches(bundle="lenient")
    eventually(lambda: execute(database_url, "SELECT count(*) FROM latentscan.rescan_queue") == [(1,)], 30)
    worker.finish_rescan()
    assert answer("seen by strict alone") == ("clean", "lenient")


def test_a_rollback_goes_through_while_postgres_is_down(operator, registry, follow, postgres_server, engine):
    operator.promote("strict")
    worker = follow()
    postgres_server.kill()
    assert operator.rollback().active.version == "lenient"
    assert "Cannot reach Postgres" in operator.database_error
    assert worker.problem("database") == worker.report().obstacle
    postgres_server.start()
    worker.reaches(bundle="lenient", problems={})
    assert read_mirror(engine).active.version == "lenient"


def test_a_slow_writer_cannot_put_an_older_pointer_back(operator, engine):
    before = read_mirror(engine)
    older = operator.promote("strict")
    operator.rollback()
    assert not copy_pointer(engine, older, replacing=before)
    assert read_mirror(engine).active.version == "lenient"


def test_a_registry_restored_from_a_backup_is_followed(operator, registry_folder, follow, engine, tmp_path):
    backup = shutil.copy(registry_folder / "pointer.json", tmp_path)
    operator.promote("strict")
    worker = follow()
    shutil.move(backup, registry_folder / "pointer.json")
    worker.reaches(bundle="lenient", problems={})
    assert read_mirror(engine).active.version == "lenient"


def test_workers_with_two_registries_do_not_take_turns(operator, bundles, follow, engine, tmp_path):
    newer = Registry(str(tmp_path / "newer"))
    newer.publish(bundles["strict"], "v9")
    Operator(newer, None).promote("v9")
    follow(bundles_url=newer.url)
    assert "another registry" in follow().problem("registry")
    assert read_mirror(engine).active.version == "v9"


def test_a_name_reused_for_other_weights_is_refused_by_commands_and_workers(
    operator, registry_folder, bundles, follow, engine, answer
):
    worker = follow()
    shutil.rmtree(registry_folder)
    rebuilt = Registry(str(registry_folder))
    rebuilt.publish(bundles["strict"], "lenient")
    with pytest.raises(LatentscanError, match="as another bundle"):
        Operator(rebuilt, engine).promote("lenient")
    assert rebuilt.pointer().active is None
    Operator(rebuilt, None).promote("lenient")
    eventually(lambda: "as another bundle" in worker.problem("registry"), 30)
    worker.send("after the mix-up")
    assert answer("after the mix-up") == ("clean", "lenient")


def test_the_shipped_default_serves_only_where_no_registry_is_set(follow, bundles, engine, tmp_path, monkeypatch):
    monkeypatch.setattr("latentscan.worker.loading.locate", {"default": bundles["strict"]}.get)
    assert follow().report().bundle == read_mirror(engine).active.version == "tiny"
    mistyped = follow(wait=False, bundles_url=str(tmp_path / "mistyped"))
    assert "Cannot use the registry" in mistyped.problem("registry")
    assert (mistyped.report().bundle, mistyped.report().wanted_bundle) == (None, None)


def test_workers_only_read_from_s3_and_outlast_it(s3_bucket, s3_server, bundles, follow, answer, monkeypatch):
    registry = Registry(f"s3://{s3_bucket}")
    for version in ("lenient", "strict"):
        registry.publish(bundles[version], version)
    Operator(registry, None).promote("lenient")
    Operator(registry, None).shadow("strict", 1)
    calls, call = set(), BaseClient._make_api_call
    monkeypatch.setattr(BaseClient, "_make_api_call", lambda self, name, to: calls.add(name) or call(self, name, to))
    worker = follow(bundles_url=registry.url)
    worker.reaches(shadow="strict")
    s3_server.kill()
    assert "Cannot use the registry" in worker.problem("registry")
    worker.send("during the outage")
    assert answer("during the outage") == ("clean", "lenient")
    assert (worker.report().shadow, calls) == ("strict", {"GetObject"})


def test_promotion_gives_postgres_the_ladders_before_any_worker_runs(operator, engine):
    assert ladder_of(engine, "content") == ladder_of(engine, "instructions") == [0.01]
