"""The sentences in bytes whose structure is not read, as `strings` finds them."""

from __future__ import annotations

import html
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from latentscan.readers.words import could_instruct

if TYPE_CHECKING:
    from latentscan.readers.extraction import Extraction

_PRINTABLE = bytes(byte if 32 <= byte < 127 or byte in b"\t\r\n" else 0 for byte in range(256))
_NARROW = re.compile(rb"[^\0]{20,}")
_WIDE = re.compile(rb"(?:[\t\r\n -~\xa0-\xff]\0|[\0-\xff][\x01\x03-\x06]|[\x10-\x26] ){16,}")  # Latin to Arabic
_WORDS = re.compile(r"[^\W\d_]{2}[,.:]?[\s_]+[^\W\d_]{1,20}[,.:]?[\s_]+[^\W\d_]{2}")
_XML_TEXT = re.compile(r"<!\[CDATA\[(.*?)(?:\]\]>|\Z)|>([^<>]+)|\s(?!xmlns)[\w:.-]+=(?:\"([^\"]*)|'([^']*))", re.DOTALL)


def xml_texts(markup: str) -> Iterator[str]:
    """The text and attributes of XML that need not be well formed, such as XMP properties."""
    return (html.unescape("".join(groups)).strip() for groups in _XML_TEXT.findall(markup))


def sentences_in(content: bytes) -> Iterator[str]:
    """Runs of ASCII or UTF-16 with three words in a row, which compressed data all but never has."""
    narrow = (run.decode("ascii") for run in _NARROW.findall(content.translate(_PRINTABLE)))
    wide = (run.decode("utf-16-le") for run in _WIDE.findall(content)) if b" \0" in content else ()
    for runs in (narrow, wide):
        yield from (text.strip() for text in runs if _WORDS.search(text) and could_instruct(text))


def extract(content: bytes, into: Extraction, location: str = "raw bytes", known: str = "") -> None:
    """`known` is text that a reader has already taken from these bytes."""
    known = " ".join(known.split())
    for text in sentences_in(content):
        # The bytes at either end of a run may be a length or a tag that happens to be printable.
        if not known or " ".join(text[2:-2].split()) not in known:
            into.add_aside(location, text)
