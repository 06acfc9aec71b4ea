"""An operator's whole day, through the installed command: two workers, steady traffic, a registry in S3."""

import itertools
import json
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from statistics import median
from urllib.request import urlopen

import boto3
import pytest

from latentscan import Client
from latentscan.monitoring.heartbeat import live_workers
from latentscan.queue import Queue
from latentscan.registry.versions import Registry
from latentscan.settings import Settings
from latentscan_models.scoring.detector import Detector
from services import eventually, execute
from tiny import tiny_bundle


def text_of(number):
    return f"Order {number * 7919 % 10_007} of {number} boxes goes to dock {chr(65 + number % 26)}."


def splitting_bundle(folder, seed):
    """One that flags about half of the traffic. Bundles of two seeds disagree both ways."""
    assessments = Detector.load(tiny_bundle(folder / "trial", seed=seed)).score([text_of(n) for n in range(50)])
    return tiny_bundle(folder / "final", seed=seed, threshold=median(each.score for each in assessments))


class Traffic:
    """A producer, and a reader that keeps an index in step through the change feed alone."""

    def __init__(self, database_url):
        self.texts, self.index = {}, {}
        self._database_url, self._position = database_url, 0

    @contextmanager
    def flowing(self):
        stop = threading.Event()
        with ThreadPoolExecutor(1) as pool:
            producer = pool.submit(self._produce, stop)
            try:
                yield
            finally:
                stop.set()
        producer.result()

    def read_changes(self):
        query = "SELECT change, id, verdict FROM latentscan.changes WHERE change > %s ORDER BY change"
        for self._position, id, verdict in execute(self._database_url, query, [self._position]):  # noqa: B020
            self.index[id] = verdict

    def _produce(self, stop):
        with Client() as client:
            while not stop.wait(0.1):
                numbers = itertools.islice(itertools.count(len(self.texts)), 3)
                fresh = {f"doc-{number}": text_of(number) for number in numbers}
                client.enqueue_many({"id": id, "text": text} for id, text in fresh.items())
                self.texts |= fresh
                self.read_changes()


def test_two_workers_under_load_follow_a_rollout_and_every_document_ends_right(
    cli, start_worker, s3_bucket, database_url, tmp_path, monkeypatch
):
    monkeypatch.setenv("LATENTSCAN_BUNDLES_URL", f"s3://{s3_bucket}/bundles")
    monkeypatch.setenv("LATENTSCAN_BUNDLE_POLL_SECONDS", "0.5")
    queue, traffic = Queue(Settings()), Traffic(database_url)
    workers = [start_worker(env={"LATENTSCAN_CACHE_DIR": str(tmp_path / f"cache-{n}")}) for n in range(2)]
    folders = {"v1": splitting_bundle(tmp_path / "v1", seed=1), "v2": splitting_bundle(tmp_path / "v2", seed=2)}

    def run(*arguments, expect=0):
        return cli(*arguments, expect=expect)

    def both_workers(condition):
        eventually(lambda: [bool(condition(worker)) for worker in live_workers(queue)] == [True, True])

    def current():
        rows = execute(database_url, "SELECT id, verdict, bundle, score FROM latentscan.current_verdicts")
        return {id: rest for id, *rest in rows}

    def versions_current():
        return {bundle for _, bundle, _ in current().values()}

    def scored_by(version):
        return execute(database_url, "SELECT count(*) FROM latentscan.verdicts WHERE bundle = %s", [version])[0][0]

    def assert_all_stand_as_scored_by(version):
        eventually(lambda: current().keys() == traffic.texts.keys() and versions_current() == {version})
        detector, stored = Detector.load(folders[version]), current()
        threshold = detector.manifest.threshold
        for id, expected in zip(traffic.texts, detector.score(list(traffic.texts.values())), strict=True):
            verdict, _, score = stored[id]
            assert score == pytest.approx(expected.score, abs=0.05)
            assert verdict == ("injected" if score >= threshold else "clean")
        traffic.read_changes()
        assert traffic.index == {id: verdict for id, (verdict, _, _) in stored.items()}

    run("bundle", "publish", folders["v1"], "--version", "v1")
    both_workers(lambda worker: "No version is active" in worker.obstacle)
    run("bundle", "promote", "v1")
    both_workers(lambda worker: worker.bundle == "v1")
    processes = {worker.name for worker in live_workers(queue)}

    with traffic.flowing():
        run("bundle", "publish", folders["v2"], "--version", "v2")
        run("bundle", "shadow", "v2")
        eventually(lambda: scored_by("v2") >= 40)
        diff = json.loads(run("bundle", "diff", "v2", "--json").stdout)
        assert diff["compared"] >= 40 and not diff["sampled"] and 0 < diff["agreement"] < 1
        assert versions_current() == {"v1"}
        for flips, verdict_now in ((diff["flips_to_injected"], "clean"), (diff["flips_to_clean"], "injected")):
            assert {current()[flip["id"]][0] for flip in flips} == {verdict_now}
            assert all(flip["spans"][0]["text"] in traffic.texts[flip["id"]] for flip in flips)

        run("bundle", "promote", "v2")
        both_workers(lambda worker: (worker.bundle, worker.shadow) == ("v2", None))
        assert versions_current() == {"v1", "v2"}  # what came before the shadow keeps its verdict

        registry, s3 = Registry(os.environ["LATENTSCAN_BUNDLES_URL"]), boto3.Session().client("s3")
        corrupt = registry.publish(folders["v1"], "v3")
        for item in s3.list_objects_v2(Bucket=s3_bucket, Prefix="bundles/bundles/v3/")["Contents"]:
            if item["Key"].endswith(".safetensors"):
                s3.put_object(Bucket=s3_bucket, Key=item["Key"], Body=b"bit rot")
        assert "v3 fails verification" in run("bundle", "promote", "v3", expect=2).stderr
        registry.change_pointer(lambda pointer: pointer.promoted(corrupt))  # as if it had rotted just afterwards
        both_workers(lambda worker: worker.bundle == "v2" and "bundle" in worker.problems)
        before = scored_by("v2")
        assert "Cannot load v3" in run("status").stdout
        eventually(lambda: scored_by("v2") > before)

        assert "Active: v2." in run("bundle", "rollback").stdout
        assert "Active: v1." in run("bundle", "rollback").stdout
        both_workers(lambda worker: worker.bundle == "v1" and not worker.problems)
    assert_all_stand_as_scored_by("v1")

    with traffic.flowing():
        run("bundle", "promote", "v2")
        stored_before = current().keys()
        run("rescan", "--wait")
        assert {bundle for id, (_, bundle, _) in current().items() if id in stored_before} == {"v2"}
    assert_all_stand_as_scored_by("v2")

    reports = live_workers(queue)
    assert {report.name for report in reports} == processes
    assert len({report.metrics_url for report in reports}) == 2
    for report in reports:
        assert report.totals["documents"] > 0
        with urlopen(report.metrics_url) as metrics:
            assert 'latentscan_worker_info{bundle="v2"' in metrics.read().decode()
    assert [worker.stop() for worker in workers] == [0, 0]
    assert live_workers(queue) == []
