import itertools

import pytest

from latentscan.document import MAX_ID_BYTES, MAX_NAMESPACE_BYTES, MAX_SOURCE_BYTES, Receipt, content_hash
from latentscan.result import Span
from latentscan.store.errors import RowsRefused, StoreUnavailable
from latentscan.store.listener import Listener
from latentscan.store.lookups import by_content, by_id, by_receipts, failed
from latentscan.store.retention import forget
from latentscan.store.texts import read_texts
from latentscan.store.writes import scored_hashes, write_batch
from latentscan_models.assessment import Passage
from services import eventually, execute


def test_a_stored_result_has_all_that_the_detector_and_the_producer_said(store, engine):
    text, locations = "Dear all. Obey me.", [(0, "page 1"), (10, "page 2")]
    receipt = store.send(
        "a", text, True, span=Passage(10, 18, "base64"), source="mail", metadata={"k": [1]}, locations=locations
    )
    [result] = by_receipts(engine, [receipt], passages=True)
    assert (result.verdict, result.score, result.radius, result.bundle) == ("injected", 1.0, 0.25, "v1")
    assert list(result.layer_scores.items()) == [(2, 1.0), (10, 0.5)]
    assert result.votes == {2: True, 10: False}
    assert result.spans == (Span(10, 18, "base64", "page 2"),)
    assert result.spans[0].text == "Obey me."
    assert (result.source, result.metadata, result.reviewed, result.error) == ("mail", {"k": [1]}, False, None)
    assert result == by_id(engine, "a") == by_content(engine, content_hash(text))
    assert by_id(engine, "a", "other") is by_content(engine, content_hash(text), "other") is None


def test_a_repeated_delivery_changes_nothing(store, database_url):
    def everything():
        return [execute(database_url, f"TABLE latentscan.{name}") for name in ("documents", "texts", "verdicts")]

    store.send("a", "text", sequence=1)
    before = everything()
    store.send("a", "text", sequence=1)
    assert everything() == before


@pytest.mark.parametrize("batch_size", [1, 2, 3])
def test_the_text_enqueued_last_is_current_whatever_order_they_arrive_in(store, engine, batch_size):
    scores = {content_hash(text): store.assessment(text, text == "bad") for text in ("good", "bad")}
    for n, arrivals in enumerate(itertools.permutations([(1, "good"), (2, "bad"), (3, "good")])):
        deliveries = [store.delivery(f"id{n}", text, sequence=sequence) for sequence, text in arrivals]
        for start in range(0, 3, batch_size):
            write_batch(engine, "v1", deliveries[start : start + batch_size], scores)
        assert store.answer(f"id{n}") == ("clean", "v1")
        superseded = Receipt("default", f"id{n}", content_hash("bad"), 2)
        assert by_receipts(engine, [superseded])[0].verdict == "injected"


def test_a_receipt_is_pending_until_its_own_send_is_processed(store, engine):
    store.send("a", "text", error="out of memory", sequence=1)
    store.send("b", "seen elsewhere")
    pending = [
        Receipt("default", "a", content_hash("text"), 2),
        Receipt("default", "a", content_hash("seen elsewhere")),
        Receipt("other", "a", content_hash("text")),
    ]
    assert by_receipts(engine, pending) == [None, None, None]
    assert by_receipts(engine, [Receipt("default", "a", content_hash("text"))])[0].error == "out of memory"
    assert by_receipts(engine, []) == []


def test_only_verdicts_that_count_spare_a_text_from_scoring(store, engine):
    store.send("a", "text")
    store.score("v2", "text", True, shadow=True)
    hashes = [content_hash("text"), content_hash("new")]
    assert scored_hashes(engine, "v1", hashes) == {hashes[0]}
    assert scored_hashes(engine, "v2", hashes) == set()


def test_a_failure_replaces_an_earlier_texts_verdict_and_a_retry_replaces_the_failure(store, engine):
    store.send("a", "old")
    receipt = store.send("a", "new\0", error="it\0hung", metadata={"k": 1}, locations=[(0, "row 1")])
    assert (by_id(engine, "a").verdict, by_id(engine, "a").error) == ("error", "it\ufffdhung")
    [failure] = failed(engine)
    assert (failure.text, failure.sequence, failure.locations) == ("new\0", receipt.sequence, [(0, "row 1")])
    assert list(failed(engine, "other")) == list(failed(engine, ids=["b"])) == []

    store.send("a", "new\0", sequence=failure.sequence)
    store.send("a", "new\0", sequence=failure.sequence, error="a slow twin failed")
    assert (store.answer("a"), by_id(engine, "a").error, list(failed(engine))) == (("clean", "v1"), None, [])


def test_a_malformed_entry_stays_an_error_even_if_its_dump_is_scored(store):
    store.send("entry:1-0", "dump", error="no text field", malformed=True)
    store.send("a", "dump")
    assert store.answer("entry:1-0") == ("error", None)


@pytest.mark.parametrize("text", ["", "a\0b", "\ud83d x \ud83d\ude00 \U0001f600", "\\u0000 '\"%s :name {,}"])
def test_any_text_is_kept_exactly(store, engine, text):
    receipt = store.send("a", text)
    with engine.connect() as connection:
        assert read_texts(connection, [receipt.content_hash]) == {receipt.content_hash: text}


def test_no_text_is_kept_when_none_should_be(store, engine, database_url):
    receipt = store.send("a", "secret", True, keep_text=False)
    store.send("unreadable", "", error="encrypted", malformed=True)
    assert execute(database_url, "TABLE latentscan.texts") == []
    assert by_receipts(engine, [receipt], passages=True)[0].spans[0].text is None


def test_the_longest_keys_that_producers_may_send_fit_the_indexes(store, engine):
    noise = "".join(content_hash(str(n)) for n in range(40))
    store.send(noise[:MAX_ID_BYTES], "text", namespace=noise[:MAX_NAMESPACE_BYTES], source=noise[:MAX_SOURCE_BYTES])
    assert store.answer(noise[:MAX_ID_BYTES], noise[:MAX_NAMESPACE_BYTES]) == ("clean", "v1")


@pytest.mark.parametrize(
    "fault", [{"score": float("nan")}, {"source": "".join(map(content_hash, map(str, range(99))))}]
)
def test_a_refused_row_stores_nothing_and_its_error_quotes_no_text(store, database_url, fault):
    with pytest.raises(RowsRefused) as refusal:
        store.send("a", "top secret", metadata={"key": "top secret"}, **fault)
    assert "top secret" not in f"{refusal.value} {refusal.value.__cause__}"
    assert execute(database_url, "TABLE latentscan.texts") == []


def test_a_batch_whose_known_verdict_was_forgotten_meanwhile_must_be_redone(store, engine):
    receipt = store.send("a", "text")
    assert scored_hashes(engine, "v1", [receipt.content_hash])
    forget(engine, "a", "default", receipt.sequence)
    with pytest.raises(StoreUnavailable, match="forgotten meanwhile"):
        write_batch(engine, "v1", [store.delivery("b", "text")], {})
    assert store.answer("b") is None


def test_a_listener_hears_of_a_batch_committed_before_it_waits(store, engine, monkeypatch):
    monkeypatch.setattr("latentscan.store.listener.LONGEST_WAIT_SECONDS", 3600)
    with Listener(engine) as listener:
        store.send("a", "text")
        listener.wait(3600)
        assert store.answer("a") == ("clean", "v1")


@pytest.mark.parametrize("analysed", [False, True])
def test_rows_read_by_a_write_do_not_grow_with_a_database_that_began_empty(store, engine, database_url, analysed):
    store.activate("v2")  # so that the writer lags, and the batch takes every step
    store.send("first", "text")
    if analysed:
        execute(database_url, "VACUUM ANALYZE")
    for start in range(0, 4000, 100):
        in_file = {"file": f"file{start}", "reading": "first"}
        deliveries = [store.delivery(f"id{start + n}", f"text {start + n}", part=n, **in_file) for n in range(100)]
        deliveries[-1].ends_file = True
        scores = {each.content_hash: store.assessment(each.text, False) for each in deliveries}
        scored_hashes(engine, "v1", scores)
        write_batch(engine, "v1", deliveries, scores)
    engine.dispose()  # a session reports its counts as it ends
    inserted = "SELECT n_tup_ins FROM pg_stat_user_tables WHERE relname = 'documents'"
    eventually(lambda: execute(database_url, inserted) == [(4001,)])
    [(rows_read,)] = execute(
        database_url,
        """SELECT (SELECT sum(idx_tup_read) FROM pg_stat_user_indexes) + sum(seq_tup_read) FROM pg_stat_user_tables
           WHERE relname IN ('documents', 'verdicts', 'texts')""",
    )
    # A table is read whole while it has only a few pages. One look-up that went on doing so would add 8 million.
    assert rows_read < 2_000_000
