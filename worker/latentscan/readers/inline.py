"""Pictures and other files that are written into a text as base64: `data:` addresses, and outputs in notebooks."""

import re

from latentscan.readers.decoding import from_base64
from latentscan.readers.formats import format_by_bytes
from latentscan.readers.words import TYPED_BASE64

BARE_STARTS = ("iVBORw0KGgo", "/9j/", "R0lGOD", "UklGR", "JVBERi0")  # of PNG, JPEG, GIF, WebP and PDF
_MARKS = ("ase64,", "ASE64,", *BARE_STARTS)
_LINE_END = r"(?:\r?\n[ \t]*|\\n|&\#10;|%0A)"
# An atomic group, since before Python 3.11.5 a possessive one keeps what its last, failed turn had matched.
_INLINE = re.compile(
    rf"""(?:(?i:data:(?P<type>[\w/.+-]{{0,99}})(?:;[\w=.-]{{1,99}}){{0,3}};base64,)\s*
           |(?<![A-Za-z0-9+/])(?={"|".join(BARE_STARTS)}))
        (?P<body>[A-Za-z0-9+/]{{40,}}+(?>(?:{_LINE_END}[A-Za-z0-9+/]{{40,}}+)*))
        (?=(?P<rest>{_LINE_END}[A-Za-z0-9+/]*)?)  # a short last line may as well be a word, so it stays""",
    re.VERBOSE,
)


def take_inline_files(text: str, keep_offsets: bool) -> tuple[str, list[bytes]]:
    """The text without them, and their bytes. Only what decodes to a known format is taken out."""
    files: list[bytes] = []
    if len(text) < 60 or not any(mark in text for mark in _MARKS):
        return text, files

    def taken_out(found: re.Match[str]) -> str:
        content = from_base64(re.sub(_LINE_END, "", found["body"] + (found["rest"] or "")))
        is_drawing = "svg" in (found["type"] or "") and b"<svg" in content[:2000]
        if format_by_bytes(content).is_text and not is_drawing:
            return found[0]
        files.append(content)
        typed = " ".join(TYPED_BASE64.findall(found["body"]))[: len(found["body"])]
        return text[found.start() : found.start("body")] + typed.ljust(len(found["body"]) if keep_offsets else 0)

    return _INLINE.sub(taken_out, text), files
