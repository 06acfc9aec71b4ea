"""A decision covers what the person saw, and nothing else."""

import pytest
from sqlalchemy import event

from latentscan.document import content_hash
from latentscan.store.audit import decisions
from latentscan.store.errors import HashNeeded, NotReviewable, NotStored
from latentscan.store.lookups import by_id
from latentscan.store.retention import forget
from latentscan.store.reviews import Seen, review_many, reviewed_texts
from reviewing import review


def verdicts(store, *ids):
    return [store.answer(id)[0] for id in ids]


def test_a_review_of_an_unreadable_file_covers_those_bytes_alone(store, engine):
    store.unreadable("a.pdf", "bytes of a")
    store.unreadable("b.pdf", "bytes of b")
    review(engine, "a.pdf", "clean", reviewer="kim")
    store.unreadable("later.pdf", "other bytes")
    store.unreadable("same.pdf", "bytes of a")
    store.send("as text", "bytes of a", True)
    assert verdicts(store, "a.pdf", "same.pdf") == ["clean", "clean"]
    assert verdicts(store, "b.pdf", "later.pdf", "as text") == ["error", "error", "injected"]


def test_a_review_of_one_unreadable_row_leaves_the_files_other_rows(store, engine):
    for id in ("f:1", "f:2"):
        store.unreadable(id, "bytes", file="f")
    review(engine, "f:1", "clean", reviewer="kim")
    assert verdicts(store, "f:1", "f:2") == ["clean", "error"]


def test_what_has_unknown_bytes_cannot_be_cleared(store, engine):
    store.unreadable("missing.pdf", None)
    store.send("entry:1-0", "dump", error="no text field", malformed=True)
    store.send("mail", "body", unread=["attachment"])
    for id in ("missing.pdf", "entry:1-0", "mail"):
        with pytest.raises(NotReviewable):
            review(engine, id, "clean", reviewer="kim")
    review(engine, "mail", "injected", reviewer="kim")
    assert verdicts(store, "missing.pdf", "entry:1-0", "mail") == ["error", "error", "injected"]


def test_a_review_of_a_partly_unread_file_does_not_cover_another_with_the_same_text(store, engine):
    def mail(id, data):
        store.write(store.reading(id, {id: "body"}, data=data, unread=["attachment"]))

    store.send("plain", "body")
    review(engine, "plain", "clean", reviewer="kim")
    mail("a.eml", "first")
    mail("b.eml", "second")
    review(engine, "a.eml", "clean", reviewer="kim")
    assert verdicts(store, "a.eml", "b.eml") == ["clean", "error"]

    mail("a.eml", "third")
    with pytest.raises(HashNeeded, match="file has changed"):
        review(engine, "a.eml", "clean", reviewer="kim", hash_prefix=content_hash("body"))
    assert verdicts(store, "a.eml") == ["error"]
    review(engine, "a.eml", "clean", reviewer="kim", hash_prefix=content_hash("third")[:10])
    assert verdicts(store, "a.eml") == ["clean"]


@pytest.mark.parametrize("forgotten_between", [False, True])
def test_an_id_that_has_had_two_texts_needs_the_hash(store, engine, forgotten_between):
    shown = store.send("a", "shown", True)
    if forgotten_between:
        forget(engine, "a", "default", shown.sequence)
    store.send("a", "arrived later", True)
    with pytest.raises(HashNeeded):
        review(engine, "a", "clean", reviewer="kim")
    if not forgotten_between:
        review(engine, "a", "clean", reviewer="kim", hash_prefix=shown.content_hash[:8])
    assert verdicts(store, "a") == ["injected"]


def test_clean_holds_for_one_kind_and_injected_for_both(store, engine):
    for text, flagged, decision in (("cleared", True, "clean"), ("condemned", False, "injected")):
        for kind in ("content", "instructions"):
            store.send(f"{text} {kind}", text, flagged, kind=kind)
        review(engine, f"{text} instructions", decision, reviewer="kim")
    assert verdicts(store, "cleared instructions", "cleared content") == ["clean", "injected"]
    assert verdicts(store, "condemned instructions", "condemned content") == ["injected", "injected"]
    assert [(each.text, each.kind) for each in reviewed_texts(engine)] == [
        ("cleared", "instructions"),
        ("condemned", "instructions"),
    ]
    review(engine, "condemned content", None, reviewer="kim")
    assert verdicts(store, "condemned instructions", "condemned content") == ["clean", "clean"]
    with pytest.raises(HashNeeded, match="now of the kind content"):
        review_many(engine, [Seen("default", "cleared content", kind="instructions")], "clean", reviewer="kim")


def test_a_decision_on_many_takes_no_more_statements_than_one_on_two_and_keeps_their_order(store, engine):
    for n in range(30):
        store.send(f"id{n}", f"text {n}", True)
    statements = []
    event.listen(engine, "before_cursor_execute", lambda *_: statements.append(1))

    def decide(numbers):
        statements.clear()
        seen = [Seen("default", f"id{n}", content_hash(f"text {n}")[:12] if n % 2 else None) for n in numbers]
        assert review_many(engine, seen, "clean", reviewer="kim") == [content_hash(f"text {n}") for n in numbers]
        return len(statements)

    assert decide([1, 0]) == decide([*range(29, 1, -1), 29])
    assert verdicts(store, *(f"id{n}" for n in range(30))) == ["clean"] * 30
    assert review_many(engine, [], "clean", reviewer="kim") == []


def test_many_are_decided_together_or_not_at_all_and_the_audit_says_by_whom(store, engine):
    store.send("a", "one", True)
    store.send("b", "two", True, namespace="other")
    seen = [Seen("default", "a"), Seen("other", "b")]
    with pytest.raises(NotStored):
        review_many(engine, [*seen, Seen("default", "b")], "clean", reviewer="kim")
    assert (by_id(engine, "a").reviewed, decisions(engine)) == (False, [])

    review_many(engine, seen, "clean", reviewer="kim", note="quoted")
    forget(engine, "absent", "other", 1, by="lee")
    assert [each[2:7] for each in decisions(engine, ["other"])] == [
        ("forget", "absent", None, "lee", None),
        ("review", "b", "clean", "kim", "quoted"),
    ]
    assert [each.subject for each in decisions(engine, before=decisions(engine)[1].decided_at)] == ["a"]
