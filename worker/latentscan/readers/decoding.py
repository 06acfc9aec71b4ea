"""From bytes to text."""

import io
import re
from base64 import b64decode
from codecs import BOM_UTF8, BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Iterator

import webencodings

from latentscan.readers.limits import MAX_LINE_CHARACTERS, ReadError, Unsupported
from latentscan.readers.strings import sentences_in

# No UTF-7, EBCDIC or unmarked UTF-16: a few planted bytes could select one, and turn an attack into harmless noise.
_ENCODINGS = [
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-32"),
    *(f"cp{page}" for page in range(1250, 1259)),
    *("cp874", "cp932", "cp949", "gb18030", "big5", "euc-jp", "koi8-r", "mac-roman"),
]
_NOT_ASCII = bytes(range(128, 256))
_UNDECODED = re.compile("[\udc80-\udcff]")
_ADVICE = "Save it as UTF-8, or name its encoding with --encoding."
_TERMINAL_CODES = b"\a\b\v\f\x0e\x0f\x1a\x1b"  # logs have them, and chardet would take them for binary data
BYTE_ORDER_MARKS = (BOM_UTF8, BOM_UTF16_LE, BOM_UTF16_BE)


def _is_utf_8(content: bytes) -> bool:
    try:
        return content.isascii() or bool(content.decode())
    except UnicodeDecodeError:
        return False


def encoding_of(content: bytes) -> str:
    if content.count(0) * 100 <= len(content) and _is_utf_8(content):
        return "utf-8"
    import chardet  # slow to load, and seldom needed

    sample = (
        content if 0 in content or content.startswith(BYTE_ORDER_MARKS) else content.translate(None, _TERMINAL_CODES)
    )
    found = chardet.detect(sample, max_bytes=len(sample) + 1, include_encodings=_ENCODINGS, compat_names=False)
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


def from_base64(text: str) -> bytes:
    """As much as can be had, whatever the padding and whatever stands between the digits."""
    digits = re.sub("[^A-Za-z0-9+/]", "", text)
    if len(digits) % 4 == 1:  # too few bits for a byte
        digits = digits[:-1]
    return b64decode(digits + "==")


def codec_of(label: str) -> str:
    """Python's codec for what browsers mean by a label: `gb2312` is GB18030, and `latin1` is Windows-1252."""
    known = webencodings.lookup(label)
    if known is None or known.name in ("replacement", "x-user-defined"):
        return label  # mail libraries know more than browsers do
    return "gb18030" if known.name == "gbk" else str(known.codec_info.name)


def readings(content: bytes, label: str | None) -> list[str]:
    """The text in its declared encoding, and then as a loader that ignores the label sees it, if that differs."""
    if not label or content.startswith(BYTE_ORDER_MARKS):
        return [decode(content, None)]
    try:
        declared = content.decode(codec_of(label), "replace")
    except (LookupError, ValueError):
        return [decode(content, None)]
    if _is_utf_8(content) and not content.isascii():
        other = content.decode()
    elif "\ufffd" in declared and not content.isascii() and not _mostly_utf_8(content):
        other = decode(content, None)
    elif declared.encode("ascii", "ignore") != content.translate(None, _NOT_ASCII):
        other = _missed(content, declared)  # a label such as UTF-16 would turn plain words into noise
    else:
        return [declared]
    return [declared, other] if other and other != declared else [declared]


def _missed(content: bytes, declared: str) -> str:
    return "\n".join(text for text in sentences_in(content) if text[2:-2] not in declared)


def lines_of(stream: io.BufferedReader, encoding: str | None) -> Iterator[str]:
    """Bytes that do not decode stay in their line, for `check_decoded` to find, so that they cost one row only."""
    head = stream.peek().rstrip(_NOT_ASCII) or stream.peek()  # it may end in half a character
    text = io.TextIOWrapper(stream, encoding or encoding_of(head), "surrogateescape", newline="")
    while line := text.readline(MAX_LINE_CHARACTERS):
        if len(line) == MAX_LINE_CHARACTERS:
            raise ReadError(f"A line is longer than the limit of {MAX_LINE_CHARACTERS:,} characters; reading stopped.")
        yield line.removeprefix("\ufeff")  # files that were joined have a mark at each joint


def check_decoded(row: str) -> None:
    if not row.isascii() and _UNDECODED.search(row):
        raise ReadError(f"It is not in the encoding that the file starts in. {_ADVICE}")
