from datetime import timedelta

from latentscan.document import content_hash
from latentscan.store.lookups import by_receipts
from latentscan.store.retention import expire_texts, forget
from reviewing import review
from services import execute


def hashes_in(database_url, table):
    return {row[0] for row in execute(database_url, f"SELECT content_hash FROM latentscan.{table}")}


def test_forget_removes_every_text_of_a_document_that_no_other_uses(store, engine, database_url):
    store.send("b", "shared", namespace="other")
    for text in ("shared", "own"):
        store.send("a", text)
        review(engine, "a", "injected", reviewer="kim", hash_prefix=content_hash(text), note="private")
    last = store.send("a", "failed", error="hung")

    assert forget(engine, "a", "default", last.sequence)
    for table in ("documents", "texts", "verdicts"):
        assert hashes_in(database_url, table) == {content_hash("shared")}
    assert hashes_in(database_url, "reviews") == set()
    assert store.answer("b", "other") == ("clean", "v1")


def test_neither_a_queued_entry_nor_a_running_rescan_brings_a_forgotten_document_back(store, engine, database_url):
    store.send("a", "stored", sequence=1)
    forget(engine, "a", "default", queued_up_to=5)
    assert not forget(engine, "only queued", "default", queued_up_to=5)

    receipts = [store.send("a", "queued", sequence=5), store.send("only queued", "failed", error="hung", sequence=4)]
    store.score("v2", "stored", True)
    assert [hashes_in(database_url, table) for table in ("documents", "texts", "verdicts")] == [set()] * 3
    assert all(result.verdict == "error" and "forget" in result.error for result in by_receipts(engine, receipts))

    again = store.send("a", "queued", sequence=6)
    assert by_receipts(engine, [again])[0].verdict == "clean"


def test_old_texts_expire_in_bounded_batches_and_their_verdicts_stay(store, engine, database_url):
    for n in range(4):
        store.send(f"id{n}", f"text {n}")
    execute(database_url, "UPDATE latentscan.texts SET last_seen_at = now() - interval '8 days'")
    store.send("sent again", "text 0")
    assert [expire_texts(engine, timedelta(days=7), limit=2) for _ in range(3)] == [2, 1, 0]
    assert hashes_in(database_url, "texts") == {content_hash("text 0")}
    assert store.answer("id3") == ("clean", "v1")
