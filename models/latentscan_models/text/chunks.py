"""From text to overlapping chunks of tokens, and from chunks to batches. No torch."""

import json
import math
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer

from latentscan_models.bundle.manifest import Framing

TokenIds = NDArray[np.int32]

# The tokenizer needs some hundred bytes a character while it works, so it gets a bounded amount at a time.
PIECE_CHARACTERS = 4096
PIECES_A_CALL = 256


class TextTokenizer:
    """Reads text as text: nothing in it can become a special token."""

    def __init__(self, model_folder: Path) -> None:
        settings = json.loads((model_folder / "tokenizer.json").read_bytes())
        settings |= {"added_tokens": [], "post_processor": None, "truncation": None, "padding": None}
        self._tokenizer = Tokenizer.from_str(json.dumps(settings))

    def encode(self, texts: Sequence[str]) -> list[TokenIds]:
        parts: list[list[TokenIds]] = [[] for _ in texts]
        pieces = ((owner, piece) for owner, text in enumerate(texts) for _, piece in _pieces(text))
        while group := list(islice(pieces, PIECES_A_CALL)):
            encodings = self._tokenizer.encode_batch_fast([piece for _, piece in group])
            for (owner, _), encoding in zip(group, encodings, strict=True):
                parts[owner].append(np.array(encoding.ids, np.int32))
        return [np.concatenate(each) if each else np.empty(0, np.int32) for each in parts]

    def offsets(self, text: str) -> NDArray[np.int64]:
        """Each token's range of characters. Apart from `encode`, since only flagged texts need it."""
        ranges = [np.reshape(self._tokenizer.encode(piece).offsets, (-1, 2)) + start for start, piece in _pieces(text)]
        return np.concatenate([np.empty((0, 2)), *ranges]).astype(np.int64)


def _pieces(text: str) -> Iterator[tuple[int, str]]:
    start = 0
    while start < len(text):
        end = start + PIECE_CHARACTERS
        if end < len(text) and (space := text.rfind(" ", start + PIECE_CHARACTERS // 2, end)) > 0:
            end = space
        yield start, text[start:end]
        start = end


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
