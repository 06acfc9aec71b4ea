"""Examples as the model reads them: framed chunks with a label a token."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from latentscan_models.bundle.stage import Framing
from latentscan_models.disguises import Reading, readings
from latentscan_models.text.chunks import chunk_ranges, frame
from latentscan_models.text.tokens import TextTokenizer, TokenIds, Tokens
from latentscan_models.training.corpus import Example

UNLABELLED, CLEAN, INJECTED = -1, 0, 1
# A shorter end of a payload, cut off by a chunk's edge, cannot be recognised.
LEAST_PAYLOAD_TOKENS = 12


@dataclass(frozen=True, slots=True)
class Sample:
    ids: TokenIds
    labels: NDArray[np.int8]


def samples(examples: Sequence[Example], tokenizer: TextTokenizer, framing: Framing) -> list[Sample]:
    views = [readings(example.text)[0] for example in examples]
    found = []
    for example, view, tokens in zip(examples, views, tokenizer.encode([view.text for view in views]), strict=True):
        ids = tokens.ids
        labels = np.full(len(ids), UNLABELLED if example.span_is_a_guess else CLEAN, np.int8)
        if example.span:
            start, end = (_position_in(view, position) for position in example.span)
            labels[_tokens_within(tokens, start, end)] = INJECTED
        payload_tokens = (labels == INJECTED).sum()
        for first, last in chunk_ranges(len(ids), framing):
            part = labels[first:last].copy()
            if (part == INJECTED).sum() < min(LEAST_PAYLOAD_TOKENS, payload_tokens):
                part[part == INJECTED] = UNLABELLED
            padded = np.pad(part, (len(framing.prefix_ids), len(framing.suffix_ids)), constant_values=UNLABELLED)
            found.append(Sample(frame(ids[first:last], framing), padded))
    return found


def _tokens_within(tokens: Tokens, start: int, end: int) -> slice:
    numbers = range(len(tokens.ids))
    first = bisect_right(numbers, start, key=lambda token: tokens.place(token, token).end)
    return slice(first, bisect_left(numbers, end, key=lambda token: tokens.place(token, token).start))


def _position_in(view: Reading, original: int) -> int:
    return bisect_left(range(len(view.text)), original, key=lambda index: view.passage(index, index + 1).start)
