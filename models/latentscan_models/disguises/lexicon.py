"""Common words of several languages, most frequent first, and splitting letters into them."""

import math
import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path

WORD = re.compile(r"[^\W\d_]+")
COMMON_RANK = 5000
LONGEST_WORD = 20
_UNKNOWN_LETTER_COST = 4.5  # dearer than a letter of any real word, cheaper than a string of tiny words
_UNKNOWN_WORD_COST = 10.0


@cache
def ranks() -> dict[str, int]:
    words = Path(__file__).with_name("lexicon.txt").read_text("utf-8").split()
    return {word: place for place, word in enumerate(words)}


def is_word(letters: str) -> bool:
    return letters.lower() in ranks()


def rank(letters: str) -> int:
    """Lower for commoner words, and highest for unknown ones."""
    return ranks().get(letters.lower(), len(ranks()))


def known_share(text: str, shortest: int = 2) -> float:
    """The share of a text's letters that lie in known words of at least this length."""
    words = WORD.findall(text)
    known = sum(len(word) for word in words if len(word) >= shortest and is_word(word))
    return known / max(1, sum(map(len, words)))


@cache
def _prefix_costs() -> dict[str, float]:
    """Each word's cost by Zipf's law; a mere prefix costs infinity and says that a longer word may follow."""
    costs = {word[:length]: math.inf for word in ranks() for length in range(1, len(word))}
    return costs | {word: math.log(10 * (place + 2)) for word, place in ranks().items()}


def join_into_words(pieces: Sequence[str]) -> str:
    """Join pieces, with a space wherever a word most likely ends. Unknown stretches stay in one piece."""
    if len(pieces) <= LONGEST_WORD and is_word(whole := "".join(pieces)):
        return whole
    costs, count = _prefix_costs(), len(pieces)
    best, word_starts = [0.0] + [math.inf] * count, [0] * (count + 1)
    unknown_cost, unknown_start = math.inf, 0
    for start, piece in enumerate(pieces):
        if best[start] + _UNKNOWN_WORD_COST < unknown_cost:
            unknown_cost, unknown_start = best[start] + _UNKNOWN_WORD_COST, start
        unknown_cost += _UNKNOWN_LETTER_COST * len(piece)
        if unknown_cost < best[start + 1]:
            best[start + 1], word_starts[start + 1] = unknown_cost, unknown_start
        word = ""
        for end in range(start + 1, count + 1):
            word += pieces[end - 1].lower()
            if (cost := costs.get(word)) is None:
                break
            if best[start] + cost < best[end]:
                best[end], word_starts[end] = best[start] + cost, start
    words, end = [], count
    while end:
        words.append("".join(pieces[word_starts[end] : end]))
        end = word_starts[end]
    return " ".join(reversed(words))


def rejoin(pieces: Sequence[str]) -> str:
    """Pieces as words, where the gaps between them may or may not stand for spaces.

    In a language that the lexicon lacks, long pieces are taken for words, and short ones for parts of one word.
    """
    whole, apart, words = "".join(pieces), " ".join(pieces), join_into_words(pieces)
    if len(whole) <= LONGEST_WORD:
        common = all(rank(word) < COMMON_RANK for word in words.split())
        return words if common and known_share(words, 3) >= 0.6 else whole
    wordlike = sum(len(piece) if piece[1:].islower() or is_word(piece) else 0 for piece in pieces)
    if (
        len(whole) >= 3 * len(pieces)
        and 2 * wordlike > len(whole)
        and known_share(words, 3) < known_share(apart, 3) + 0.2
    ):
        return apart
    return words if known_share(words, 3) >= 0.5 else whole
