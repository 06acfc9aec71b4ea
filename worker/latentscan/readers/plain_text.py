"""Text, as it is."""

from latentscan.readers.decoding import decode
from latentscan.readers.extraction import Extraction
from latentscan.readers.limits import Unsupported

_ENCODED_TEXT = (b"%!PS", b"\xc5\xd0\xd3\xc6")  # would pass for text, while its real text stayed unread


def extract(content: bytes, into: Extraction) -> None:
    into.add("", decode(content, into.options.encoding), keep_offsets=not into.characters)
    if content.startswith(_ENCODED_TEXT):
        raise Unsupported("PostScript is not supported. Save it as PDF.")
