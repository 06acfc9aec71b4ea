"""Rows belong to their file, copies to their original, and a file is clean only when all of it is."""

import random

import pytest

from latentscan.document import Receipt, content_hash
from latentscan.store.feed import changes
from latentscan.store.lookups import by_id, by_receipts, failed, file_results, text_of
from latentscan.store.queries import Filter, find
from latentscan.store.retention import forget
from reviewing import review
from services import execute


def current(engine, **wanted):
    return sorted((each.file or "", each.id, each.verdict) for each in find(engine, Filter(**wanted)))


def file_receipt(deliveries):
    first = deliveries[0]
    return Receipt(first.namespace, first.file, first.file_hash, first.sequence, is_file=True)


def passes(store, deliveries):
    return store.gate().count((deliveries[0].file, deliveries[0].file_hash))


def test_a_row_is_not_hidden_by_another_files_row_and_a_global_id_replaces_both(store, engine):
    store.write(store.reading("a.csv", {"1": "bad", "2": "same"}))
    store.write(store.reading("b.csv", {"1": "good", "2": "same"}))
    assert by_id(engine, "1").verdict == "injected"
    assert current(engine, verdicts=["injected"]) == [("a.csv", "1", "injected")]
    assert store.gate().count(("2", content_hash("same"))) == 1

    store.write(store.reading("b.csv", {"1": "good"}))
    assert current(engine, file="a.csv", namespace="default") == [("a.csv", "1", "injected"), ("a.csv", "2", "clean")]
    assert ("2", content_hash("same")) in store.gate()

    store.send("1", "sent by id")
    assert current(engine) == [("", "1", "clean"), ("a.csv", "2", "clean")]


def test_removed_rows_retire_and_so_do_rows_of_a_broken_file_and_the_error_of_a_mended_one(store, engine):
    store.write(store.reading("f", {"1": "one", "2": "two"}))
    shorter = store.reading("f", {"1": "one"})
    assert ("2", "forgotten", "enqueue") in store.changes_during(lambda: store.write(shorter))
    assert (by_id(engine, "2"), ("2", content_hash("two")) in store.gate()) == (None, False)

    store.unreadable("f", "broken", file="f", reading="broken", part=0, ends_file=True)
    assert current(engine) == [("f", "f", "error")]
    store.write(store.reading("f", {"2": "two"}, data="broken"))  # as with another --encoding
    assert current(engine) == [("f", "2", "clean")]


@pytest.mark.parametrize("seed", range(4))
def test_the_last_reading_stands_however_batches_are_ordered_or_repeated(store, engine, seed):
    rng = random.Random(seed)
    sent, last = [], {}
    for file in rng.choices(["a", "b"], k=6):
        last[file] = {id: rng.choice(["good", "fine", "bad"]) for id in rng.sample("12345", rng.randint(1, 5))}
        sent += store.reading(file, last[file])
    sent += rng.sample(sent, 4)
    rng.shuffle(sent)
    while sent:
        size = rng.randint(1, 4)
        store.write(sent[:size])
        del sent[:size]
    expected = [
        (file, id, "injected" if text == "bad" else "clean") for file, rows in last.items() for id, text in rows.items()
    ]
    assert current(engine) == sorted(expected)
    followed = {(each.file, each.id): each.verdict for each in changes(engine)}
    assert sorted((*key, verdict) for key, verdict in followed.items() if verdict != "forgotten") == sorted(expected)


def test_a_file_passes_only_while_all_its_documents_are_stored_and_clean(store, engine):
    rows = store.reading("f", {"1": "one", "2": "bad", "3": "three"}, sequence=7)
    store.write([rows[2], rows[0]])
    store.write([rows[0]])
    assert (file_results(engine, file_receipt(rows)), passes(store, rows)) == (None, 0)

    store.write([rows[1]])
    results = file_results(engine, file_receipt(rows))
    assert [(each.id, each.verdict) for each in results] == [("1", "clean"), ("2", "injected"), ("3", "clean")]
    assert results == file_results(engine, Receipt("default", "f", ""))
    assert (passes(store, rows), text_of(engine, "default", "3", results[2].content_hash)) == (0, "three")

    review(engine, "2", "clean", reviewer="kim")
    assert passes(store, rows) == 1
    for wrong in (Receipt("default", "f", content_hash("other"), 7), Receipt("other", "f", rows[0].file_hash)):
        assert file_results(engine, wrong) is None
    forget(engine, "3", "default", 7)
    assert (passes(store, rows), file_results(engine, file_receipt(rows))[2].verdict) == (0, "error")


def test_a_text_files_own_hash_passes_once_and_only_with_its_other_documents(store):
    alone = store.reading("a.txt", {"a.txt": "text"}, data="text")
    named = store.reading("b.txt", {"b.txt": "text", "b.txt:name": "bad name"}, data="text")
    store.write(alone + named)
    assert (passes(store, alone), passes(store, named)) == (1, 0)


def test_a_later_version_of_a_file_does_not_answer_for_an_earlier_ones_bytes(store, engine):
    partly = store.reading("a.eml", {"a.eml": "body"}, data="with attachment", unread=["attachment"])
    whole = store.reading("a.eml", {"a.eml": "body"}, data="without")
    store.write(partly)
    store.write(whole)
    assert (passes(store, partly), passes(store, whole)) == (0, 1)
    assert [file_results(engine, file_receipt(each))[0].verdict for each in (partly, whole)] == ["error", "clean"]


def test_a_partly_unread_document_keeps_its_findings_and_is_otherwise_an_error(store, engine):
    store.send("flagged", "bad", True, unread=["page 2"])
    store.send("quiet", "good", unread=["page 2"])
    store.send("allowed", "good", unread=["page 2"], allow_unread=True)
    results = [by_id(engine, id) for id in ("flagged", "quiet", "allowed")]
    assert [(each.verdict, each.unread) for each in results] == [
        (verdict, ("page 2",)) for verdict in ("injected", "error", "clean")
    ]
    assert "page 2" in results[1].error
    assert [(each.id, each.unread, each.allow_unread) for each in failed(engine)] == [("quiet", ("page 2",), False)]


def test_forgetting_a_file_removes_its_rows_stored_or_queued_and_no_other_files(store, engine, database_url):
    rows = store.reading("a.csv", {"1": "secret", "2": "queued"})
    other = store.reading("b.csv", {"1": "kept"})
    store.write(rows[:1])
    assert forget(engine, "a.csv", "default", queued_up_to=10) == 1
    store.write(rows[1:] + other)
    assert current(engine) == [("b.csv", "1", "clean")]
    assert execute(database_url, "SELECT text FROM latentscan.texts") == [("kept",)]
    assert execute(database_url, "SELECT file FROM latentscan.readings") == [("b.csv",)]
    answers = by_receipts(engine, [store.receipt(each) for each in rows]) + file_results(engine, file_receipt(rows))
    assert ["forget" in each.error for each in answers] == [True] * 3


def test_earlier_readings_are_dropped_after_a_day(store, database_url):
    store.write(store.reading("f", {"1": "monday"}))
    execute(database_url, "UPDATE latentscan.readings SET started_at = now() - interval '25 hours'")
    store.write(store.reading("f", {"1": "tuesday"}))
    assert execute(database_url, "SELECT content_hash FROM latentscan.reading_parts") == [(content_hash("tuesday"),)]


def evicted(engine, index):
    """The documented rule: evict what is held under the id, unless it is clean and has that very hash."""
    return {
        each.id
        for each in changes(engine)
        if each.id in index and not (each.verdict == "clean" and each.content_hash == content_hash(index[each.id]))
    }


def test_a_redacted_copy_survives_eviction_until_its_original_changes(store, engine):
    store.send("page", "good, bad", True)
    store.send("page#redacted", "good, [removed]", copy_of="page")
    index = {"page#redacted": "good, [removed]"}
    store.send("page", "good, bad", True)
    assert evicted(engine, index) == set()
    store.send("page", "rewritten")
    assert evicted(engine, index) == {"page#redacted"}


def test_copies_are_forgotten_with_their_original_even_if_they_come_later(store, engine, database_url):
    store.write(store.reading("f", {"row": "bad row"}))
    store.send("page", "bad", True)
    for original in ("row", "page"):
        store.send(f"{original}#redacted", f"rest of {original}", copy_of=original)
    assert [forget(engine, id, "default", 4) for id in ("f", "page")] == [2, 2]
    late = store.send("page#late", "rest", copy_of="page")
    assert (execute(database_url, "TABLE latentscan.texts"), current(engine)) == ([], [])
    assert by_receipts(engine, [late])[0].verdict == "error"

    store.write([store.delivery("page", "bad"), store.delivery("page#redacted", "rest", copy_of="page")])
    assert store.answer("page#redacted") == ("clean", "v1")
