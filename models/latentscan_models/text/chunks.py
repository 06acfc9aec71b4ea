"""From tokens to overlapping chunks, and from chunks to batches."""

import math
from collections.abc import Sequence

import numpy as np

from latentscan_models.bundle.stage import Framing
from latentscan_models.text.tokens import TokenIds


def chunk_ranges(tokens: int, framing: Framing) -> list[tuple[int, int]]:
    """The fewest chunks, of even length, that cover every token and overlap as much as the framing asks."""
    overlap = framing.overlap_tokens
    if tokens <= framing.chunk_tokens:
        return [(0, tokens)] if tokens else []
    count = math.ceil((tokens - overlap) / (framing.chunk_tokens - overlap))
    starts = [index * (tokens - overlap) // count for index in range(count + 1)]
    return [(starts[index], starts[index + 1] + overlap) for index in range(count)]


def frame(ids: TokenIds, framing: Framing) -> TokenIds:
    return np.concatenate([np.array(framing.prefix_ids, np.int32), ids, np.array(framing.suffix_ids, np.int32)])


def plan_batches(lengths: Sequence[int], budget_tokens: int) -> list[range]:
    """Runs of chunks within the budget; a longer chunk goes alone. Batches are packed, so order costs nothing."""
    batches, start, tokens = [], 0, 0
    for index, length in enumerate(lengths):
        if tokens + length > budget_tokens and index > start:
            batches.append(range(start, index))
            start, tokens = index, 0
        tokens += length
    return [*batches, range(start, len(lengths))] if lengths else []
