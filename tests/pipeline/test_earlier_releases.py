"""What release 0.3.0 queued, and what its workers make of today's entries."""

import base64
import json
from pathlib import Path

import pytest

from latentscan import Document, Receipt, Unreadable
from latentscan.queue.entry import fields_of
from services import eventually

WRITTEN = json.loads(Path(__file__).with_name("queue_0_3_0.json").read_text())


def test_a_queue_written_by_0_3_0_opens_whole(client, queue, workers):
    for key, dump in WRITTEN["keys"].items():
        queue.redis.restore(key, 0, base64.b64decode(dump))
    assert queue.backlog().by_priority == {"urgent": 1, "normal": 5, "bulk": 2}
    workers.start(claim_seconds=1)

    results = client.wait([Receipt(**fields) for fields in WRITTEN["receipts"]], timeout=90)
    assert [result.verdict for result in results] == ["clean", "injected", "error", "injected", "clean", "clean"]
    page = results[1]
    assert (page.source, page.metadata, page.spans[0].location) == ("wiki", {"n": [1]}, "page 1")
    assert page.redact("one INJECT \ud800\0é") == "one [removed] \ud800\0é"
    eventually(lambda: queue.backlog().documents == 0)
    assert [client.get(id).verdict for id in ("twice", "raw", "malformed")] == ["clean", "injected", "error"]
    assert queue.backlog().bytes == 0


def format_of(document):
    fields = fields_of(document)
    return dict(zip(fields[::2], fields[1::2], strict=True))[b"v"]


def test_what_0_3_0_could_send_is_still_sent_in_its_format():
    assert format_of(Document("text", "a", source="s", metadata={"n": 1}, locations=[(0, "page 1")])) == b"1"
    assert format_of(Unreadable(id="a", error="Encrypted.")) == b"1"


NEW_FIELDS = {"kind": "content", "file": "f", "file_hash": "0" * 64, "ends_file": True, "reading": "r", "part": 0}
NEW_FIELDS |= {"unread": ["page 2"], "allow_unread": True, "copy_of": "b"}


@pytest.mark.parametrize("name", NEW_FIELDS)
def test_any_newer_field_makes_a_format_that_0_3_0_refuses(name):
    assert format_of(Document("text", "a", **{name: NEW_FIELDS[name]})) == b"2"
