import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from latentscan.document import content_hash
from latentscan.result import RedactionError, Result, Span
from latentscan_models.assessment import Assessment, Passage

TEXT = "abcdefghijklmnopqrstuvwxyz"


def result(verdict, *ranges):
    return Result(id="a", verdict=verdict, content_hash=content_hash(TEXT), spans=tuple(Span(*at) for at in ranges))


@given(st.lists(st.tuples(st.integers(0, 25), st.integers(1, 9)), min_size=1))
def test_redaction_removes_the_flagged_characters_and_no_others(starts_and_lengths):
    ranges = [(start, min(start + length, 26)) for start, length in starts_and_lengths]
    redacted = result("injected", *ranges).redact(TEXT, "#")
    kept = [letter for at, letter in enumerate(TEXT) if not any(start <= at < end for start, end in ranges)]
    assert redacted.replace("#", "") == "".join(kept)
    assert "#" in redacted and "##" not in redacted


def test_a_reviewers_verdict_decides_what_is_redacted():
    assert result("clean", (0, 5)).redact(TEXT) == TEXT
    assert result("injected").redact(TEXT) == "[removed]"


@pytest.mark.parametrize(("verdict", "text"), [("error", TEXT), ("injected", TEXT + "!"), ("clean", "another")])
def test_only_the_text_that_was_scanned_can_be_redacted(verdict, text):
    with pytest.raises(RedactionError):
        result(verdict, (0, 5)).redact(text)


def test_json_and_repr_say_where_a_passage_is_and_do_not_quote_it():
    assessment = Assessment(True, 2.5, {4: 0.5}, {4: True}, None, (Passage(0, 2), Passage(10, 14, "rot13")), 9)
    flagged = Result.of(assessment, TEXT, locations=[(3, "page 1"), (10, "page 2"), (12, "page 3")], id="a")
    line = json.dumps(flagged.to_dict())
    assert json.loads(line)["spans"] == [
        {"start": 0, "end": 2, "disguise": None, "location": None, "question": "misplaced", "score": None},
        {"start": 10, "end": 14, "disguise": "rot13", "location": "page 2", "question": "misplaced", "score": None},
    ]
    assert flagged.spans[1].text == "klmn"
    assert "klmn" not in line + repr(flagged)
