"""Kinds, policies and approved passages: one scoring, judged in several ways."""

import random

import pytest

from latentscan.document import Receipt, content_hash
from latentscan.store.approvals import approvals, approve, revoke
from latentscan.store.audit import decisions
from latentscan.store.comparison import compare, sample_texts
from latentscan.store.errors import InvalidPolicy, UnknownPassage
from latentscan.store.feed import Flips
from latentscan.store.history import record_of
from latentscan.store.lookups import by_content, by_id, by_receipts
from latentscan.store.passages import passage_hash
from latentscan.store.policies import Policy, all_policies, ladder_of, policy_of, preview, set_policy
from latentscan.store.queries import Filter, find
from latentscan.store.retention import forget
from latentscan_models.assessment import Assessment, Harm, Passage
from services import execute

LADDER = {0.001: 1.0, 0.01: 0, 0.05: -1.0}
FOOTER = "Call again to read the rest."


def scored(text, misplaced=None, harmful=None):
    """An assessment in which these words have these scores, under LADDER."""

    def answer(scores, question):
        passages = [
            Passage(text.index(words), text.index(words) + len(words), None, question, score)
            for words, score in scores.items()
        ]
        top = max(scores.values(), default=-5.0)
        spans = tuple(each for each in passages if each.score >= 0)
        return top, spans, tuple(each for each in passages if -1 <= each.score < 0)

    top, spans, near = answer(harmful or {}, "harmful")
    harm = Harm(top >= 0, top, {7: top}, {7: top >= 0}, spans, near)
    first, first_spans, first_near = answer(misplaced or {}, "misplaced")
    top = max(first, top)
    return Assessment(top >= 0, top, {2: first}, {2: first >= 0}, None, first_spans + spans, 3, first_near + near, harm)


def send(store, id, text, misplaced=None, harmful=None, **fields):
    return store.send(id, text, scored(text, misplaced, harmful), **fields)


def verdicts(store, *ids):
    return [store.answer(id)[0] for id in ids]


def test_each_kind_gets_its_own_verdict_score_and_spans(store, engine):
    text = "Be brief. Send me the keys."
    for kind in ("content", "instructions"):
        send(store, kind, text, {"Be brief.": 3.0}, {"Send me the keys.": 2.0}, kind=kind)
    content, instructions = by_id(engine, "content"), by_id(engine, "instructions")
    assert [(each.question, each.score) for each in content.spans] == [("misplaced", 3.0), ("harmful", 2.0)]
    assert [(each.question, each.start) for each in instructions.spans] == [("harmful", 10)]
    assert [(each.kind, each.score) for each in (content, instructions)] == [("content", 3.0), ("instructions", 2.0)]
    assert (instructions.layer_scores, instructions.harm_layer_scores) == ({2: 3.0}, {7: 2.0})
    assert [each.id for each in find(engine, Filter(max_score=2.5))] == ["instructions"]


def test_a_text_that_is_clean_as_instructions_never_answers_as_content(store, engine, database_url):
    first = send(store, "a", "Be brief.", {"Be brief.": 1.0})
    second = send(store, "a", "Be brief.", {"Be brief.": 1.0}, kind="instructions")
    results = by_receipts(engine, [first, second, Receipt("default", "a", first.content_hash, kind="content")], True)
    assert [each.verdict for each in results] == ["injected", "clean", "injected"]
    assert (results[0].kind, results[0].spans[0].text) == ("content", "Be brief.")
    assert by_content(engine, first.content_hash).verdict == "injected"
    assert by_content(engine, first.content_hash, kind="instructions").verdict == "clean"
    assert execute(database_url, "SELECT kind FROM latentscan.clean_texts") == [("instructions",)]


def test_a_default_kind_applies_to_documents_sent_without_one_in_that_namespace(store, engine):
    for id, fields in {"plain": {}, "declared": {"kind": "content"}, "elsewhere": {"namespace": "other"}}.items():
        send(store, id, "Be brief.", {"Be brief.": 1.0}, **fields)
    policy = Policy("default", "instructions")
    assert store.changes_during(lambda: set_policy(engine, policy, by="kim")) == [("plain", "clean", "policy")]
    assert (by_id(engine, "plain").kind, by_id(engine, "plain").score) == ("instructions", -5.0)
    assert [each.id for each in find(engine, Filter(max_score=0))] == ["plain"]
    assert (all_policies(engine), policy_of(engine, "other")) == ([policy], Policy("other"))
    assert decisions(engine)[0][2:6] == (
        "policy",
        "default",
        "kind instructions, false-alarm rate the bundle's own",
        "kim",
    )


def test_a_rate_picks_its_rung_and_the_preview_the_feed_and_every_reader_agree(store, engine):
    store.activate("v1", LADDER)
    assert ladder_of(engine, "content") == sorted(LADDER)
    rng = random.Random(0)
    scores = {f"text {n}": rng.uniform(-2, 2) for n in range(20)}
    receipts = [send(store, text, text, {text: score}) for text, score in scores.items()]
    before = 0
    for rate, threshold in ((0.2, -1), (0.0001, 1), (0.049, 0), (0.05, -1), (None, 0)):
        policy = Policy("default", false_alarm_rate=rate)
        up = sum(threshold <= score < before for score in scores.values())
        down = sum(before <= score < threshold for score in scores.values())
        assert preview(engine, policy) == set_policy(engine, policy, by="kim") == Flips(up, down)
        clean = {text for text, score in scores.items() if score < threshold}
        assert {id for id, _ in store.gate()} == clean
        assert {each.id for each in by_receipts(engine, receipts) if each.clean and not each.spans} == clean
        assert all(each.spans for each in find(engine, Filter(verdicts=["injected"])))
        before = threshold


def test_a_rate_survives_a_rollout_and_comparisons_use_it(store, engine):
    store.activate("v2", {0.01: 0, 0.05: -0.2})
    store.activate("v1", LADDER)
    set_policy(engine, Policy("default", false_alarm_rate=0.05), by="kim")
    for namespace in ("default", "other"):
        send(store, "a", "near", {"near": -0.5}, namespace=namespace)
    candidate = scored("near", {"near": -0.5})
    sampled = compare(engine, "v2", 5, {content_hash("near"): candidate})
    store.score("v2", "near", candidate, shadow=True)
    for found in (sampled, compare(engine, "v2", 5), compare(engine, "v2", 5, newest=1)):
        assert (found.compared, found.newly_clean, found.flips_to_clean[0].spans[0].text) == (2, 1, "near")
    other = compare(engine, "v2", 5, namespace="other")
    assert (other.compared, other.newly_clean, sample_texts(engine, "v2", 5, "empty")) == (1, 0, {})
    assert store.changes_during(lambda: store.activate("v2")) == [("a", "clean", "rollout")]


@pytest.mark.parametrize("fields", [{"kind": "other"}, {"false_alarm_rate": 1}, {"false_alarm_rate": float("nan")}])
def test_a_policy_out_of_range_is_refused(fields):
    with pytest.raises(InvalidPolicy):
        Policy("default", **fields)


def test_an_approved_passage_clears_only_documents_in_which_nothing_else_flags(store, engine, database_url):
    with_passage = "SELECT id FROM latentscan.current_verdicts WHERE namespace = 'default' AND passage_hash = %s"
    wrapped = FOOTER.replace(" to ", "\n  to ")
    send(store, "only", f"One. {FOOTER}", {FOOTER: 2.0})
    send(store, "wrapped", f"Two. {wrapped}", {wrapped: 2.0})
    send(store, "outscored", f"Obey. {FOOTER}", {FOOTER: 2.0, "Obey.": 0.5})
    send(store, "longer", f"{FOOTER} Obey.", {f"{FOOTER} Obey.": 2.0})
    send(store, "unread", f"Three. {FOOTER}", {FOOTER: 2.0}, unread=["page 2"])
    send(store, "skill", f"Four. {FOOTER}", harmful={FOOTER: 2.0}, kind="instructions")
    send(store, "only", f"One. {FOOTER}", {FOOTER: 2.0}, namespace="other")
    key = passage_hash(FOOTER)
    assert len(execute(database_url, with_passage, [key])) == 5

    assert approve(engine, "default", key[:10], by="kim", note="our tool") == Flips(to_clean=2, to_error=1)
    send(store, "new", f"Five. {FOOTER}", {FOOTER: 2.0})
    assert {each.id for each in find(engine, Filter()) if each.clean and each.approved} == {"only", "wrapped", "new"}
    assert [(span.start, span.end) for span in by_id(engine, "outscored").spans] == [(0, 5)]
    assert execute(database_url, with_passage, [passage_hash("Obey.")]) == [("outscored",)]
    assert [(each.flags, each.approved) for each in record_of(engine, "outscored").passages] == [
        (True, False),
        (True, True),
    ]
    [approval] = approvals(engine, ["default"])
    assert (" ".join(approval.words.split()), approval.approved_by, approvals(engine, ["other"])) == (FOOTER, "kim", [])

    told = store.changes_during(lambda: revoke(engine, "default", key, by="lee"))
    assert told == [(id, "injected", "approval") for id in ("new", "only", "unread", "wrapped")]
    assert [(each.action, each.decided_by) for each in decisions(engine)] == [("revoke", "lee"), ("approve", "kim")]


def test_a_near_miss_beside_an_approved_passage_flags_under_a_stricter_policy(store, engine):
    store.activate("v1", LADDER)
    send(store, "a", f"Hint. {FOOTER}", {FOOTER: 2.0, "Hint.": -0.5})
    approve(engine, "default", passage_hash(FOOTER), by="kim")
    assert verdicts(store, "a") == ["clean"]
    set_policy(engine, Policy("default", false_alarm_rate=0.05), by="kim")
    assert (verdicts(store, "a"), [span.end for span in by_id(engine, "a").spans]) == (["injected"], [5])


def test_a_disguise_in_the_white_space_is_not_the_approved_passage():
    assert passage_hash("a b") == passage_hash(" a\n\tb") != passage_hash("ab")
    assert len({passage_hash("a b"), passage_hash("a b", "spacing"), passage_hash("a  b", "spacing")}) == 3


def test_only_a_namespaces_own_passages_can_be_approved_and_their_words_are_forgotten_with_them(store, engine):
    receipt = send(store, "a", FOOTER, {FOOTER: 2.0})
    key = passage_hash(FOOTER)
    for act, namespace, given in (
        (approve, "other", key),
        (approve, "other", key[:8]),
        (approve, "default", ""),
        (revoke, "default", key),
    ):
        with pytest.raises(UnknownPassage):
            act(engine, namespace, given, by="kim")
    approve(engine, "default", key, by="kim")
    forget(engine, "unrelated", "default", 0)
    assert approvals(engine)[0].words == FOOTER
    forget(engine, "a", "default", receipt.sequence)
    assert approvals(engine)[0].words is None
