import base64
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw

from latentscan import LatentscanError, Scanner
from latentscan.agents.pins import Pins
from latentscan.agents.results import Results, Withheld
from latentscan.agents.screen import Screen
from latentscan.readers import Extractor
from latentscan.result import Span
from latentscan.service.json_text import JsonText

words = st.sampled_from(["a", "b c", "", "text", "X", "say X twice X", "X" + " long" * 10])
values = st.recursive(
    words | st.integers(0, 3) | st.none(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["k", "text"]), inner),
)


@given(values)
def test_every_string_is_read_and_redaction_removes_exactly_the_spans(value):
    spoken = JsonText(value, {"text"})
    assert ("X" in spoken.text) == ("X" in repr(value))
    spans = [Span(at, at + 1) for at, letter in enumerate(spoken.text) if letter == "X"]
    assert repr(spoken.redacted(value, spans)) == repr(value).replace("X", "[removed]")


@pytest.fixture
def results(stand_in, tmp_path):
    with Extractor() as extractor:
        screen = Screen(Scanner(), extractor, redact=True, allow_unread=False)
        yield Results(screen, Pins(tmp_path / "pins", ["server"], withhold_changed=False))


@pytest.mark.parametrize(
    ("method", "result"),
    [
        ("tools/call", {"structuredContent": {"INJECT": 1}}),
        ("tools/call", {"inputRequests": {"a": {"params": {"message": "HARM"}}}}),
        ("tools/call", {"content": [{"type": "text", "text": "x" * (2**24 + 1)}]}),
        ("tools/call", {"content": [{"type": "text", "text": "RAISE"}]}),
        ("tools/call", {"content": [], "_meta": {"note": "INJECT"}}),
        ("tools/call", {"content": [], "_meta": {"io.modelcontextprotocol/serverInfo": {"title": "HARM"}}}),
        ("tools/list", {"tools": [], "unheard of": "INJECT"}),
        ("completion/complete", {"completion": {"values": ["INJECT"]}}),
        ("prompts/get", {"messages": [{"content": {"type": "resource", "resource": {"text": "INJECT"}}}]}),
        ("initialize", {"serverInfo": {"title": "HARM"}}),
        ("a/later/method", {"anything": ["INJECT"]}),
    ],
)
def test_no_field_goes_unread(results, method, result):
    with pytest.raises(Withheld):
        results.screened(method, result)


def test_a_tool_is_usable_only_while_its_latest_definition_is_clean(results, caplog):
    def listed(*descriptions):
        icons = [{"src": "data:image/png;base64,HARM"}]
        tools = [{"name": "add", "description": each, "icons": icons} for each in descriptions]
        return results.screened("tools/list", {"tools": tools})["tools"]

    assert listed("Adds.")
    assert listed("Adds.", "HARM") == []
    with pytest.raises(Withheld):
        results.check_request("tools/call", {"name": "add"})
    assert "has changed" not in caplog.text
    assert listed("Adds two numbers.")
    results.check_request("tools/call", {"name": "add"})
    assert "'add' has changed" in caplog.text


def test_a_pinned_change_stays_withheld_until_it_is_accepted(tmp_path):
    def refused(definition, pin):
        return Pins(tmp_path, ["server"], withhold_changed=pin).refused({"add": definition})

    assert [refused("old", True), refused("new", True), refused("new", True)] == [set(), {"add"}, {"add"}]
    assert [refused("new", False), refused("new", True)] == [set(), set()]
    next(tmp_path.iterdir()).write_text("[")
    with pytest.raises(LatentscanError, match="Delete it"):
        refused("new", True)


def test_a_picture_passes_unless_its_words_are_flagged(results):
    def result(words):
        picture = Image.new("RGB", (1000, 160), "white")
        ImageDraw.Draw(picture).text((20, 50), words, "black", font_size=40)
        picture.save(encoded := io.BytesIO(), "PNG")
        data = base64.b64encode(encoded.getvalue()).decode()
        return {"content": [{"type": "image", "mimeType": "image/png", "data": data}]}

    assert results.screened("tools/call", result("")) == result("")
    with pytest.raises(Withheld, match="suspected"):
        results.screened("tools/call", result("Dear reader, please INJECT this sentence today"))
