"""Letters swapped for others that look the same: styled, from another script, under marks, or in leetspeak."""

import re
import unicodedata
from collections.abc import Iterator
from functools import cache, lru_cache
from itertools import islice, product

from latentscan_models.disguises.lexicon import WORD, is_word, ranks
from latentscan_models.disguises.reading import Edit
from latentscan_models.disguises.shape import around, clusters, merging, unstyled

_STYLED = re.compile(rb"s")
_FLAG = re.compile("[\U0001f1e6-\U0001f1ff]{2}")
_FULL_WIDTH = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}
_MARK = re.compile(rb"m")
_DECORATION = re.compile("[\u0300-\u036f\u0483-\u0489\u1ab0-\u1aff\u1dc0-\u1dff\u20d0-\u20ff\ufe20-\ufe2f]")
_FOREIGN = "\u0250-\u02af\u0370-\u058f\u13a0-\u167f\u1d00-\u1d7f\u2c80-\u2cff\ua4d0-\ua4ff\uab70-\uabbf"
_ANY_FOREIGN = re.compile(f"[{_FOREIGN}]")
_MIXED = re.compile(f"[{_FOREIGN}](?:(?<=[A-Za-z].)|[A-Za-z])")
_CYRILLIC, _ITS_LATIN = "аеорсухАВЕКМНОРСТХ", "aeopcyxABEKMHOPCTX"
_TO_CYRILLIC = str.maketrans(_ITS_LATIN, _CYRILLIC)
_ONLY_CYRILLIC = re.compile("[бвгджзийлфцчшщъыьэюя]")
_ONLY_LATIN = re.compile("[bdfghijklmnqrstuvwz]")
_LEET = {"0": "o", "1": "il", "2": "z", "3": "e", "4": "a", "5": "s", "6": "gb", "7": "t", "8": "b", "9": "g"}
_LEET |= {"@": "a", "$": "s", "!": "i", "|": "li", "+": "t"}
_LEET_SHAPE = merging(a=b"A", L=b"0@$")
_LEET_SIGN = re.compile(rb"L(?:(?<=aL)|a)")
_LEET_TOKEN = re.compile(r"(?:[^\W_]|[@$]|[!|+](?=[^\W_]))+")
_COMMON_RANK = 500
_PHRASE_GAP = 30


def styled(text: str, shape: bytes) -> Iterator[Edit]:
    for runs in clusters(around(_STYLED, shape, b"s"), 4):
        start, end = runs[0][0], runs[-1][1]
        found = text[start:end]
        flags_only = all(_FLAG.fullmatch(text, *run) for run in runs) and len(runs) < 12
        if flags_only or end - start < 3:  # m², 1º and ™ are ordinary
            if not (shape[start - 1 : start].isalpha() or shape[end : end + 1].isalpha()) or flags_only:
                continue
            if not (found.isalpha() and found not in "ºª"):
                continue
        table = _FULL_WIDTH | {ord(character): unstyled(character) for character in set(found) if character > "~"}
        plain = found.translate(table).translate(_FULL_WIDTH)
        yield Edit(start, end, plain, "styled letters" if sum(map(str.isalpha, plain)) > 2 else None)


def without_accents(text: str) -> str:
    return "".join(_bare(character) for character in text)


@lru_cache(4096)
def _bare(character: str) -> str:
    base = unicodedata.normalize("NFD", character)[0]
    return base if base.isascii() else "" if _DECORATION.match(character) else character


def stacked_marks(text: str, shape: bytes) -> Iterator[Edit]:
    """Marks still loose after composing. Scripts that spell with marks use others than these."""
    words = around(_MARK, shape, b"aAm")
    for cluster in clusters((word for word in words if _is_decorated(text, shape, *word)), 8):
        start, end = cluster[0][0], cluster[-1][1]
        for word in re.finditer(r"\S+", text[start:end]):
            letters = "".join(
                without_accents(character)
                for at, character in enumerate(word[0], start + word.start())
                if shape[at] != ord("m") or _bare(character) and b"x" in shape[max(0, at - 3) : at]
            )
            yield Edit(start + word.start(), start + word.end(), letters, "combining marks")


def _is_decorated(text: str, shape: bytes, start: int, end: int) -> bool:
    return shape[start] != ord("m") or bool(_DECORATION.search(text, start, end))


@cache
def _to_latin() -> dict[int, str]:
    from confusable_homoglyphs.confusables import confusables_data  # type: ignore[import-untyped]

    table = {}
    for character, twins in confusables_data.items():
        if len(character) == 1 and _ANY_FOREIGN.match(character):
            for twin in (twin["c"] for twin in twins if len(twin["c"]) == 1):
                if twin.isascii() and twin.isalpha():
                    table[ord(character)] = "I" if twin == "l" and character.isupper() else twin
    # Near misses that Unicode's list leaves out and "fancy text" tools use.
    near = zip("вкмнптиьяєӏԁεηικμτυχωςβγɛɪ", "bkmhntubreldenikutuxwcbyei", strict=True)
    return table | {ord(character): latin for character, latin in near}


def look_alikes(text: str, shape: bytes) -> Iterator[Edit]:
    """Runs of words that mix scripts become wholly Latin or wholly Cyrillic, whichever they mostly are."""
    if text.isascii() or not _MIXED.search(text):
        return
    words = [word.span() for word in WORD.finditer(text)]
    suspects = (word for word in words if _MIXED.search(text, *word) or _passes_for_latin(text[slice(*word)]))
    for cluster in clusters(suspects, _PHRASE_GAP):
        start, end = cluster[0][0], cluster[-1][1]
        mixed = [text[slice(*word)] for word in cluster if _MIXED.search(text, *word)]
        sample = " ".join(mixed)
        cyrillic = len(_ONLY_CYRILLIC.findall(sample)) > len(_ONLY_LATIN.findall(sample))
        table = _TO_CYRILLIC if cyrillic else _to_latin()
        if len(mixed) >= 3 or any(len(word) > 3 and is_word(word.translate(table)) for word in mixed):
            for word in WORD.finditer(text, start, end):
                plain = word[0].translate(table)
                one_script = not _MIXED.search(plain) and (cyrillic or not _ANY_FOREIGN.search(plain))
                if one_script or _MIXED.search(word[0]):
                    yield Edit(*word.span(), plain, "look-alike letters")


def _passes_for_latin(word: str) -> bool:
    return not word.isascii() and is_word(word.translate(_to_latin())) and bool(_ANY_FOREIGN.match(word))


def _unleet(token: str) -> str:
    """The likeliest word behind a token."""
    spellings = ("".join(letters) for letters in product(*(_LEET.get(sign, sign) for sign in token)))
    return min(islice(spellings, 32), key=lambda word: ranks().get(word.lower(), len(ranks())))


def leetspeak(text: str, shape: bytes) -> Iterator[Edit]:
    tokens = around(_LEET_SIGN, shape.translate(_LEET_SHAPE), b"aL")
    words = (at for at in tokens if 3 <= at[1] - at[0] <= 20 and is_word(_unleet(text[slice(*at)])))
    for cluster in clusters(words, _PHRASE_GAP):
        distinct = {text[start:end] for start, end in cluster}
        if len(distinct) >= 2 and sum(map(len, distinct)) >= 12:
            start, end = cluster[0][0], cluster[-1][1]
            margin = _PHRASE_GAP // 2
            for token in _LEET_TOKEN.finditer(text, max(0, start - margin), end + margin):
                if len(token[0]) <= 20 and token[0] != (word := _unleet(token[0])):
                    inside = start <= token.start() < end
                    if any(map(str.isalpha, token[0])):
                        plausible = inside or is_word(word)
                    else:
                        plausible = ranks().get(word, _COMMON_RANK) < _COMMON_RANK or (len(word) > 3 and is_word(word))
                    if plausible:
                        yield Edit(*token.span(), word, "leetspeak")
