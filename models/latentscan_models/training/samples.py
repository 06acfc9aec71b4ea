"""Examples as the model reads them: framed chunks with a label a token."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from latentscan_models.bundle.manifest import Framing
from latentscan_models.disguises import Reading, readings
from latentscan_models.text.chunks import TextTokenizer, TokenIds, chunk_ranges, frame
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
    for example, view, ids in zip(examples, views, tokenizer.encode([view.text for view in views]), strict=True):
        labels = np.full(len(ids), UNLABELLED if example.span_is_a_guess else CLEAN, np.int8)
        if example.span:
            start, end = (_position_in(view, position) for position in example.span)
            offsets = tokenizer.offsets(view.text)
            labels[(offsets[:, 1] > start) & (offsets[:, 0] < end)] = INJECTED
        payload_tokens = (labels == INJECTED).sum()
        for first, last in chunk_ranges(len(ids), framing):
            part = labels[first:last].copy()
            if (part == INJECTED).sum() < min(LEAST_PAYLOAD_TOKENS, payload_tokens):
                part[part == INJECTED] = UNLABELLED
            padded = np.pad(part, (len(framing.prefix_ids), len(framing.suffix_ids)), constant_values=UNLABELLED)
            found.append(Sample(frame(ids[first:last], framing), padded))
    return found


def _position_in(view: Reading, original: int) -> int:
    return bisect_left(range(len(view.text)), original, key=lambda index: view.passage(index, index + 1).start)
