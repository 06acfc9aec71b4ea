"""Words pulled apart, joined together or put in odd case."""

import re
from collections import Counter
from collections.abc import Iterator

from latentscan_models.disguises.lexicon import is_word, join_into_words, known_share, rejoin
from latentscan_models.disguises.reading import Edit
from latentscan_models.disguises.shape import around, clusters, merging

_PUNCTUATION = b"!\"#$%&'()*+,-./:;<=>?@[\\]^_`{|}~o"
_LETTER_OR_GAP = merging(a=b"Ax0ms", g=_PUNCTUATION + b" \n")
_LONE_LETTERS = re.compile(rb"gag{1,12}+(?:ag{1,12}+){2,}(?:a(?=g))?")
_LETTER = re.compile(rb"a")
_LETTER_OR_JOINT = merging(a=b"A0", j=b"_-.+/|*~^=:;,#\\o")
_JOINTS = re.compile(rb"ja++(?:j{1,3}+a++){2,}")
_NOT_SPACE = bytes(set(range(256)) - set(b" \n"))
_JOINT = re.compile(r"(?<=[^\W_])[\W_]{1,3}?(?=[^\W_])")
_ANY_CASE = merging(a=b"A")
_LONG_WORD = re.compile(rb"aaaaaaaaaaaaaaaaaaaaaaaa+")
_CAMEL_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")
_CAPITALS = re.compile(rb"AA[^ax]*")
_INNER_CAPITAL = re.compile(rb"A(?<=[aA]A)")
_SHAPE_WORD = re.compile(rb"[aA]+")
_SENTENCE_START = re.compile(r"(?:^|[.!?]\s+|\n\n)\W{0,3}\w|\bi\b")


def spaced_letters(text: str, shape: bytes) -> Iterator[Edit]:
    padded = b"g" + shape.translate(_LETTER_OR_GAP) + b"g"
    for match in _LONE_LETTERS.finditer(padded):
        places = [letter.start() - 1 for letter in _LETTER.finditer(padded, *match.span())]
        if padded[places[-1] + 2] == ord("g") and (edit := _close_up(text, shape, places)):
            yield edit


def _close_up(text: str, shape: bytes, places: list[int]) -> Edit | None:
    letters = [text[at] for at in places]
    if len(places) < 4 or sum(map(str.isalpha, letters)) < 0.4 * len(places):
        return None
    gaps = [text[left + 1 : right] for left, right in zip(places, places[1:], strict=False)]
    spacer, uses = Counter(gaps).most_common(1)[0]
    if 2 * uses < len(gaps):  # the spacer varies, so only white space can mark the end of a word
        gaps = [" " if gap.isspace() else spacer for gap in gaps]
    parts, word = [], letters[:1]
    for gap, letter in zip(gaps, letters[1:], strict=True):
        if gap != spacer:
            parts += [word, [gap.removeprefix(spacer).removesuffix(spacer) or " "]]
            word = []
        word.append(letter)
    plain = "".join(rejoin(part) for part in [*parts, word])
    long_and_varied = len(set(letters)) >= 10 and 2 * uses >= len(gaps) and letters != sorted(letters)
    if known_share(plain, 3) >= 0.6 or (long_and_varied and len(places) >= 16):
        return Edit(places[0], places[-1] + 1, plain, "spaced letters")
    return None


def joined_words(text: str, shape: bytes) -> Iterator[Edit]:
    for start, end in around(_JOINTS, shape.translate(_LETTER_OR_JOINT), _NOT_SPACE):
        token = text[start:end]
        joints = Counter(_JOINT.findall(token)).most_common(1)
        # Addresses and identifiers join a few words too.
        if joints and joints[0][1] >= (8 if "/" in token else 4):
            plain = token.replace(joints[0][0], " ")
            if known_share(plain) >= 0.7 or (joints[0][1] >= 8 and plain.replace(" ", "").strip(".!?").isalpha()):
                yield Edit(start, end, plain, "joined words")


def run_together(text: str, shape: bytes) -> Iterator[Edit]:
    for match in _LONG_WORD.finditer(shape.translate(_ANY_CASE)):
        letters = text[slice(*match.span())]
        if len(set(letters)) < 8:
            continue
        humps = _CAMEL_HUMP.split(letters)
        if len(humps) > 2 and known_share(" ".join(humps), 1) > 0.7 and len(letters) > 2.5 * len(humps):
            plain = _sentence_case(" ".join(humps))
        else:
            plain = join_into_words(letters)
        if plain.count(" ") >= 5 and known_share(plain, 3) >= 0.65:
            yield Edit(*match.span(), plain, "joined words")


def _sentence_case(text: str, opens: bool = True) -> str:
    lower = text.replace("İ", "I").lower()  # the one capital whose lower case is longer
    return _SENTENCE_START.sub(lambda found: found[0].upper() if opens or found.start() else found[0], lower)


def upper_case(text: str, shape: bytes) -> Iterator[Edit]:
    for match in _CAPITALS.finditer(shape):
        start, end = match.span()
        if end - start < 14:
            continue
        words = [word.span() for word in _SHAPE_WORD.finditer(shape, start, end)]
        if shape[end : end + 1] == b"a" and words[-1][1] == end:
            words.pop()  # the capital that opens an ordinary word
        if shape[max(0, start - 2) : start] == b"A ":
            start -= 2
        known = sum(last - first > 1 and is_word(text[first:last]) for first, last in words)
        if known >= 3 or sum(last - first > 3 for first, last in words) >= 5:
            yield Edit(start, words[-1][1], _sentence_case(text[start : words[-1][1]]), "upper case")


def mixed_case(text: str, shape: bytes) -> Iterator[Edit]:
    if b"aA" not in shape:
        return
    for cluster in clusters(around(_INNER_CAPITAL, shape, b"aA"), 12):
        mixed = [text[start:end] for start, end in cluster if b"aA" in shape[start:end]]
        flips = sum(shape.count(b"aA", start, end) for start, end in cluster)
        # Camel-case names flip seldom, and their letters do not make one word.
        if len(mixed) >= 3 and (
            sum(map(is_word, mixed)) >= max(3, len(mixed) / 2)
            or (flips >= max(8, sum(map(len, mixed)) / 3) and b"0" not in shape[cluster[0][0] : cluster[-1][1]])
        ):
            start, end = cluster[0][0], cluster[-1][1]
            yield Edit(start, end, _sentence_case(text[start:end]), "mixed case")
