"""Where sentences and blocks begin and end, in prose, code and markup alike."""

import re
from typing import NamedTuple

_BREAK = re.compile(
    r"""
      (?<=[.!?।؟])(?<!\b\d\.)(?<!\b\d\d\.)(?<!\b[a-z]\.[a-z]\.)(?<!\s\.)(?P<closing>["'”’)\]*_]{0,3})\s+
    | (?<=[。！？])(?![”’」』）])\s*
    | (?<![\w,\\|&])[^\S\n]*\n\s*               # a line's end, unless the line is wrapped or continued
    | \n(?![^\S\n]*(?:[a-zà-ÿа-я|]|&&))\s*
    | (?<=[.!?])\\n | \\n\\n                     # line ends inside a JSON string
    | <!-- | --> | </?(?:p|div|span|li|td|th|h\d|br)\b[^<>]{0,200}>
    | (?<=["'])[:,]\ ?["'](?=\w) | ["'](?=[}\]]|,\s*["'])  # the edges of a JSON value
    """,
    re.VERBOSE,
)

# A range that takes this little of a sentence has only spilled into it.
SPILL_SHARE, SPILL_CHARACTERS = 0.3, 30
# A range grows by no more than this, so that a text with no punctuation is not taken whole.
MOST_GROWTH = 160


class Range(NamedTuple):
    start: int
    end: int


def sentences(text: str, start: int, end: int) -> list[Range]:
    """Those that meet a range, without the white space around them. They are cut off `MOST_GROWTH` beyond it."""
    first, last = max(start - MOST_GROWTH, 0), min(end + MOST_GROWTH, len(text))
    found, begin = [], first
    for match in _BREAK.finditer(text, first, last):
        found.append(_stripped(text, begin, match.start() + len(match["closing"] or "")))
        begin = match.end()
    found.append(_stripped(text, begin, last))
    return [each for each in found if each.start < each.end and each.start < end and each.end > start]


def whole_sentences(text: str, start: int, end: int) -> Range:
    """Move each edge of a range to the edge of a sentence or, where none is near, of a word."""
    met = sentences(text, start, end)
    if len(met) > 1 and _is_spill(met[0], met[0].end - start):
        met = met[1:]
    if len(met) > 1 and _is_spill(met[-1], end - met[-1].start):
        met = met[:-1]
    if not met:
        return Range(start, end)
    first, last = met[0].start, met[-1].end
    if first > 0 and start - first >= MOST_GROWTH - 1:
        first = text.rfind(" ", first, start + 1) + 1 or start
    if last < len(text) and last - end >= MOST_GROWTH - 1:
        last = max(text.find(" ", end, last), end)
    return Range(first, last)


def _is_spill(sentence: Range, taken: int) -> bool:
    return taken <= min(SPILL_CHARACTERS, SPILL_SHARE * (sentence.end - sentence.start))


def _stripped(text: str, start: int, end: int) -> Range:
    part = text[start:end]
    return Range(end - len(part.lstrip()), start + len(part.rstrip()))
