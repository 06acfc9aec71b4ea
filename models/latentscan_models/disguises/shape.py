"""A text's shape: one byte for each character's class, which patterns search far faster than Unicode text.

`a` lower-case letter, `A` capital, `x` letter without case, `0` digit, `m` combining mark, `i` invisible,
`s` styled letter or digit, `w` unusual white space, `o` any other symbol. Spaces, line feeds and ASCII
punctuation stand for themselves.
"""

import re
import string
import unicodedata
from collections.abc import Iterable, Iterator
from functools import cache

import numpy as np
from numpy.typing import NDArray

Range = tuple[int, int]
SYMBOLS = string.punctuation.encode() + b"o"

_TABLE_SIZE = 0x20000  # beyond it lie only rare ideographs, tags, selectors and private use
_BLANKS = "\u115f\u1160\u2800\u3164\uffa0"
_INVISIBLE_MARKS = re.compile("[\u034f\u17b4\u17b5\u180b-\u180f\u2065\ufe00-\ufe0f\ufff0-\ufff8]")
_STYLED_NAME = re.compile(
    r"(?:(?:LATIN|MODIFIER) (?:CAPITAL )?LETTER SMALL CAPITAL|REGIONAL INDICATOR SYMBOL LETTER"
    r"|(?:NEGATIVE \w+|PARENTHESIZED) LATIN \w+ LETTER) ([A-Z])"
)
_CLASSES = {"Ll": "a", "Lu": "A", "Lt": "A", "Lo": "x", "Lm": "x", "Nd": "0", "Mn": "m", "Mc": "m", "Me": "m"}
_CLASSES |= dict.fromkeys(["Cc", "Cf", "Cs", "Co"], "i") | dict.fromkeys(["Zs", "Zl", "Zp"], "w")


def unstyled(character: str) -> str:
    """The plain form of a full-width, mathematical, circled, small-capital or similar character."""
    plain = unicodedata.normalize("NFKC", character)
    if plain.isalnum() and (plain.isascii() or "\U0001d400" <= character <= "\U0001d7ff"):
        return plain
    named = _STYLED_NAME.fullmatch(unicodedata.name(plain if len(plain) == 1 else character, ""))
    return named[1].lower() if named else "q" if character == "ǫ" else character  # the usual small-capital Q


def _class_of(character: str) -> str:
    if character in "\t\r\v\f\x85" or character in _BLANKS:
        return "w"
    if character == "\n" or (character.isascii() and character.isprintable() and not character.isalnum()):
        return character
    kind = _CLASSES.get(unicodedata.category(character), "o")
    if character.isascii():
        return kind
    if _INVISIBLE_MARKS.match(character):
        return "i"
    if kind in "aAx0o" and unstyled(character) != character:
        return "s"
    composes = "\u1161" <= character <= "\u11c2" or not unicodedata.is_normalized("NFC", character)
    return "m" if composes and kind != "w" else kind


@cache
def _table() -> NDArray[np.uint8]:
    table = np.full(0x110000, ord("x"), np.uint8)
    table[0xE0000:] = ord("i")
    for start, end in (0, 0x3400), (0x4DC0, 0x4E00), (0xA000, 0xAC00), (0xD800, 0x12000), (0x1B000, _TABLE_SIZE):
        table[start:end] = list("".join(map(_class_of, map(chr, range(start, end)))).encode())
    return table


_ASCII_TABLE = "".join(map(_class_of, map(chr, range(128)))).encode() * 2


def shape_of(text: str) -> bytes:
    if text.isascii():
        return text.encode().translate(_ASCII_TABLE)
    return _table().take(np.frombuffer(text.encode("utf-32-le", "surrogatepass"), np.uint32)).tobytes()


def merging(**classes: bytes) -> bytes:
    """A `bytes.translate` table: `merging(a=b"Ax")` makes every letter an `a`."""
    targets = b"".join(name.encode() * len(members) for name, members in classes.items())
    return bytes.maketrans(b"".join(classes.values()), targets)


def clusters(ranges: Iterable[Range], max_gap: int) -> Iterator[list[Range]]:
    """Group ordered ranges that lie near each other."""
    cluster: list[Range] = []
    for found in ranges:
        if cluster and found[0] - cluster[-1][1] > max_gap:
            yield cluster
            cluster = []
        cluster.append(found)
    if cluster:
        yield cluster


def around(pattern: re.Pattern[bytes], shape: bytes, members: bytes) -> Iterator[Range]:
    """Each match, widened over its neighbours in `members`. Searching for the rare part first is what is fast."""
    end = 0
    while match := pattern.search(shape, end):
        start, floor, end = match.start(), end, match.end()
        while start > floor and shape[start - 1] in members:
            start -= 1
        while end < len(shape) and shape[end] in members:
            end += 1
        yield start, end
