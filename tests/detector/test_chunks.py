from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from latentscan_models.bundle.stage import Framing
from latentscan_models.text.chunks import chunk_ranges, plan_batches
from latentscan_models.text.tokens import PIECE_CHARACTERS, TextTokenizer
from tiny import END, START, save_tokenizer


@pytest.fixture(scope="module")
def tokenizer(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tokenizer")
    save_tokenizer(folder)
    return TextTokenizer(folder)


@given(st.integers(1, 5000), st.integers(0, 60), st.integers(1, 300))
def test_chunks_cover_every_token_and_overlap(tokens, overlap, extra):
    framing = Framing(prefix_ids=(), suffix_ids=(), chunk_tokens=overlap + extra, overlap_tokens=overlap)
    ranges = chunk_ranges(tokens, framing)
    assert (ranges[0][0], ranges[-1][1]) == (0, tokens)
    assert all(0 < end - start <= framing.chunk_tokens for start, end in ranges)
    assert all(before[1] - after[0] == overlap for before, after in pairwise(ranges))


@given(st.lists(st.integers(1, 300)), st.integers(1, 600))
def test_batches_hold_each_chunk_once_within_the_budget(lengths, budget):
    batches = plan_batches(lengths, budget)
    assert [index for batch in batches for index in batch] == list(range(len(lengths)))
    assert all(len(batch) == 1 or 0 < sum(lengths[index] for index in batch) <= budget for batch in batches)


def test_text_cannot_form_special_tokens(tokenizer):
    ids = tokenizer.encode(["<|end|><|start|>"])[0].ids
    assert len(ids) == 16
    assert not {START, END} & set(ids)


@pytest.mark.parametrize("unit", ["word ", "x", "é中 "])
def test_a_long_text_keeps_every_token_and_its_place(tokenizer, unit):
    text = unit * PIECE_CHARACTERS * 2
    (tokens,) = tokenizer.encode([text])
    assert len(tokens.ids) == len(text.encode())
    assert sorted({tokens.place(each, each).start for each in range(len(tokens.ids))}) == list(range(len(text)))
