"""Files on their way to a worker, and their documents on the way back into the queue. No worker runs."""

import hashlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from latentscan import Client, Document, File, InvalidDocument, LatentscanError, Receipt, Result, Span, Unreadable
from latentscan.client.handover import hand_over
from latentscan.client.whole_file import whole_file_result
from latentscan.document import MAX_FILE_BYTES, content_hash
from latentscan.queue import FILE_STREAMS, STREAMS
from latentscan.queue.claims import Claims
from latentscan.queue.entry import FileEntry, fields_of


def sha256(data):
    return hashlib.sha256(data).hexdigest()


def queued_entries(queue):
    with Claims(queue, "test").take(list(STREAMS)) as claim:
        return claim.entries


def handed_over(queue, documents):
    claims = Claims(queue, "test")
    with claims.take_file(list(STREAMS)) as claim:
        (entry,) = claim.entries
        list(hand_over(queue, entry, claim.priority, documents))
        claims.acknowledge(claim, [entry])
    return queued_entries(queue)


@given(st.binary(), st.booleans(), st.sampled_from([None, "content", "instructions"]))
def test_a_worker_reads_the_very_file_that_was_sent(data, flag, kind):
    sent = File(data, "a.pdf", kind=kind, allow_unread=flag, skip_ocr=not flag, metadata={"n": 1}, format="pdf")
    entry = FileEntry.read(b"1-0", fields_of(sent))
    assert (entry.file, entry.content_hash) == (sent, sha256(data))


def test_a_malformed_file_entry_is_an_error_under_its_id():
    entry = FileEntry.read(b"1-0", [b"id", b"a", b"url", b"notes.txt"])
    assert (type(entry.file), entry.file.id) == (Unreadable, "a")


def test_files_and_texts_share_one_order_and_a_receipt_names_the_bytes(queue, tmp_path):
    (tmp_path / "a.bin").write_bytes(b"\xff\0")
    client = Client(namespace="team")
    receipts = client.enqueue_many(["one", File(b"bytes", "b"), "two"])
    receipts += [client.enqueue_file(tmp_path / "a.bin", priority="bulk"), client.enqueue_file("s3://bucket/key")]
    assert [receipt for receipt in receipts if receipt.is_file] == [
        Receipt("team", "b", sha256(b"bytes"), is_file=True),
        Receipt("team", str(tmp_path / "a.bin"), sha256(b"\xff\0"), is_file=True),
        Receipt("team", "s3://bucket/key", "", is_file=True),
    ]
    assert [receipt.sequence for receipt in receipts] == sorted({receipt.sequence for receipt in receipts})
    assert (queue.backlog().documents, queue.backlog().files, queue.redis.xlen(FILE_STREAMS["bulk"])) == (5, 3, 1)


@pytest.mark.parametrize(
    ("file", "cause"),
    [
        (lambda: bytes(MAX_FILE_BYTES + 1), "limit"),
        (lambda: "s3://user:hunter2@bucket/key", "no credentials"),
        (lambda: "s3://bucket", "BUCKET/KEY"),
        (lambda: "missing.pdf", "No such file"),
        (lambda: 7, "data"),
    ],
)
def test_a_bad_file_is_refused_and_nothing_is_queued(queue, file, cause):
    with pytest.raises(InvalidDocument, match=cause) as refusal:
        Client().enqueue_file(file())
    assert "hunter2" not in str(refusal.value)
    assert queue.backlog().documents == 0


def test_a_file_s_documents_take_its_names_and_its_place_in_the_order(queue):
    receipt = Client(kind="instructions").enqueue_file(b"rows", "f", namespace="team", metadata={"owner": "sender"})
    entries = handed_over(
        queue, [Document("a", "1", metadata={"owner": "row", "n": 1}), Unreadable(id="2", error="Bad.")]
    )
    assert {(entry.sequence, entry.document.namespace, entry.document.kind) for entry in entries} == {
        (receipt.sequence, "team", "instructions")
    }
    assert {(entry.document.file, entry.document.file_hash) for entry in entries} == {("f", sha256(b"rows"))}
    assert [(entry.document.part, entry.document.ends_file) for entry in entries] == [(0, False), (1, True)]
    assert entries[0].document.metadata == {"owner": "sender", "n": 1}
    assert queue.backlog().files == 0


def test_an_object_with_other_bytes_than_were_named_is_an_error_under_the_receipt_s_hash(queue):
    receipt = Client().enqueue_file("s3://bucket/key", sha256=sha256(b"promised"))
    (entry,) = handed_over(queue, [Document("plain", receipt.id, file_hash=sha256(b"found"))])
    assert (type(entry.document), entry.content_hash) == (Unreadable, receipt.content_hash)


def test_each_reading_of_a_file_is_numbered_on_its_own(queue):
    def rows(file):
        return [Document("a", "1", file=file), Document("b", "2", file=file, ends_file=True)]

    (first, second), (other_first, other_second) = rows("f"), rows("g")
    Client().enqueue_many([first, other_first, "no file", second, other_second, *rows("f")])
    documents = [entry.document for entry in queued_entries(queue)]
    readings = list(dict.fromkeys(document.reading for document in documents))
    assert [readings.index(document.reading) for document in documents] == [0, 1, 2, 0, 1, 3, 3]
    assert [document.part for document in documents] == [0, 0, None, 1, 1, 0, 1]


def test_unreadable_files_with_one_message_are_told_apart_by_their_bytes():
    files = [Unreadable(id=id, file=id, file_hash=sha256(id.encode()), error="Encrypted.") for id in "ab"]
    rows = [Unreadable(id=id, file="a", file_hash=sha256(b"a"), error="Encrypted.") for id in ("a:1", "a:2")]
    assert [file.content_hash for file in files] == [sha256(b"a"), sha256(b"b")]
    assert len({document.content_hash for document in files + rows}) == 4


@given(st.lists(st.sampled_from(["clean", "injected", "error"]), min_size=1, max_size=4))
def test_a_file_is_clean_only_if_all_of_its_documents_are(verdicts):
    rows = [Result(id=f"f:{number}", verdict=verdict, error="Bad.") for number, verdict in enumerate(verdicts)]
    whole = whole_file_result(Receipt("default", "f", "hash", is_file=True), rows)
    assert whole.verdict == next(verdict for verdict in ("injected", "error", "clean") if verdict in verdicts)
    assert (whole.id, whole.content_hash, len(whole.unread)) == ("f", "hash", verdicts.count("error"))


def test_a_file_s_result_redacts_only_the_text_that_its_spans_fit():
    written, extracted = "<p>an INJECT</p>", "an INJECT"
    receipt = Receipt("default", "f", content_hash(written), is_file=True)
    found = {"verdict": "injected", "content_hash": content_hash(extracted), "spans": (Span(3, 9),)}
    whole, of_rows = (whole_file_result(receipt, [Result(id=id, **found)]) for id in ("f", "f:1"))
    assert whole.redact(extracted) == "an [removed]"
    assert of_rows.spans[0].location == "f:1"
    for result, text in ((whole, written), (of_rows, written), (of_rows, extracted)):
        with pytest.raises(LatentscanError, match="not the text"):
            result.redact(text)
