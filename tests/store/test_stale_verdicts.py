"""Verdicts by withdrawn versions and by earlier rules."""

from datetime import timedelta

import pytest

from latentscan.document import content_hash
from latentscan.store import rescans
from latentscan.store.errors import StoreUnavailable
from latentscan.store.lookups import by_id
from latentscan.store.rescans import Staleness, Target
from latentscan.store.writes import scored_hashes


def rescan(store, target, flagged):
    lease = rescans.claim(store.engine, target, 10**6, timedelta(minutes=1))
    scores = {key: store.assessment(text, text in flagged) for key, text in lease.texts.items()}
    rescans.finish(store.engine, target, scores)
    assert not rescans.any_waiting(store.engine, target)
    return sorted(lease.texts.values())


def test_nothing_passes_on_a_withdrawn_versions_word_and_the_rescan_covers_replaced_texts(store, engine):
    store.activate("v1")
    store.send("old", "seen by both")
    store.activate("bad")
    store.score("bad", "seen by both", False)
    store.send("a", "A", version="bad")
    store.send("a", "B", version="bad")
    store.send("flagged", "C", True, version="bad")

    assert store.changes_during(lambda: store.activate("v1", withdrawing=["bad"])) == [("a", "error", "rollout")]
    assert store.gate() == [("old", content_hash("seen by both"))]
    assert "rolled back" in by_id(engine, "a").error
    assert store.answer("flagged") == ("injected", "bad")
    assert rescans.staleness(engine, Target("v1")) == Staleness(0, 0, withdrawn=2)

    rescans.queue_withdrawn(engine)
    assert rescan(store, Target("v1"), flagged={"A", "C"}) == ["A", "B", "C"]
    assert store.gate() == [("a", content_hash("B")), ("old", content_hash("seen by both"))]


def test_a_withdrawn_version_stores_nothing_until_it_is_promoted_again(store):
    store.activate("bad")
    store.send("a", "text", version="bad", keep_text=False)
    store.activate("v1", withdrawing=["bad"])
    with pytest.raises(StoreUnavailable, match="rolled back"):
        store.send("b", "late", version="bad")
    assert (store.answer("a"), store.answer("b")) == (("error", "bad"), None)
    store.activate("bad", withdrawing=["bad"])
    assert store.answer("a") == ("clean", "bad")


@pytest.mark.parametrize("failing", [{"version": "v2"}, {"version": "v1", "rules": "newer"}])
def test_a_failure_is_an_error_whoever_scored_the_text_before(store, engine, failing):
    store.activate("v1")
    store.send("earlier", "text")
    store.activate(failing["version"])
    store.send("new", "text", error="out of memory", **failing)
    result = by_id(engine, "new")
    assert (result.verdict, result.error, result.score) == ("error", "out of memory", None)
    assert store.gate() == [("earlier", content_hash("text"))]

    store.send("another", "text", **failing)
    assert store.answer("new") == ("clean", failing["version"])


def test_a_verdict_under_other_rules_is_counted_stale_and_renewed(store, engine):
    store.activate("v0")
    store.send("older", "by v0", version="v0", rules="new")
    store.activate("v1")
    store.send("a", "disguised", rules="old")
    store.send("b", "fresh", rules="new")
    target = Target("v1", rules="new")
    assert scored_hashes(engine, "v1", map(content_hash, ("disguised", "fresh")), rules="new") == {
        content_hash("fresh")
    }
    assert rescans.staleness(engine, target) == Staleness(other_version=1, other_rules=1, withdrawn=0)

    rescans.queue_unscored(engine, target)
    assert store.changes_during(lambda: rescan(store, target, {"disguised"})) == [("a", "injected", "rescan")]
    assert rescans.staleness(engine, target) == Staleness(0, 0, 0)


def test_a_text_whose_lease_ran_out_goes_alone(store, engine):
    store.send("a", "one", version="v0")
    store.send("b", "two", version="v0")
    store.activate("v1")
    rescans.queue_unscored(engine, Target("v1"))
    leases = [rescans.claim(engine, Target("v1"), 10**6, timedelta(seconds=-1)) for _ in range(2)]
    assert [(len(lease.texts), lease.repeated) for lease in leases] == [(2, False), (1, True)]
