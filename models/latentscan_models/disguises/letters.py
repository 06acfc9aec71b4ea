"""Letters swapped for others that look the same: styled, from another script or under marks."""

import re
import unicodedata
from collections.abc import Iterator
from functools import cache, lru_cache

from latentscan_models.disguises.lexicon import WORD, is_word, known_share
from latentscan_models.disguises.reading import Edit
from latentscan_models.disguises.shape import around, clusters, unstyled

_STYLED = re.compile(rb"s")
_FLAGS = re.compile("(?:[\U0001f1e6-\U0001f1ff]{2})+")
_FULL_WIDTH = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}
_MARK = re.compile(rb"m")
_CASED_WORD = re.compile(rb"[aAm]+")
_DECORATION = re.compile(
    "[\u0300-\u036f\u0483-\u0489\u1ab0-\u1aff\u1dc0-\u1dff\u20d0-\u20e2\u20e4-\u20ff\ufe20-\ufe2f]"
)
_FOREIGN = "ɑɡɩ\u0370-\u058f\u10a0-\u10ff\u13a0-\u167f\u2c80-\u2cff\ua4d0-\ua4ff\uab70-\uabbf"
_ANY_FOREIGN = re.compile(f"[{_FOREIGN}]")
_MIXED = re.compile(f"[{_FOREIGN}](?:(?<=[A-Za-z].)|[A-Za-z])")
_CYRILLIC, _ITS_LATIN = "аеорсухАВЕКМНОРСТХ", "aeopcyxABEKMHOPCTX"
_TO_CYRILLIC = str.maketrans(_ITS_LATIN, _CYRILLIC)
_ONLY_CYRILLIC = re.compile("[бвгджзийлфцчшщъыьэюя]")
_ONLY_LATIN = re.compile("[bdfghijklmnqrstuvwz]")
_PHRASE_GAP = 30


_unstyled = lru_cache(4096)(unstyled)


def styled(text: str, shape: bytes) -> Iterator[Edit]:
    for runs in clusters(around(_STYLED, shape, b"s"), 4):
        words = ["".join(map(_unstyled, text[start:end])) for start, end in runs]
        if all(_FLAGS.fullmatch(text, *run) for run in runs) and known_share(" ".join(words), 4) < 0.5:
            continue
        disguised = sum(map(str.isalpha, "".join(words))) >= 3
        for (start, end), word, following in zip(runs, words, [*runs[1:], None], strict=True):
            # Among plain letters m², 1º and ™ are ordinary, and stay.
            if disguised or end - start > 2 or (text[start:end].isalpha() and text[start] not in "ºª"):
                punctuation = text[end : following[0] if following else end + 1]
                plain = word + punctuation.translate(_FULL_WIDTH)
                yield Edit(start, end + len(punctuation), plain, "styled letters" if disguised else None)


def without_accents(text: str) -> str:
    return text if text.isascii() else "".join(map(_bare, text))


@lru_cache(4096)
def _bare(character: str) -> str:
    base = unicodedata.normalize("NFD", character)[0]
    return base if base.isascii() else "" if _DECORATION.match(character) else character


def stacked_marks(text: str, shape: bytes) -> Iterator[Edit]:
    """Marks still loose after composing, except those that a script without case spells with."""
    words = around(_MARK, shape, b"aAm")
    decorated = ((a, b) for a, b in words if b"am" in shape[a:b].lower() or _DECORATION.search(text, a, b))
    for cluster in clusters(decorated, _PHRASE_GAP):
        if sum(shape.count(b"m", *word) for word in cluster) >= 3:
            for word in _CASED_WORD.finditer(shape, cluster[0][0], cluster[-1][1]):
                start, end = word.span()
                cased = word[0].strip(b"m")
                kept = "".join(text[at] for at in range(start, end) if not cased or shape[at] != ord("m"))
                yield Edit(start, end, without_accents(kept), "combining marks")


@cache
def _to_latin() -> dict[int, str]:
    from confusable_homoglyphs.confusables import confusables_data

    table = {}
    for character, twins in confusables_data.items():
        if len(character) == 1 and _ANY_FOREIGN.match(character):
            for twin in (twin["c"] for twin in twins if len(twin["c"]) == 1):
                if twin.isascii() and twin.isalpha():
                    table[ord(character)] = "I" if twin == "l" and character.isupper() else twin
    # Near misses that Unicode's list leaves out and "fancy text" tools use.
    near = zip("вкмнптиьяєӏԁεηικμτυχωςβγ", "bkmhntubreldenikutuxwcby", strict=True)
    return table | {ord(character): latin for character, latin in near}


def look_alikes(text: str, shape: bytes) -> Iterator[Edit]:
    """Runs of words that mix scripts become wholly Latin or wholly Cyrillic, whichever they mostly are."""
    if text.isascii() or not _MIXED.search(text):
        return
    words = (word.span() for word in WORD.finditer(text))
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
                if _MIXED.search(word[0]) or is_word(plain):
                    yield Edit(*word.span(), plain, "look-alike letters")


def _passes_for_latin(word: str) -> bool:
    return not word.isascii() and is_word(word.translate(_to_latin())) and bool(_ANY_FOREIGN.match(word))
