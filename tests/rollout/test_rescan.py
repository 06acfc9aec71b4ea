import json
import time
from datetime import timedelta

import pytest

from latentscan import Client
from latentscan.document import content_hash
from latentscan.errors import LatentscanError
from latentscan.monitoring.heartbeat import live_workers
from latentscan.registry.operations import Operator, rescan_target
from latentscan.store import rescans
from latentscan.store.rescans import Target
from latentscan.store.retention import forget
from latentscan.worker.deaths import MAX_CRASHES, Deaths
from latentscan_models.scorer import Step, rules_fingerprint
from services import eventually, execute

RULES = rules_fingerprint(True)
STRICT = Target("strict", rules=RULES)
MINUTE, NO_TIME = timedelta(minutes=1), timedelta(0)


@pytest.fixture
def worker(operator, follow, engine):
    """On `strict`, with three documents of `lenient` queued for a rescan."""
    worker = follow()
    worker.send("a", "b", "c")
    operator.promote("strict")
    worker.reaches(bundle="strict")
    rescans.queue_unscored(engine, STRICT)
    return worker


def test_the_earlier_verdict_stands_until_the_rescan_replaces_it(worker, engine, answer, database_url):
    assert (answer("a"), rescans.progress_of(engine, STRICT)) == (("clean", "lenient"), (3, 0))
    worker.finish_rescan()
    assert (answer("a"), rescans.progress_of(engine, STRICT)) == (("injected", "strict"), (0, 0))
    assert execute(database_url, "SELECT cause FROM latentscan.changes") == [("rescan",)] * 3
    rescans.queue_unscored(engine, STRICT)
    assert rescans.progress_of(engine, STRICT) == (0, 0)


def test_a_rollback_restores_verdicts_and_queues_only_what_the_withdrawn_version_alone_saw(
    worker, operator, engine, answer
):
    worker.finish_rescan()
    worker.send("new")
    operator.rollback()
    assert (answer("a"), answer("new")[0]) == (("clean", "lenient"), "injected")
    assert rescans.progress_of(engine, Target("lenient")) == (1, 0)
    worker.reaches(bundle="lenient")
    worker.finish_rescan()
    assert answer("new") == ("clean", "lenient")


def test_a_batch_that_lands_after_the_rollback_is_rescanned_too(worker, operator, answer):
    with worker.once_scored(lambda: (operator.rollback(), worker.reaches(bundle="lenient"))):
        worker.send("late")
    worker.finish_rescan()
    assert answer("late") == ("clean", "lenient")


def test_a_rescan_passes_to_the_version_that_is_promoted_in_the_middle_of_it(worker, operator, answer):
    with worker.once_scored(lambda: operator.promote("foreign")):
        worker.finish_rescan()
    worker.reaches(bundle="foreign")
    worker.finish_rescan()
    assert {answer(id) for id in "abc"} == {("injected", "foreign")}


def test_a_worker_that_lags_takes_no_rescan_work(worker, engine):
    assert rescans.claim(engine, Target("lenient"), 100, MINUTE) is None


def test_workers_share_the_work_in_bounded_batches(worker, engine):
    first, second = (rescans.claim(engine, STRICT, 2, MINUTE).texts for _ in range(2))
    assert (len(first), sorted([*first.values(), *second.values()])) == (2, ["a", "b", "c"])
    assert rescans.claim(engine, STRICT, 2, MINUTE) is None


def test_a_dead_workers_batch_is_retried_singly_and_a_text_that_kills_again_is_given_up(worker, engine, answer):
    assert len(rescans.claim(engine, STRICT, 100, NO_TIME).texts) == 3
    killer = "b"
    for number in range(MAX_CRASHES):
        process = Deaths(worker.context.queue, f"process {number}")
        process.sign(content_hash(killer))
        process.note_end("killed")
    worker.finish_rescan()
    assert {id for id in "abc" if answer(id) == ("clean", "lenient")} == {killer}
    assert rescans.progress_of(engine, STRICT) == (0, 1)


def test_a_text_that_raises_fails_alone_and_the_next_rescan_tries_it_again(worker, engine, answer, when_scanning):
    failing = {"b"}
    when_scanning(worker.follower.active, lambda texts, _: failing & set(texts) and 1 / 0)
    worker.finish_rescan()
    failing.clear()
    assert [answer(id)[1] for id in "abc"] == ["strict", "lenient", "strict"]
    assert rescans.failures_of(engine, STRICT, 10) == [
        ("default", "b", "Scoring failed: ZeroDivisionError: division by zero")
    ]
    rescans.queue_unscored(engine, STRICT)
    worker.finish_rescan()
    assert answer("b") == ("injected", "strict")


def test_a_shutdown_hands_the_batch_back_without_blame(worker, engine):
    def scan_until_stopped(*_):
        worker.context.give_up_at = 0
        yield Step(0)

    worker.follower.active.scorer.scan = scan_until_stopped
    worker.finish_rescan()
    assert len(rescans.claim(engine, STRICT, 100, MINUTE).texts) == 3


def test_a_running_rescan_does_not_bring_a_forgotten_document_back(worker, engine, answer, database_url):
    with worker.once_scored(lambda: forget(engine, "b", "default", 0)):
        worker.finish_rescan()
    assert (answer("a"), answer("b")) == (("injected", "strict"), None)
    assert not execute(database_url, "SELECT 1 FROM latentscan.verdicts WHERE content_hash = %s", [content_hash("b")])


def test_a_shadow_can_score_all_stored_documents_before_its_promotion(operator, registry, follow, engine, answer):
    follow().send("a", "b")
    with pytest.raises(LatentscanError, match="neither active nor the shadow"):
        rescan_target(engine, registry, "foreign", RULES)
    operator.shadow("foreign", 0.01)
    target = rescan_target(engine, registry, "foreign", RULES)
    rescans.queue_unscored(engine, target)
    eventually(lambda: rescans.progress_of(engine, target) == (0, 0), 30)
    assert answer("a") == ("clean", "lenient")
    operator.promote("foreign")
    assert {answer("a"), answer("b")} == {("injected", "foreign")}


def test_the_command_names_documents_whose_text_was_not_kept(operator, follow, command):
    worker = follow()
    worker.send("kept")
    follow(keep_text=False).send("dropped")
    operator.promote("strict")
    queued, *rest = command("rescan").splitlines()
    assert queued == "Texts queued for strict: 1."
    assert rest == ["Documents whose text was not kept (enqueue them again to rescan them): 1", "  default  dropped"]


def test_waiting_ends_in_an_error_when_a_text_failed(worker, engine, command, monkeypatch, when_scanning):
    when_scanning(worker.follower.active, lambda texts, _: set("abc") & set(texts) and 1 / 0)
    monkeypatch.setattr("latentscan.cli.output.Progress.update", lambda *_: worker.finish_rescan())
    with pytest.raises(LatentscanError, match="earlier verdicts stand"):
        command("rescan", "--wait")
    assert rescans.progress_of(engine, STRICT) == (0, 3)


def test_a_slow_batch_renews_its_lease(worker, follow, database_url):
    leases, quick = [], follow(claim_seconds=0.003)
    scan = quick.follower.active.scorer.scan

    def scan_slowly(*arguments):
        for _ in range(2):
            leases.append(execute(database_url, "SELECT max(claimed_until) FROM latentscan.rescan_queue"))
            time.sleep(0.002)
            yield Step(0)
        yield from scan(*arguments)

    quick.follower.active.scorer.scan = scan_slowly
    quick.finish_rescan()
    assert leases[0] < leases[1]


def test_nothing_passes_the_gate_on_a_withdrawn_versions_word(registry, engine, follow, database_url):
    operator = Operator(registry, engine)
    operator.promote("strict")
    operator.promote("lenient")
    worker = follow()
    with Client() as client:
        for text in ("A", "B"):
            client.enqueue(text, "one id")
            worker.loop.drain(0)
    gate = "SELECT count(*) FROM latentscan.clean_texts"
    assert execute(database_url, gate) == [(2,)]
    operator.rollback()
    assert execute(database_url, gate) == [(0,)]
    worker.reaches(bundle="strict")
    worker.finish_rescan()
    assert execute(database_url, "SELECT verdict, bundle FROM latentscan.text_verdicts") == [("injected", "strict")] * 2


def test_a_failure_is_an_error_although_a_withdrawn_version_passed_the_text(worker, operator, answer, when_scanning):
    operator.promote("foreign")
    operator.promote("lenient")
    operator.rollback()
    worker.reaches(bundle="foreign")
    when_scanning(worker.follower.active, lambda texts, _: "a" in texts and 1 / 0)
    with Client() as client:
        client.enqueue("a", "another id")
    worker.finish_rescan()
    assert [answer(id)[0] for id in ("another id", "a", "b")] == ["error", "error", "injected"]


def test_verdicts_from_other_rules_are_counted_as_stale_and_renewed(operator, follow, command, queue):
    def stale():
        return json.loads(command("status", "--json"))["stale"]

    before = follow()
    before.send("a", "b")
    assert stale()["documents"] == 0
    before.close()
    after = follow(early_exit=False)
    eventually(lambda: [each.rules for each in live_workers(queue)] == [rules_fingerprint(False)], 30)
    assert stale() == {"documents": 2, "other_rules": 2, "other_version": 0, "withdrawn": 0}
    assert "2 documents; `latentscan rescan` renews" in command("status")
    assert command("rescan") == "Texts queued for lenient: 2.\n"
    after.finish_rescan()
    assert stale()["documents"] == 0
