import datetime
import hashlib
import json
from pathlib import PurePosixPath

import pytest
from hypothesis import given
from hypothesis import strategies as st

from latentscan import Document, InvalidDocument, Unreadable, content_hash
from latentscan.document import MAX_ID_BYTES, MAX_METADATA_BYTES, MAX_METADATA_DEPTH, MAX_TEXT_BYTES
from latentscan.queue.entry import Entry, fields_of, sequence_of

ANY_TEXT = st.text(st.characters(exclude_categories=()) | st.sampled_from("\0\ud800\udfff"))
NAME = st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\0"), min_size=1, max_size=20)
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | ANY_TEXT,
    lambda inner: st.lists(inner) | st.dictionaries(ANY_TEXT, inner),
    max_leaves=8,
)


def nested(depth):
    return {"a": nested(depth - 1)} if depth else 1


def test_the_content_hash_is_the_sha256_of_the_utf8_and_the_default_id():
    assert Document("naïve").id == content_hash("naïve") == hashlib.sha256("naïve".encode()).hexdigest()


def test_documents_at_the_limits_are_accepted():
    document = Document("x" * MAX_TEXT_BYTES, "é" * (MAX_ID_BYTES // 2), metadata=nested(MAX_METADATA_DEPTH))
    assert len(document.text) == MAX_TEXT_BYTES


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"text": "é" * (MAX_TEXT_BYTES // 2 + 1)}, "text: is longer than the limit of 16,777,216 bytes"),
        ({"text": None}, "text: Input should be a valid string"),
        ({"text": b"secret"}, "text: Input should be a valid string"),
        ({"id": "secret" * 400}, "id: is longer than the limit of 2,000 bytes"),
        ({"id": ""}, "id: is empty"),
        ({"id": "secret\0"}, "id: holds a NUL"),
        ({"id": True}, "id: Input should be a valid string"),
        ({"namespace": "secret\ud800"}, "namespace: holds a NUL or a lone surrogate"),
        ({"metadata": {"secret": "x" * MAX_METADATA_BYTES}}, "metadata: is larger than the limit"),
        ({"metadata": nested(MAX_METADATA_DEPTH + 1)}, "metadata: is nested deeper than the limit of 32"),
        ({"metadata": {"secret": object()}}, "JSON cannot represent"),
        ({"metadata": ["secret"]}, "metadata: Input should be a valid dictionary"),
        ({"metdata": {}}, "metdata: Extra inputs are not permitted"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_a_refusal_names_the_field_and_quotes_no_value(fields, message):
    with pytest.raises(InvalidDocument, match=message) as refusal:
        Document(**{"text": "secret"} | fields)
    assert "secret" not in str(refusal.value)


def test_metadata_that_contains_itself_is_refused():
    metadata = {}
    metadata["self"] = metadata
    with pytest.raises(InvalidDocument, match="nested deeper"):
        Document("text", metadata=metadata)


def test_everyday_values_in_metadata_become_json():
    given = {"day": datetime.date(2024, 2, 29), "path": PurePosixPath("a/b"), "gap": float("nan"), 7: ("a\0",)}
    assert Document("text", metadata=given).metadata == {
        "day": "2024-02-29",
        "path": "a/b",
        "gap": None,
        "7": ["a\ufffd"],
    }


def test_the_text_stays_out_of_repr():
    assert "secret" not in repr(Document("secret", "a"))


@given(ANY_TEXT, NAME, NAME, st.none() | ANY_TEXT, st.dictionaries(ANY_TEXT, JSON, max_size=3), ANY_TEXT)
def test_a_worker_reads_the_very_document_that_was_sent(text, id, namespace, source, metadata, part):
    sent = Document(text, id, namespace=namespace, source=source, metadata=metadata, locations=[(0, part)])
    entry = Entry.read(b"1-0", fields_of(sent))
    assert (entry.document, entry.content_hash) == (sent, content_hash(text))
    assert "\\u0000" not in json.dumps(sent.metadata, allow_nan=False).replace("\\\\", "")


def test_the_entry_carries_a_document_s_kind_file_and_unread_parts():
    of_file = {"kind": "instructions", "file": "f", "file_hash": "0" * 64, "ends_file": True, "reading": "r", "part": 0}
    document = Document("text", "a", unread=["page 2"], allow_unread=True, copy_of="b", **of_file)
    for sent in (document, Unreadable(id="a", error="Encrypted.", **of_file)):
        assert Entry.read(b"1-0", fields_of(sent)).document == sent


NAMES = st.sampled_from(
    (
        b"v text id namespace source metadata locations error sequence queued_bytes self kind file file_hash ends_file "
        b"reading part unread allow_unread copy_of data"
    ).split()
)
VALUES = (
    st.binary(max_size=8) | JSON.map(lambda value: json.dumps(value).encode()) | st.sampled_from([b"1", b"[" * 9999])
)


@given(st.lists(st.tuples(NAMES | st.binary(max_size=3), VALUES), min_size=1, max_size=5))
def test_any_entry_is_read_as_a_document_or_as_an_error(pairs):
    entry = Entry.read(b"1-0", [part for pair in pairs for part in pair])
    if isinstance(entry.document, Document):
        assert [entry.document.text.encode(errors="surrogatepass")] == [
            value for name, value in pairs if name == b"text"
        ]
    else:
        assert isinstance(entry.document, Unreadable)
    assert entry.sequence <= sequence_of(b"1-0")


STREAM_IDS = st.tuples(st.integers(0, 2**42 - 1), st.integers(0, 2**20 - 1))


@given(STREAM_IDS, STREAM_IDS)
def test_sequences_keep_the_order_of_stream_ids(first, second):
    assert (sequence_of(b"%d-%d" % first) < sequence_of(b"%d-%d" % second)) == (first < second)


def test_the_largest_stream_id_still_fits_a_bigint_and_a_date():
    entry = Entry.read(b"%d-%d" % (2**64 - 1, 2**64 - 1), [b"text", b""])
    assert entry.sequence < 2**63
    assert entry.enqueued_at.year == 2109
