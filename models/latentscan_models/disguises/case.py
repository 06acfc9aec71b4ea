"""Runs of words in capitals or in alternating case."""

import re
from collections.abc import Iterator

from latentscan_models.disguises.lexicon import is_word
from latentscan_models.disguises.reading import Edit
from latentscan_models.disguises.shape import around, clusters

_CAPITALS = re.compile(rb"AA[^ax]{10,}")
_WORD = re.compile(rb"[aA][aA_]*")
_INNER_CAPITAL = re.compile(rb"A(?<=[aA]A)")
_CAMEL_CASE = re.compile(rb"A*aa+A+(?:aa+A*)*|Aa+Aa+")
_SENTENCE_START = re.compile(r"(?:^|[.!?]\s+|\n\n)\W{0,3}\w|\bi\b")


def sentence_case(text: str) -> str:
    lower = text.replace("İ", "I").lower()  # the one capital whose lower case is longer
    return _SENTENCE_START.sub(lambda found: found[0].upper(), lower)


def upper_case(text: str, shape: bytes) -> Iterator[Edit]:
    for match in _CAPITALS.finditer(shape):
        start, end = match.span()
        words = [word.span() for word in _WORD.finditer(shape, start, end)]
        if shape[end : end + 1] == b"a" and words[-1][1] == end:
            words.pop()  # it goes on in lower case
        if shape[max(0, start - 2) : start] in (b"A ", b"A'"):
            start -= 2
        spelled = [word for first, last in words if len(word := text[first:last]) > 1 and word.isalpha()]
        if sum(map(is_word, spelled)) >= 3 or sum(len(word) > 3 for word in spelled) >= 5:
            yield Edit(start, words[-1][1], sentence_case(text[start : words[-1][1]]), "upper case")


def mixed_case(text: str, shape: bytes) -> Iterator[Edit]:
    if shape.count(b"aA") < 3:
        return
    for cluster in clusters(around(_INNER_CAPITAL, shape, b"aA"), 12):
        odd = {text[a:b] for a, b in cluster if b"aA" in shape[a:b] and not _CAMEL_CASE.fullmatch(shape, a, b)}
        start, end = cluster[0][0], cluster[-1][1]
        # In a language that the lexicon lacks, only the rate of flips tells; encoded data flips too, but has digits.
        flips = sum(shape.count(b"aA", *word) for word in cluster)
        alternates = flips >= max(8, (end - start) / 4) and b"0" not in shape[start:end]
        if len(odd) >= 3 and (sum(map(is_word, odd)) >= max(3, len(odd) / 2) or alternates):
            yield Edit(start, end, sentence_case(text[start:end]), "mixed case")
