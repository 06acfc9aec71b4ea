"""From text to tokens, and from tokens back to their place in the text."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate, islice
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer

from latentscan_models.pausing import Pausing, finished
from latentscan_models.text.sentences import Range

TokenIds = NDArray[np.int32]

# The tokenizer needs some hundred bytes a character while it works, so it gets a bounded amount at a time.
PIECE_CHARACTERS = 4096
PIECES_A_CALL = 256


class Tokens:
    """One text's tokens. Their places cost as much again, so they are worked out only for the pieces asked about."""

    def __init__(self, tokenizer: Tokenizer, text: str, pieces: Sequence[tuple[Range, TokenIds]]) -> None:
        self.ids: TokenIds = np.concatenate([np.empty(0, np.int32), *(ids for _, ids in pieces)])
        self._tokenizer, self._text = tokenizer, text
        self._pieces = [piece for piece, _ in pieces]
        self._first_tokens = list(accumulate((len(ids) for _, ids in pieces), initial=0))
        self._places: dict[int, list[tuple[int, int]]] = {}

    def place(self, first: int, last: int) -> Range:
        """The characters from one token to another, both included."""
        return Range(self._place(first).start, self._place(last).end)

    def _place(self, token: int) -> Range:
        number = bisect_right(self._first_tokens, token) - 1
        piece = self._pieces[number]
        if number not in self._places:
            self._places[number] = self._tokenizer.encode(self._text[piece.start : piece.end]).offsets
        start, end = self._places[number][token - self._first_tokens[number]]
        return Range(piece.start + start, piece.start + end)


class TextTokenizer:
    """Reads text as text: nothing in it can become a special token."""

    def __init__(self, model_folder: Path) -> None:
        whole = Tokenizer.from_file(str(model_folder / "tokenizer.json"))
        self._tokenizer = Tokenizer(whole.model)  # with none of its added tokens
        self._tokenizer.normalizer, self._tokenizer.pre_tokenizer = whole.normalizer, whole.pre_tokenizer

    def encode(self, texts: Sequence[str]) -> list[Tokens]:
        return finished(self.encode_in_turns(texts))

    def encode_in_turns(self, texts: Sequence[str]) -> Pausing[list[Tokens]]:
        encoded: list[list[tuple[Range, TokenIds]]] = [[] for _ in texts]
        pieces = ((owner, piece) for owner, text in enumerate(texts) for piece in _pieces(text))
        while group := list(islice(pieces, PIECES_A_CALL)):
            encodings = self._tokenizer.encode_batch_fast([texts[owner][start:end] for owner, (start, end) in group])
            for (owner, piece), encoding in zip(group, encodings, strict=True):
                encoded[owner].append((piece, np.array(encoding.ids, np.int32)))
            yield
        return [Tokens(self._tokenizer, text, own) for text, own in zip(texts, encoded, strict=True)]


def _pieces(text: str) -> Iterator[Range]:
    start = 0
    while start < len(text):
        end = start + PIECE_CHARACTERS
        if end < len(text) and (space := text.rfind(" ", start + PIECE_CHARACTERS // 2, end)) > 0:
            end = space
        yield Range(start, min(end, len(text)))
        start = end
