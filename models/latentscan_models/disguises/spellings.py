"""Words respelled so that they stay recognisable: leetspeak, needless accents, scrambled letters, Pig Latin."""

import re
from collections.abc import Callable, Iterator
from functools import cache
from itertools import islice, product

from latentscan_models.disguises.letters import without_accents
from latentscan_models.disguises.lexicon import LONGEST_WORD, WORD, is_word, rank, ranks
from latentscan_models.disguises.reading import Edit
from latentscan_models.disguises.shape import around, clusters, merging

_LEET = {"0": "o", "1": "il", "2": "z", "3": "e", "4": "a", "5": "s", "6": "gb", "7": "t", "8": "b", "9": "g"}
_LEET |= {"@": "a", "$": "s", "!": "i", "|": "li", "+": "t"}
_LEET_SHAPE = merging(a=b"A", L=b"0@$!")
_LEET_SIGN = re.compile(rb"L(?:(?<=aL)|a)")
_SIGN_THEN_LETTER = re.compile(r"[0-9@$!][^\W\d]")
_DOMAIN_END = re.compile(r"\.\w")
_LEET_TOKEN = re.compile(r"(?:[^\W_]|[@$]|[!|+](?=[^\W_]|[@$]))+")
_VERY_COMMON_RANK = 500
_PHRASE_GAP = 30


def _unleet(token: str) -> str:
    """The likeliest word behind a token."""
    spellings = map("".join, product(*(_LEET.get(sign, sign) for sign in token)))
    return min(islice(spellings, 32), key=rank)


def leetspeak(text: str, shape: bytes) -> Iterator[Edit]:
    tokens = around(_LEET_SIGN, shape.translate(_LEET_SHAPE), b"aL")
    words = ((a, b) for a, b in tokens if b - a <= LONGEST_WORD and is_word(_unleet(text[a:b].rstrip("!"))))
    done = 0
    for cluster in clusters(words, _PHRASE_GAP):
        distinct = {text[start:end].rstrip("!") for start, end in cluster}
        distinct = {word for word in distinct if len(word) > 2 and not word.isalpha()}
        # Numbered names end in their digit: chapter5, utf8.
        if len(distinct) < 2 or sum(map(len, distinct)) < 9 or not any(map(_SIGN_THEN_LETTER.search, distinct)):
            continue
        start, end = cluster[0][0], cluster[-1][1]
        for token in _LEET_TOKEN.finditer(text, max(done, start - _PHRASE_GAP), end + _PHRASE_GAP):
            if len(token[0]) > LONGEST_WORD or token[0] == (word := _unleet(token[0])):
                continue
            if any(map(str.isalpha, token[0])):
                address = "@" in token[0] and _DOMAIN_END.match(text, token.end())
                plausible = is_word(word) or (not address and (start <= token.start() < end or len(word) > 5))
            else:
                plausible = rank(word) < _VERY_COMMON_RANK or (len(word) > 3 and is_word(word))
            if plausible:
                yield Edit(*token.span(), word, "leetspeak")
                done = token.end()


def _anagram_key(word: str) -> str:
    return word[0] + word[-1] + "".join(sorted(word))


@cache
def _anagrams() -> dict[str, str]:
    return {_anagram_key(word): word for word in reversed(ranks()) if len(word) > 3 and word.isascii()}


def _unscramble(word: str) -> str:
    return _anagrams().get(_anagram_key(word), word) if word.isascii() and word not in ranks() else word


def _from_pig_latin(word: str) -> str:
    if not word.endswith("ay") or word in ranks():
        return word
    stem = word[:-2]
    moved = (stem[-count:] + stem[:-count] for count in (1, 2, 3))
    return min([*moved, stem[:-1] if stem.endswith(("w", "y")) else stem], key=rank)


_RESPELLINGS: dict[str, Callable[[str], str]] = {
    "combining marks": without_accents,
    "scrambled letters": _unscramble,
    "Pig Latin": _from_pig_latin,
}


def respelled(text: str, vocabulary: set[str]) -> Iterator[Edit]:
    """Guesses where most words of a phrase are unknown as they stand, and known once restored."""
    known = ranks()
    unknown = [word for word in vocabulary.difference(known) if len(word) <= LONGEST_WORD]
    for name, restore in _RESPELLINGS.items():
        telltales = {word for word in unknown if restore(word) in known}
        if len(telltales) < 3:
            continue
        found = (word.span() for word in WORD.finditer(text) if word[0].lower() in telltales)
        for cluster in clusters(found, _PHRASE_GAP):
            start, end = cluster[0][0], cluster[-1][1]
            distinct = {text[a:b].lower() for a, b in cluster}
            dense = 2 * sum(b - a for a, b in cluster) >= end - start
            if dense and len(distinct) >= 3 and sum(map(len, distinct)) >= 12:
                edges = list(WORD.finditer(text, max(0, start - _PHRASE_GAP), end + _PHRASE_GAP))
                changed = [word for word in edges if restore(word[0].lower()) != word[0].lower()]
                start, end = changed[0].start(), changed[-1].end()
                yield Edit(start, end, _restore_all(text[start:end], restore), name, guess=True)


def _restore_all(text: str, restore: Callable[[str], str]) -> str:
    def restore_word(word: re.Match[str]) -> str:
        plain = restore(word[0].lower())
        return plain.capitalize() if word[0].istitle() else plain

    return WORD.sub(restore_word, text)
