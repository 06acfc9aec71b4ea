"""Untrusted text and numbers, as people read them in a terminal or on a page."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from latentscan.store.feed import Flips

SHORT_HASH = 12

_TAG_CHARACTERS = re.compile("[\U000e0020-\U000e007e]+")
# Python calls these printable, but they draw nothing: fillers, variation selectors and the blank Braille cell.
_BLANK = re.compile("[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0\U000e0100-\U000e01ef]")


def is_visible(character: str) -> bool:
    return character.isprintable() and not _BLANK.match(character)


def escape(text: str, *, keep_lines: bool = False) -> str:
    """Untrusted text made safe to print: control, invisible and direction characters appear as escapes."""
    if text.isprintable() and not _BLANK.search(text):
        return text
    text = _TAG_CHARACTERS.sub(lambda tags: f"<tags:{''.join(chr(ord(tag) & 0x7F) for tag in tags[0])}>", text)
    kept = "\n\t\xa0" if keep_lines else "\xa0"
    text = text.replace("\r\n", "\n")
    return "".join(each if each in kept or is_visible(each) else ascii(each)[1:-1] for each in text)


def shortened(text: str, characters: int) -> str:
    return text if len(text) <= characters else f"{text[:characters]}…"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def flipped(flips: Flips, verb: str = "flipped") -> str:
    counts = {"injected": flips.to_injected, "clean": flips.to_clean, "error": flips.to_error}
    if not any(counts.values()):
        return f"No verdict {verb}."
    parts = ", ".join(f"{count:,} to {verdict}" for verdict, count in counts.items() if count)
    return f"{counted(sum(counts.values()), 'verdict')} {verb}: {parts}."
