import time
from datetime import timedelta

import pytest

from latentscan.document import content_hash
from latentscan.errors import LatentscanError
from latentscan.registry.operations import rescan_target
from latentscan.store import rescans
from latentscan.store.rescans import Target
from latentscan.store.retention import forget
from latentscan_models.scorer import Step
from services import eventually, execute

STRICT = Target("strict")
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
    assert (answer("a"), answer("new")) == (("clean", "lenient"), ("injected", "strict"))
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
    first, second = (rescans.claim(engine, STRICT, 2, MINUTE) for _ in range(2))
    assert (len(first), sorted([*first.values(), *second.values()])) == (2, ["a", "b", "c"])
    assert rescans.claim(engine, STRICT, 2, MINUTE) is None


def test_a_dead_workers_batch_is_retried_singly_and_a_text_that_kills_again_is_given_up(worker, engine, answer):
    assert len(rescans.claim(engine, STRICT, 100, NO_TIME)) == 3
    for _ in range(2):
        (killer,) = rescans.claim(engine, STRICT, 100, NO_TIME).values()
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
    assert len(rescans.claim(engine, STRICT, 100, MINUTE)) == 3


def test_a_running_rescan_does_not_bring_a_forgotten_document_back(worker, engine, answer, database_url):
    with worker.once_scored(lambda: forget(engine, "b", "default", 0)):
        worker.finish_rescan()
    assert (answer("a"), answer("b")) == (("injected", "strict"), None)
    assert not execute(database_url, "SELECT 1 FROM latentscan.verdicts WHERE content_hash = %s", [content_hash("b")])


def test_a_shadow_can_score_all_stored_documents_before_its_promotion(operator, registry, follow, engine, answer):
    follow().send("a", "b")
    with pytest.raises(LatentscanError, match="neither active nor the shadow"):
        rescan_target(engine, registry, "foreign")
    operator.shadow("foreign", 0.01)
    target = rescan_target(engine, registry, "foreign")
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
