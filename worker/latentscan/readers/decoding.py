"""From bytes to text."""

import io
import re
from codecs import BOM_UTF8
from collections.abc import Iterator

import chardet

from latentscan.readers.limits import MAX_LINE_CHARACTERS, ReadError, Unsupported

# No UTF-7, EBCDIC or unmarked UTF-16: a few planted bytes could select one, and turn an attack into harmless noise.
_ENCODINGS = [
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-32"),
    *(f"cp{page}" for page in range(1250, 1259)),
    *("cp874", "cp932", "cp949", "gb18030", "big5", "euc-jp", "koi8-r", "mac-roman"),
]
_UNDECODED = re.compile("[\udc80-\udcff]")
_ADVICE = "Save it as UTF-8, or name its encoding with --encoding."


def encoding_of(content: bytes) -> str:
    found = chardet.detect(content, max_bytes=len(content) + 1, include_encodings=_ENCODINGS, compat_names=False)
    if (encoding := found["encoding"]) is None:
        raise Unsupported("This is an unsupported binary file. If it is text after all, name its --encoding.")
    return encoding if encoding.startswith("utf") or not _mostly_utf_8(content) else "utf-8"


def _mostly_utf_8(content: bytes) -> bool:
    """UTF-8 with a stray byte must be refused: read as a code page, it would be garbled and pass as clean."""
    text = content.decode("utf-8", "ignore")
    return len(text) - len(text.encode("ascii", "ignore")) >= len(content) - len(text.encode())


def decode(content: bytes, encoding: str | None) -> str:
    """The text with no byte-order mark. Line ends stay as they are, so that spans fit the file."""
    encoding = "utf-8" if content.startswith(BOM_UTF8) else encoding or encoding_of(content)
    try:
        return content.decode(encoding).removeprefix("\ufeff")
    except LookupError:
        raise ReadError(f"The text is in an unknown encoding, {encoding[:40]!a}.") from None
    except UnicodeDecodeError as error:
        raise ReadError(f"Byte {error.start:,} is not valid {encoding}. {_ADVICE}") from None


def lines_of(stream: io.BufferedReader, encoding: str | None) -> Iterator[str]:
    """Bytes that do not decode stay in their line, for `check_decoded` to find, so that they cost one row only."""
    head = stream.peek().rstrip(bytes(range(128, 256))) or stream.peek()  # it may end in half a character
    text = io.TextIOWrapper(stream, encoding or encoding_of(head), "surrogateescape", newline="")
    while line := text.readline(MAX_LINE_CHARACTERS):
        if len(line) == MAX_LINE_CHARACTERS:
            raise ReadError(f"A line is longer than the limit of {MAX_LINE_CHARACTERS:,} characters; reading stopped.")
        yield line.removeprefix("\ufeff")  # files that were joined have a mark at each joint


def check_decoded(row: str) -> None:
    if not row.isascii() and _UNDECODED.search(row):
        raise ReadError(f"It is not in the encoding that the file starts in. {_ADVICE}")
