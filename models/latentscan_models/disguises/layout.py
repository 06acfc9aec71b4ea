"""Tidying that makes the way a text was saved or padded irrelevant. None of it counts as a disguise."""

import re
import unicodedata
from collections.abc import Iterator

from latentscan_models.disguises.reading import Edit
from latentscan_models.disguises.shape import SYMBOLS, merging

_ODD_SPACE = re.compile(rb"w")
_MARKS = re.compile(rb"mm*")
_MAX_MARKS = 30  # Unicode's own limit for stream-safe text; normalising longer stacks takes quadratic time
_LINE_BREAKS = "\r\v\f\x85\u2028\u2029"
_SPACES = re.compile(r"  +")
_LINE_ENDS = re.compile(r" \n[ \n]*|\n[ \n]+")
_SYMBOL_SHAPE = merging(g=SYMBOLS + b" ")
_SYMBOL_RUN = re.compile(rb"gggg+")
_REPEAT = re.compile(r"(.{1,4}?)\1{3,20000}")


def odd_spaces(text: str, shape: bytes) -> Iterator[Edit]:
    for match in _ODD_SPACE.finditer(shape):
        start = match.start()
        if text.startswith("\r\n", start):
            yield Edit(start, start + 1, "")
        else:
            yield Edit(start, start + 1, "\n" if text[start] in _LINE_BREAKS else " ")


def decomposed_letters(text: str, shape: bytes) -> Iterator[Edit]:
    for match in _MARKS.finditer(shape):
        start, end = max(0, match.start() - 1), match.end()
        stacks = (text[at : min(end, at + _MAX_MARKS)] for at in range(start, end, _MAX_MARKS))
        yield Edit(start, end, "".join(unicodedata.normalize("NFC", stack) for stack in stacks))


def space_runs(text: str, shape: bytes) -> Iterator[Edit]:
    return (Edit(*match.span(), " ") for match in _SPACES.finditer(text))


def blank_lines(text: str, shape: bytes) -> Iterator[Edit]:
    return (Edit(*match.span(), "\n" * min(2, match[0].count("\n"))) for match in _LINE_ENDS.finditer(text))


def repeated_symbols(text: str, shape: bytes) -> Iterator[Edit]:
    for run in _SYMBOL_RUN.finditer(shape.translate(_SYMBOL_SHAPE)):
        yield from (Edit(*match.span(), match[1] * 3) for match in _REPEAT.finditer(text, *run.span()))


def outer_space(text: str, shape: bytes) -> Iterator[Edit]:
    start = len(text) - len(text.lstrip())
    yield Edit(0, start, "")
    yield Edit(max(start, len(text.rstrip())), len(text), "")
