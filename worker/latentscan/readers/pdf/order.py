"""A page's text in the order of its positions, which need not be the order in which it is drawn."""

import re
import unicodedata
from collections.abc import Iterable
from ctypes import c_double
from itertools import pairwise
from typing import NamedTuple

import pypdfium2
from pypdfium2 import raw

_MOST_COLUMNS = 3  # a line with more wide gaps is taken whole: they may lie between the words of one sentence
_SPACE_GAP, _COLUMN_GAP, _SAME_LINE = 0.12, 1.0, 0.4  # as shares of the height of the letters


class _Glyph(NamedTuple):
    left: float
    right: float
    baseline: float
    height: float
    character: str


def lines_missing_from(text: str, lines: Iterable[str]) -> str:
    letters = _letters(text)
    return "\n".join(line for line in lines if _letters(line) not in letters)


def missed_by_position(characters: pypdfium2.PdfTextPage, text: str) -> str:
    glyphs = _glyphs(characters)
    lines = [_columns(line) for line in _lines(glyphs)]
    steps = [after.baseline - before.baseline for before, after in pairwise(glyphs)]
    upwards, downwards = sum(step > 3 for step in steps), sum(step < -3 for step in steps)
    if upwards > max(downwards, 2):  # each line is in the text, but they are drawn from the bottom up
        return "\n".join(" ".join(line) for line in lines)
    pieces = (piece for line in lines for piece in (line if len(line) <= _MOST_COLUMNS else [" ".join(line)]))
    return lines_missing_from(text, pieces)


def _glyphs(characters: pypdfium2.PdfTextPage) -> list[_Glyph]:
    glyphs, box, x, y = [], raw.FS_RECTF(), c_double(), c_double()
    for index in range(characters.count_chars()):
        code = raw.FPDFText_GetUnicode(characters.raw, index)
        if 32 < code < 0xD800 or 0xE000 <= code < 0x110000:
            raw.FPDFText_GetLooseCharBox(characters.raw, index, box)
            raw.FPDFText_GetCharOrigin(characters.raw, index, x, y)
            glyphs.append(_Glyph(x.value, box.right, y.value, box.top - box.bottom, chr(code)))
    return glyphs


def _lines(glyphs: list[_Glyph]) -> list[list[_Glyph]]:
    lines: list[list[_Glyph]] = []
    for glyph in sorted(glyphs, key=lambda glyph: -glyph.baseline):
        if not lines or lines[-1][0].baseline - glyph.baseline > _SAME_LINE * min(glyph.height, lines[-1][0].height):
            lines.append([])
        lines[-1].append(glyph)
    return [sorted(line, key=lambda glyph: glyph.left) for line in lines]


def _columns(line: list[_Glyph]) -> list[str]:
    columns = [line[0].character]
    for before, glyph in pairwise(line):
        gap = (glyph.left - before.right) / (glyph.height or 1)
        if gap > _COLUMN_GAP:
            columns.append("")
        columns[-1] += f" {glyph.character}" if _SPACE_GAP < gap <= _COLUMN_GAP else glyph.character
    return [column[::-1] if _runs_leftwards(column) else column for column in columns]


def _runs_leftwards(text: str) -> bool:
    return not text.isascii() and 2 * sum(unicodedata.bidirectional(each) in ("R", "AL") for each in text) > len(text)


def _letters(text: str) -> str:
    return re.sub(r"[^\w\U000e0000-\U000e007f]+", "", unicodedata.normalize("NFKD", text))
