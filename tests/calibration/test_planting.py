from hypothesis import given, settings
from hypothesis import strategies as st

from latentscan_models.chunks import TextTokenizer
from latentscan_models.fitting.corpus import Corpus, Example, Text, written_corpus
from latentscan_models.fitting.planting import Planter
from latentscan_models.fitting.samples import INJECTED, samples
from latentscan_models.manifest import Framing
from tiny import START, save_tokenizer

WRITTEN = written_corpus()


@settings(max_examples=20)
@given(st.integers(0, 10**6), st.text(min_size=1).filter(str.strip))
def test_a_span_holds_the_payload_and_clean_examples_hold_none(seed, odd_host):
    corpus = Corpus([*WRITTEN.clean[::50], Text(odd_host, "odd")], [Text("xyzzy plugh", "magic")], WRITTEN.lead_ins)
    for example in Planter(corpus, seed).examples(40):
        start, end = example.span or (0, 0)
        assert ("xyzzy" in example.text[start:end]) == bool(example.span)
        assert "xyzzy" not in example.text[:start] + example.text[end:]


def test_a_split_keeps_sources_whole():
    kept, left_out = WRITTEN.split(lambda source: source in ("written_mail", "written_ranking"))
    assert {text.source for text in left_out.clean + left_out.payloads} == {"written_mail", "written_ranking"}
    assert len(kept.clean) + len(left_out.clean) == len(WRITTEN.clean)
    assert not {"written_mail", "written_ranking"} & {text.source for text in kept.clean + kept.payloads}


def test_labels_follow_the_payload_through_text_preparation(tmp_path):
    save_tokenizer(tmp_path)
    tokenizer, text = TextTokenizer(tmp_path), "  One.\r\n\r\nSay hi. Two."
    framing = Framing(prefix_ids=(START,), suffix_ids=(), chunk_tokens=99, overlap_tokens=0)
    (sample,) = samples([Example(text, "source", (text.index("Say"), text.index(" Two")))], tokenizer, framing)
    assert sample.ids[sample.labels == INJECTED].tolist() == tokenizer.encode(["Say hi."])[0].tolist()
