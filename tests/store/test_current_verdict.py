"""Which verdict is current after rollouts, reviews and forgets, and whether the change feed tells of it."""

import random
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from latentscan.document import content_hash
from latentscan.store import versions
from latentscan.store.errors import NoSuchText, NotStored, StoreError
from latentscan.store.feed import changes
from latentscan.store.lookups import by_id
from latentscan.store.retention import forget
from latentscan.store.reviews import Seen, review_many
from reviewing import review
from services import execute


class Index:
    """A reader that knows only what the change feed has told it."""

    def __init__(self, engine):
        self.engine, self.cursor, self.documents = engine, 0, {}

    def follow(self):
        told = list(changes(self.engine, self.cursor))
        for change in told:
            self.cursor = change.change
            self.documents[change.namespace, change.id] = (change.content_hash, change.verdict)
            if change.verdict == "forgotten":
                del self.documents[change.namespace, change.id]
        return [(change.id, change.verdict, change.cause) for change in told]


def current(engine):
    with engine.connect() as connection:
        return connection.exec_driver_sql("TABLE latentscan.current_verdicts").all()


def test_a_shadow_changes_no_answer_until_it_is_promoted_and_a_rollback_restores_the_old_one(store, engine):
    store.activate("v1")
    store.send("flips", "one")
    store.send("agreed", "two")
    store.send("unseen", "three")
    index = Index(engine)
    index.follow()

    store.score("v2", "one", True, shadow=True)
    store.score("v2", "two", False, shadow=True)
    assert (store.answer("flips"), index.follow()) == (("clean", "v1"), [])

    store.activate("v2")
    assert [*map(store.answer, ("flips", "agreed", "unseen"))] == [("injected", "v2"), ("clean", "v2"), ("clean", "v1")]
    assert index.follow() == [("flips", "injected", "rollout")]

    store.score("v2", "three", True)
    assert index.follow() == [("unseen", "injected", "rescan")]

    store.activate("v1")
    assert sorted(index.follow()) == [("flips", "clean", "rollout"), ("unseen", "clean", "rollout")]
    store.activate("v3")
    assert store.answer("flips") == ("clean", "v1")


def test_a_version_that_was_once_active_changes_no_answer_as_a_shadow(store):
    store.activate("v1")
    store.send("a", "text")
    store.activate("v2")
    store.activate("v3")
    store.score("v2", "text", True, shadow=True)
    assert store.answer("a") == ("clean", "v1")


def test_a_worker_that_lags_a_promotion_queues_its_texts_for_the_active_version(store, database_url):
    store.activate("v2")
    store.send("seen", "seen", version="v2")
    store.send("seen too", "seen", True, version="v1")
    store.send("late", "late", version="v1")
    assert store.answer("seen too") == ("clean", "v2")
    assert execute(database_url, "SELECT content_hash FROM latentscan.rescan_queue") == [(content_hash("late"),)]
    store.score("v2", "late", True, shadow=True)
    assert store.answer("late") == ("injected", "v2")


def test_a_version_name_cannot_be_reused_for_another_bundle(store, engine):
    store.activate("v1")
    with pytest.raises(StoreError, match="another bundle"), engine.begin() as connection:
        versions.register(connection, "v1", "other weights")


def test_a_review_overrides_that_text_in_that_namespace_and_survives_a_rescan(store, engine):
    store.send("a", "text", True)
    store.send("a", "text", True, namespace="other")
    review(engine, "a", "clean", reviewer="kim")
    store.activate("v2")
    store.score("v2", "text", True)
    store.send("copy", "text", True, version="v2")
    assert (store.answer("a"), by_id(engine, "a").reviewed) == (("clean", "v2"), True)
    assert (store.answer("copy"), store.answer("a", "other")) == (("clean", "v2"), ("injected", "v2"))

    store.send("a", "text, edited", True, version="v2")
    assert (store.answer("a"), by_id(engine, "a").reviewed) == (("injected", "v2"), False)

    review(engine, "a", None, reviewer="kim", hash_prefix=content_hash("text")[:8])
    assert store.answer("copy") == ("injected", "v2")
    with pytest.raises(NotStored):
        review(engine, "absent", "clean", reviewer="kim")
    with pytest.raises(StoreError, match="No text of 'a'"):
        review(engine, "a", "clean", reviewer="kim", hash_prefix="%")


def act_at_random(store, rng, sequence):
    id, namespace, text, version = (rng.choice(options) for options in ("abc", "xy", "pqrs", ("v1", "v2", "v3")))
    flagged = random.Random(text + version).random() < 0.5
    match rng.choice(["send"] * 4 + ["fail", "rescan", "shadow", "shadow", "activate", "review", "forget"]):
        case "send":
            store.send(id, text, flagged, namespace=namespace, version=version, sequence=sequence)
            return "entry", (namespace, id), text
        case "fail":
            store.send(id, text, error="failed", namespace=namespace, version=version, sequence=sequence)
            return "entry", (namespace, id), text
        case "rescan" | "shadow" as kind:
            store.score(version, text, flagged, shadow=kind == "shadow")
        case "activate":
            store.activate(version)
        case "review":
            with suppress(NoSuchText):
                seen = Seen(namespace, id, content_hash(text))
                review_many(store.engine, [seen], rng.choice(["clean", "injected", None]), reviewer="kim")
        case "forget":
            forget(store.engine, id, namespace, sequence)
            return "forget", (namespace, id), None
    return None


def assert_all_agree(engine, index):
    rows = current(engine)
    index.follow()
    assert index.documents == {(row.namespace, row.id): (row.content_hash, row.verdict) for row in rows}
    for row in rows:
        if not row.reviewed:
            assert row.verdict == ("error" if row.score is None else "injected" if row.score > 0 else "clean")


@pytest.mark.parametrize("seed", range(3))
def test_after_any_step_the_feed_the_verdict_and_the_scores_agree_and_the_last_entry_wins(store, engine, seed):
    rng, index, last = random.Random(seed), Index(engine), {}
    for sequence in sorted(range(1, 120), key=lambda n: n + 20 * rng.random()):  # a little out of order
        if step := act_at_random(store, rng, sequence):
            kind, key, text = step
            newest = max(sequence, last.get(key, (0, None))[0])
            if kind == "forget" or newest == sequence:
                last[key] = (newest, text)
        assert_all_agree(engine, index)
        expected = {key: content_hash(text) for key, (_, text) in last.items() if text}
        assert {key: held for key, (held, _) in index.documents.items()} == expected


def test_a_reader_of_the_feed_misses_nothing_under_concurrent_writers(store, engine):
    index, finished = Index(engine), threading.Event()

    def write(seed):
        rng = random.Random(seed)
        for n in range(50):
            store.send(f"{seed}-{n}", "p", random.Random("pv1").random() < 0.5)  # told once, so a gap would show
            act_at_random(store, rng, next(store.sequences))

    def read():
        while not finished.wait(0.002):
            index.follow()

    with ThreadPoolExecutor(5) as pool:
        reader = pool.submit(read)
        try:
            list(pool.map(write, range(4)))
        finally:
            finished.set()
        reader.result()
    assert_all_agree(engine, index)
    assert len(index.documents) >= 200
