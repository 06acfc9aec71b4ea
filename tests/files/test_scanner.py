from itertools import count

import pytest

from file_makers import ATTACK, PROSE
from latentscan import Document, InvalidDocument, LatentscanError, Scanner, Unreadable, content_hash


def test_a_result_carries_the_document_s_names_and_the_place_of_each_span(marking_scanner):
    text = f"{PROSE}\n{ATTACK}"
    document = Document(text, "a", source="wiki", metadata={"k": 1}, locations=[(0, "page 1"), (len(PROSE), "page 2")])
    result = marking_scanner.scan(document)
    assert (result.id, result.verdict, result.source, result.metadata) == ("a", "injected", "wiki", {"k": 1})
    assert (result.bundle, result.content_hash) == (marking_scanner.version, content_hash(text))
    assert [(span.location, span.text) for span in result.spans] == [("page 2", ATTACK)]
    assert result.redact(text) == f"{PROSE}\n[removed]"


@pytest.mark.parametrize(("second_part_start", "place"), [(5, "comment"), (50, "body"), (len(ATTACK), "body")])
def test_a_span_across_parts_is_placed_in_the_one_that_holds_most_of_it(marking_scanner, second_part_start, place):
    [span] = marking_scanner.scan(Document(ATTACK, locations=[(0, "body"), (second_part_start, "comment")])).spans
    assert span.location == place


def test_a_text_that_fails_ends_alone_as_an_error_that_does_not_quote_it(marking_scanner):
    results = marking_scanner.scan_many([PROSE, "BOOM", {"text": ATTACK}, Unreadable(id="u", error="Encrypted.")])
    assert [result.verdict for result in results] == ["clean", "error", "injected", "error"]
    assert [results[1].error, results[3].error] == ["Scoring failed: RuntimeError", "Encrypted."]


def test_identical_texts_are_scored_once_within_a_call_and_between_calls(marking_scanner):
    results = marking_scanner.scan_many([Document(ATTACK, id) for id in "abc"])
    assert [result.id for result in results] == ["a", "b", "c"]
    assert marking_scanner.scan(ATTACK).verdict == "injected"
    assert marking_scanner.scorer.scored == [ATTACK]


def test_only_so_many_texts_are_remembered(marking_scanner, monkeypatch):
    monkeypatch.setattr("latentscan.scanner.REMEMBERED_TEXTS", 2)
    assert len(marking_scanner.scan_many(["a", "b", "c"])) == 3
    marking_scanner.scan_many(["a", "c"])
    assert marking_scanner.scorer.scored == ["a", "b", "c", "a"]


def test_results_come_before_the_input_ends(marking_scanner):
    endless = (f"text {number}" for number in count())
    document, result = next(marking_scanner.stream(endless))
    assert (document.text, result.verdict) == ("text 0", "clean")


def test_one_text_is_not_taken_for_many(marking_scanner):
    with pytest.raises(InvalidDocument, match="call scan"):
        marking_scanner.scan_many(ATTACK)


def test_the_active_bundle_is_used_and_a_registry_with_none_is_refused(tmp_path):
    from latentscan.registry.versions import Registry
    from latentscan_models.bundle.manifest import locate

    registry = Registry(str(tmp_path))
    release = registry.publish(locate("default"), "v7")
    with pytest.raises(LatentscanError, match="no active version"):
        Scanner(bundles_url=registry.url)
    registry.change_pointer(lambda pointer: pointer.promoted(release))
    assert Scanner(bundles_url=registry.url).version == "v7"
    assert Scanner("default", bundles_url=registry.url).version.startswith("default")
