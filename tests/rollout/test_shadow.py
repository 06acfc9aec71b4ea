import json
import threading

import pytest

from latentscan import Client
from latentscan.document import content_hash
from latentscan.queue import Queue
from latentscan.settings import Settings
from latentscan.store.comparison import compare
from latentscan.worker.deaths import MAX_CRASHES, Deaths
from latentscan.worker.shadow import MAX_WAITING_BATCHES, Assignment, in_share
from services import eventually, execute

TEXTS = [f"Note number {number}." for number in range(40)]


@pytest.fixture
def shadowed(database_url):
    query = "SELECT content_hash FROM latentscan.verdicts WHERE bundle = %s"
    return lambda version: {row[0] for row in execute(database_url, query, [version])}


def shadow_of(worker):
    return worker.follower.bundles()[1].bundle


def test_a_shadow_on_the_same_backbone_sees_everything_and_changes_no_answer_until_promoted(
    operator, follow, shadowed, answer, database_url
):
    worker = follow()
    operator.shadow("strict", 0.01)
    worker.reaches(shadow="strict", shadow_share=1)
    worker.send(*TEXTS)
    eventually(lambda: len(shadowed("strict")) == len(TEXTS), 30)
    assert {answer(text) for text in TEXTS} == {("clean", "lenient")}
    assert execute(database_url, "SELECT DISTINCT cause FROM latentscan.changes") == [("enqueue",)]
    operator.promote("strict")
    assert {answer(text) for text in TEXTS} == {("injected", "strict")}
    assert execute(database_url, "SELECT DISTINCT cause FROM latentscan.changes") == [("rollout",)]
    worker.reaches(bundle="strict", shadow=None)


def test_a_shadow_on_another_backbone_scores_its_share_and_lends_the_backbone_when_promoted(operator, follow, shadowed):
    worker = follow()
    operator.shadow("foreign", 0.25)
    worker.reaches(shadow="foreign", shadow_share=0.25)
    worker.send(*TEXTS)
    assert eventually(lambda: shadowed("foreign"), 30) == {h for h in map(content_hash, TEXTS) if in_share(h, 0.25)}
    backbone = shadow_of(worker).scorer.runners[0].backbone
    operator.promote("foreign")
    worker.reaches(bundle="foreign")
    assert worker.follower.active.scorer.runners[0].backbone is backbone


@pytest.mark.parametrize("share", [0.01, 0.25, 1])
def test_the_share_is_met(share):
    chosen = sum(in_share(content_hash(str(number)), share) for number in range(20_000))
    assert chosen == pytest.approx(20_000 * share, rel=0.15 * (1 - share))


def test_a_shadow_that_fails_in_the_shared_pass_is_moved_out_of_it(operator, follow, answer, when_scanning):
    worker = follow()
    operator.shadow("strict", 0.25)
    worker.reaches(shadow="strict", shadow_share=1)
    when_scanning(worker.follower.active, lambda _, beside: beside and 1 / 0)
    worker.send("still answered")
    assert answer("still answered") == ("clean", "lenient")
    assert (worker.report().shadow_share, worker.report().totals["shadow_failures"]) == (0.25, 1)


def test_a_shadow_that_raises_is_reported_without_the_text(operator, follow, answer, when_scanning):
    worker = follow()
    operator.shadow("foreign", 1)
    worker.reaches(shadow="foreign")
    when_scanning(shadow_of(worker), lambda texts, _: int(texts[0]))
    worker.send("confidential")
    assert answer("confidential") == ("clean", "lenient")
    assert worker.problem("shadow") == "The shadow foreign failed: ModelBroken"
    operator.unshadow()
    worker.reaches(shadow=None, problems={})


def test_a_shadow_that_hangs_holds_up_neither_batches_nor_a_promotion(operator, follow, answer, when_scanning):
    worker = follow()
    operator.shadow("foreign", 1)
    worker.reaches(shadow="foreign")
    release = threading.Event()
    when_scanning(shadow_of(worker), lambda *_: release.wait(100))
    for number in range(MAX_WAITING_BATCHES + 5):
        worker.send(f"text {number}")
    assert worker.report().totals["shadow_skipped"] >= 4
    operator.promote("strict")
    worker.reaches(bundle="strict")
    release.set()


def test_a_corrupt_shadow_is_reported_and_the_worker_starts(operator, follow, corrupt):
    operator.shadow("strict", 1)
    corrupt("strict")
    worker = follow()
    assert "strict fails verification" in worker.problem("shadow")
    assert worker.report().obstacle is None


def test_a_shadow_that_workers_died_in_is_left_out_until_it_is_set_again(operator, follow, redis_url):
    key = Assignment.of(operator.shadow("foreign", 1)).key
    for number in range(MAX_CRASHES):
        process = Deaths(Queue(Settings()), f"process {number}")
        process.sign(key)
        process.note_end("killed")
    worker = follow()
    assert "died 2 times while running it" in worker.problem("shadow")
    operator.shadow("foreign", 1)
    worker.reaches(shadow="foreign", problems={})


def test_diff_counts_flips_each_way_against_the_current_verdicts(operator, follow, engine, shadowed):
    worker = follow()
    operator.shadow("strict", 1)
    worker.reaches(shadow="strict")
    worker.send(*TEXTS[:3])
    eventually(lambda: len(shadowed("strict")) == 3, 30)
    forward = compare(engine, "strict", limit=2)
    assert (forward.compared, forward.newly_flagged, forward.newly_clean, forward.agreement) == (3, 3, 0, 0)
    assert (forward.flag_rate, forward.candidate_flag_rate, forward.against) == (0, 1, {"lenient": 3})
    assert [flip.spans[0].text in flip.id for flip in forward.flips_to_injected] == [True, True]
    operator.promote("strict")
    back = compare(engine, "lenient", limit=5)
    assert (back.newly_flagged, back.newly_clean, back.flag_rate, back.candidate_flag_rate) == (0, 3, 1, 0)
    assert {flip.id for flip in back.flips_to_clean if flip.spans} == set(TEXTS[:3])


def test_diff_scores_a_sample_when_there_are_no_shadow_results_and_stores_nothing(operator, follow, shadowed, command):
    follow().send(*TEXTS[:5])
    found = json.loads(command("bundle", "diff", "foreign", "--json"))
    assert (found["compared"], found["sampled"], found["newly_flagged"]) == (5, True, 5)
    assert not shadowed("foreign")


def test_diff_keeps_to_the_namespace_that_is_asked_for(operator, follow, command):
    with Client(namespace="hr") as client:
        client.enqueue("only in hr", "a")
    follow().send(*TEXTS[:5])
    found = json.loads(command("bundle", "diff", "strict", "--namespace", "hr", "--json"))
    assert (found["compared"], [flip["id"] for flip in found["flips_to_injected"]]) == (1, ["a"])


def test_diff_prints_hostile_ids_and_passages_as_text(operator, follow, command, database_url):
    follow().send("to be replaced")
    execute(database_url, "UPDATE latentscan.documents SET id = %s", ["\x1b[2J\nforged row"])
    execute(database_url, "UPDATE latentscan.texts SET text = %s", ["\x07x" * 20])
    printed = command("bundle", "diff", "strict")
    assert "Would turn injected: 1" in printed
    assert r"\x1b[2J\nforged row" in printed and r"x\x07x" in printed
    assert printed.replace("\n", "").isprintable()
