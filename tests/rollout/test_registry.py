import json
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from latentscan.errors import LatentscanError
from latentscan.registry.cache import cached_copy, fresh_copy
from latentscan.registry.operations import Operator
from latentscan.registry.pointer import Event, Pointer, Release
from latentscan.registry.storage import LostRace, RegistryUnreachable, open_storage
from latentscan.registry.versions import Registry
from latentscan_models.bundle.manifest import MANIFEST_FILE, WEIGHTS_FILE, verify
from latentscan_models.errors import BundleError


@pytest.fixture(params=["folder", "s3"])
def url(request, tmp_path):
    if request.param == "folder":
        return str(tmp_path / "registry")
    return f"s3://{request.getfixturevalue('s3_bucket')}/team/bundles/"


def release(version):
    return Release(version=version, digest="0" * 64)


def test_a_published_bundle_comes_back_whole_under_its_new_name(url, bundles):
    registry = Registry(url)
    with fresh_copy(registry, registry.publish(bundles["strict"], "v1")) as folder:
        assert verify(folder) == verify(bundles["strict"]).model_copy(update={"version": "v1"})
        assert (folder / WEIGHTS_FILE).read_bytes() == (bundles["strict"] / WEIGHTS_FILE).read_bytes()


def test_a_version_cannot_be_published_twice(url, bundles):
    registry = Registry(url)
    first = registry.publish(bundles["strict"], "v1")
    with pytest.raises(LatentscanError, match="already published"):
        registry.publish(bundles["lenient"], "v1")
    assert registry.publication("v1").release == first


def test_of_two_who_publish_one_name_at_once_one_wins_with_its_own_files(url, bundles, monkeypatch):
    slow, quick = Registry(url), Registry(url)
    write = slow._storage.write

    def write_after_the_other(key, content):
        monkeypatch.setattr(slow._storage, "write", write)
        quick.publish(bundles["strict"], "v1")
        write(key, content)

    monkeypatch.setattr(slow._storage, "write", write_after_the_other)
    with pytest.raises(LatentscanError, match="already published"):
        slow.publish(bundles["lenient"], "v1")
    with fresh_copy(slow, slow.publication("v1").release) as folder:
        assert verify(folder).threshold == verify(bundles["strict"]).threshold


def test_a_half_finished_upload_is_invisible_and_can_be_repeated(url, bundles, monkeypatch):
    registry = Registry(url)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(registry._storage, "swap", lambda *_, **__: 1 / 0)
        registry.publish(bundles["strict"], "v1")
    assert registry.publications() == []
    with pytest.raises(LatentscanError, match="not published"):
        Operator(registry, None).promote("v1")
    registry.publish(bundles["lenient"], "v1")
    assert Operator(registry, None).promote("v1").active.version == "v1"


def test_the_slower_of_two_operators_is_refused_and_changes_nothing(url, bundles):
    registry, other = Registry(url), Operator(Registry(url), None)
    for version in ("v1", "v2", "v3"):
        registry.publish(bundles["strict"], version)
        other.promote(version)

    def roll_back_just_after_the_other(pointer):
        other.rollback()
        return pointer.rolled_back().rolled_back()

    with pytest.raises(LostRace, match="your change was not made"):
        registry.change_pointer(roll_back_just_after_the_other)
    assert registry.pointer().active.version == "v2"


def test_one_of_many_simultaneous_writers_to_a_folder_wins(tmp_path):
    start = threading.Barrier(8)

    def promote(number):
        def change(pointer):
            start.wait()
            return pointer.promoted(release(f"v{number}"))

        return Registry(str(tmp_path)).change_pointer(change)

    with ThreadPoolExecutor(8) as pool:
        attempts = [pool.submit(promote, number) for number in range(8)]
    assert [each.result() for each in attempts if not each.exception()] == [Registry(str(tmp_path)).pointer()]


def test_a_write_that_s3_repeats_is_no_conflict(s3_bucket):
    storage = open_storage(f"s3://{s3_bucket}")
    storage.swap("key", b"mine", None)
    storage.swap("key", b"mine", None)
    with pytest.raises(LostRace):
        storage.swap("key", b"theirs", None)


@pytest.mark.parametrize("ignored", ["IfMatch", "IfNoneMatch"])
def test_a_server_that_ignores_conditions_is_refused(s3_bucket, bundles, ignored):
    registry = Registry(f"s3://{s3_bucket}")
    events = registry._storage._s3.meta.events
    events.register("before-parameter-build.s3.PutObject", lambda params, **_: params.pop(ignored, None) and None)
    with pytest.raises(LatentscanError, match="ignores conditional writes"):
        registry.publish(bundles["strict"], "v1")


def test_listing_follows_pages_and_keeps_to_its_prefix(s3_bucket, bundles):
    registry = Registry(f"s3://{s3_bucket}/a")
    versions = [f"v{number}" for number in (5, 4, 3, 2, 1)]
    for version in versions:
        registry.publish(bundles["strict"], version)
    Registry(f"s3://{s3_bucket}/ab").publish(bundles["strict"], "neighbour")
    events = registry._storage._s3.meta.events
    events.register("before-parameter-build.s3.ListObjectsV2", lambda params, **_: params.update(MaxKeys=2))
    assert [each.release.version for each in registry.publications()] == versions


def test_a_registry_that_does_not_exist_is_an_error_and_not_an_empty_one(tmp_path, s3_server):
    for url in (str(tmp_path / "unmounted"), "s3://no-such-bucket/prefix"):
        for read in (Registry(url).pointer, Registry(url).publications):
            with pytest.raises(RegistryUnreachable):
                read()


@pytest.mark.parametrize("name", ["", "../up", "a/b", ".hidden", "v1\n", "x" * 65, "\x1b[2J"])
def test_a_name_that_is_unsafe_as_a_path_or_in_a_terminal_is_refused(tmp_path, bundles, name):
    with pytest.raises(LatentscanError, match="cannot name a version"):
        Registry(str(tmp_path)).publish(bundles["strict"], name)
    assert not list(tmp_path.iterdir())


def test_a_damaged_folder_is_not_published(tmp_path, bundles):
    damaged = shutil.copytree(bundles["strict"], tmp_path / "damaged")
    (damaged / WEIGHTS_FILE).write_bytes(b"cut short")
    with pytest.raises(BundleError):
        Registry(str(tmp_path / "registry")).publish(damaged, "v1")


@pytest.mark.parametrize("damage", ["weights", "threshold", "missing"])
def test_a_version_that_changed_in_the_registry_is_neither_promoted_nor_shadowed(
    registry, registry_folder, corrupt, damage
):
    operator = Operator(registry, None)
    before = operator.promote("lenient")
    (folder,) = registry_folder.glob("bundles/strict/*")
    if damage == "weights":
        corrupt("strict")
    elif damage == "threshold":
        manifest = json.loads((folder / MANIFEST_FILE).read_text())
        (folder / MANIFEST_FILE).write_text(json.dumps(manifest | {"threshold": 5}))
    else:
        (folder / WEIGHTS_FILE).unlink()
    for change in (lambda: operator.promote("strict"), lambda: operator.shadow("strict", 1)):
        with pytest.raises(LatentscanError, match="strict fails verification"):
            change()
    assert registry.pointer() == before


def test_a_corrupt_active_version_can_be_rolled_back(registry, corrupt):
    operator = Operator(registry, None)
    operator.promote("lenient")
    operator.promote("strict")
    corrupt("strict")
    assert operator.rollback().active.version == "lenient"


def test_if_active_keeps_a_second_operator_from_going_back_twice(registry):
    operator = Operator(registry, None)
    for version in ("lenient", "foreign", "strict"):
        operator.promote(version)
    operator.rollback(if_active="strict")
    with pytest.raises(LatentscanError, match="is foreign, not strict"):
        operator.rollback(if_active="strict")
    assert [(change.action, change.version, change.replaced) for change in registry.history()[2:]] == [
        ("publish", "foreign", None),
        ("promote", "lenient", None),
        ("promote", "foreign", "lenient"),
        ("promote", "strict", "foreign"),
        ("rollback", "foreign", "strict"),
    ]


def test_a_damaged_pointer_is_named_and_left_alone(registry, registry_folder):
    (registry_folder / "pointer.json").write_text('{"format": 2}')
    with pytest.raises(LatentscanError, match=r"pointer\.json is damaged, or was written by a newer"):
        Operator(registry, None).promote("strict")
    assert (registry_folder / "pointer.json").read_text() == '{"format": 2}'


def test_the_cache_serves_without_the_registry_and_replaces_a_damaged_copy(registry, registry_folder, tmp_path):
    strict = registry.publication("strict").release
    folder = cached_copy(registry, strict, tmp_path / "cache")
    (folder / WEIGHTS_FILE).write_bytes(b"bit rot")
    assert verify(cached_copy(registry, strict, tmp_path / "cache")).version == "strict"
    shutil.rmtree(registry_folder)
    assert cached_copy(registry, strict, tmp_path / "cache") == folder


def test_workers_can_fill_one_cache_at_once(registry, tmp_path):
    strict = registry.publication("strict").release
    for round_ in range(10):
        with ThreadPoolExecutor(6) as pool:
            (folder,) = set(pool.map(cached_copy, [registry] * 6, [strict] * 6, [tmp_path / str(round_)] * 6))
        assert list(folder.parent.iterdir()) == [folder]


def test_a_clock_that_is_behind_still_gives_a_later_pointer():
    tomorrow = Event(at=datetime.now(UTC) + timedelta(days=1), by="fast clock", action="promote", version="a")
    assert Pointer(active=release("a"), history=(tomorrow,)).promoted(release("b")).changed_at > tomorrow.at


@given(st.lists(st.tuples(st.sampled_from(["promote", "rollback", "shadow", "unshadow"]), st.sampled_from("abc"))))
def test_any_series_of_changes_behaves_as_a_stack_and_survives_storage(steps):
    pointer, stack, withdrawn = Pointer(), [], set()
    for action, version in steps:
        if action == "promote":
            pointer = pointer.promoted(release(version))
            stack += [version] * (stack[-1:] != [version])
        elif action == "rollback" and len(stack) > 1:
            pointer = pointer.rolled_back()
            withdrawn.add(stack.pop())
        elif action == "rollback":
            with pytest.raises(LatentscanError, match="no earlier version"):
                pointer.rolled_back()
        elif action == "shadow" and stack and stack[-1] != version:
            pointer = pointer.shadowed(release(version), 0.5)
        else:
            pointer = pointer.unshadowed()
        withdrawn -= set(stack[-1:])
        assert pointer.active == (release(stack[-1]) if stack else None)
        assert pointer.shadow is None or pointer.shadow != pointer.active
    assert pointer.withdrawn == withdrawn
    assert Pointer.model_validate_json(pointer.model_dump_json()) == pointer


@pytest.mark.parametrize("refused", ['"', "0123456789abcdef"])
def test_promotions_work_whether_the_server_matches_tags_with_quotes_or_without(s3_bucket, bundles, refused):
    def match_one_way(params, **_):
        if "IfMatch" in params:
            tag = "0" * 32 if params["IfMatch"][0] in refused else params["IfMatch"].strip('"')
            params["IfMatch"] = f'"{tag}"'

    registry = Registry(f"s3://{s3_bucket}")
    registry._storage._s3.meta.events.register("before-parameter-build.s3.PutObject", match_one_way)
    for version in ("v1", "v2"):
        registry.publish(bundles["strict"], version)
        assert Operator(registry, None).promote(version).active == registry.pointer().active
    with pytest.raises(LostRace):
        registry._storage.swap("pointer.json", b"{}", '"' + "1" * 32 + '"')


@pytest.mark.parametrize(
    "url",
    [
        "s3://KEY:hunter2@bucket/prefix",
        "s3://KEY:hunter2/and+more@bucket",
        "s3://hunter2@bucket",
        "s3://bucket/prefix?secret=hunter2",
        "s3:/KEY:hunter2@bucket",
        "KEY:hunter2@bucket",
        "https://KEY:hunter2@example.com/bucket",
    ],
)
def test_a_url_with_credentials_is_refused_without_repeating_them(url):
    with pytest.raises(LatentscanError, match="AWS_SECRET_ACCESS_KEY") as refusal:
        Registry(url)
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize("scheme", ["http://", ""])
def test_a_login_in_the_endpoint_stays_out_of_errors(s3_server, monkeypatch, scheme):
    monkeypatch.setenv("AWS_ENDPOINT_URL", s3_server.url.replace("http://", f"{scheme}KEY:hunter2@"))
    s3_server.kill()
    with pytest.raises(RegistryUnreachable) as refusal:
        Registry("s3://bucket").pointer()
    assert "hunter2" not in str(refusal.value)
