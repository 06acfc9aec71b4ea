"""Paging, and the walls between namespaces."""

import base64
import random

import pytest

from latentscan.document import Receipt, content_hash
from latentscan.store.errors import BadCursor, NotStored
from latentscan.store.feed import changes
from latentscan.store.history import record_of
from latentscan.store.lookups import by_content, by_receipts, failed, namespaces_of, text_of
from latentscan.store.queries import Filter, find, page
from latentscan.store.retention import forget
from latentscan.store.writes import write_batch
from services import execute


def test_pages_hold_each_document_once_through_ties_and_new_writes(store, engine, database_url):
    rng = random.Random(0)
    deliveries = [
        store.delivery(
            f"id{n}", f"text {n}", sequence=n // 9, metadata={"odd": n % 2}, kind=rng.choice([None, "instructions"])
        )
        for n in range(40)
    ]
    scores = {each.content_hash: store.assessment(each.text, False, rng.choice([0.1, -0.3])) for each in deliveries}
    write_batch(engine, "v1", deliveries, scores)
    execute(database_url, "UPDATE latentscan.documents SET processed_at = date_trunc('day', processed_at)")
    filters = {40: Filter(min_score=-0.5), 20: Filter(metadata=[("odd", "1")]), 0: Filter(namespaces=[])}
    for count, wanted in [(40, Filter(bundle="v1")), *filters.items()]:
        expected, seen, cursor = [each.id for each in find(engine, wanted)], [], None
        while True:
            results, cursor = page(engine, wanted, 7, cursor)
            seen += [each.id for each in results]
            store.send(f"new{next(store.sequences)}", "new", version="v2")
            if cursor is None:
                break
        assert (seen, len(set(seen))) == (expected, count)


@pytest.mark.parametrize("written", [b"", b"7", b'["x", "0"]', b'[NaN, "0"]', b'[1, "\\u0000"]', b"[1, 2]", b"\xff"])
def test_a_cursor_from_elsewhere_is_refused(written):
    for wanted in (Filter(), Filter(min_score=0)):
        with pytest.raises(BadCursor):
            page(None, wanted, 5, base64.urlsafe_b64encode(written).decode())


def test_no_look_up_tells_of_another_namespace(store, engine, database_url):
    theirs = store.send("a", "secret", True, namespace="theirs")
    assert by_content(engine, theirs.content_hash) is text_of(engine, "default", "a", theirs.content_hash) is None
    assert by_receipts(engine, [Receipt("default", "a", theirs.content_hash)]) == [None]
    assert list(changes(engine, namespaces=["default"])) == list(find(engine, Filter(namespaces=["default"]))) == []
    with pytest.raises(NotStored):
        record_of(engine, "a")
    assert namespaces_of(engine, "a") == ["theirs"]

    store.unreadable("claim", "secret")  # a file that claims to have the hash of their text
    record = record_of(engine, "claim")
    assert (record.text, record.result.score, record.passages, next(failed(engine)).text) == (None, None, [], None)
    assert text_of(engine, "default", "claim", content_hash("secret")) is None

    store.send("own", "secret", True)
    assert [event.kind for event in record_of(engine, "own").history] == ["enqueued", "scored"]
    for id, namespace in (("own", "default"), ("a", "theirs")):
        forget(engine, id, namespace, 9)
    assert execute(database_url, "TABLE latentscan.texts") == []
