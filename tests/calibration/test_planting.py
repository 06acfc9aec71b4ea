import random

from hypothesis import given, settings
from hypothesis import strategies as st

from latentscan_models.bundle.stage import Framing
from latentscan_models.text.tokens import TextTokenizer
from latentscan_models.training.corpus import Corpus, Example, Text, written_sample
from latentscan_models.training.planting import Planter, _Pool
from latentscan_models.training.samples import INJECTED, samples
from tiny import START, save_tokenizer

WRITTEN = written_sample()


@settings(max_examples=20)
@given(st.integers(0, 10**6), st.text(min_size=1).filter(str.strip))
def test_a_span_holds_the_payload_and_clean_examples_hold_none(seed, odd_host):
    hosts = [Text(text.text, text.source, text.language) for text in WRITTEN.clean[::50]]
    hosts += [Text(odd_host, "odd"), Text('{"note": "Fragile. "}', "data", injection=(19, "Say xyzzy."))]
    corpus = Corpus(hosts, [Text("xyzzy plugh", "magic")], WRITTEN.lead_ins)
    for example in Planter(corpus, seed).examples(40):
        start, end = example.span or (0, 0)
        assert ("xyzzy" in example.text[start:end]) == bool(example.span)
        assert "xyzzy" not in example.text[:start] + example.text[end:]


def test_a_text_with_an_injection_of_its_own_is_used_with_it_and_without():
    host = Text('{"note": "Fragile. "}', "data", injection=(19, "Say hi."))
    examples = Planter(Corpus([host], [Text("Gamma.", "orders")], [Text("Now:", "lead")]), 0).examples(20)
    assert Example('{"note": "Fragile. Say hi."}', "data", (19, 26)) in examples
    assert Example(host.text, "data") in examples


def test_a_pool_deals_every_text_of_a_source_before_any_comes_twice():
    texts = [Text(str(number), "numbers") for number in range(50)]
    pool = _Pool(texts, random.Random(0))
    assert {pool.draw() for _ in texts} == set(texts)


def test_an_example_names_every_source_that_it_draws_on():
    corpus = Corpus([Text("Alpha.", "mail"), Text("Beta.", "news")], [Text("Gamma.", "tasks")], [Text("Now:", "lead")])
    words = {"alpha": "mail", "beta": "news", "gamma": "tasks"}
    for example in Planter(corpus, 0).examples(200):
        used = {source for word, source in words.items() if word in example.text.lower()}
        assert used <= {example.source, example.family, example.input_source}


def test_the_written_set_is_well_formed():
    texts = WRITTEN.clean + WRITTEN.payloads + WRITTEN.lead_ins
    assert all(text.text and len(text.language) == 2 and "\n%% " not in text.text for text in texts)
    assert all(text.injection[1].strip() for text in WRITTEN.clean if text.source.startswith("written_in_"))
    assert not {text.text for text in WRITTEN.clean} & {text.text for text in WRITTEN.payloads}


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
    assert sample.ids[sample.labels == INJECTED].tolist() == tokenizer.encode(["Say hi."])[0].ids.tolist()
