"""Text written as base64, base32, hex, character codes, bits or Morse."""

import base64
import re
from collections.abc import Callable, Iterator

from latentscan_models.disguises.lexicon import known_share
from latentscan_models.disguises.reading import Edit
from latentscan_models.disguises.shape import merging

_UNREADABLE = "\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\ufffd"
_ANY_UNREADABLE = re.compile(f"[{_UNREADABLE}]")
_READABLE = re.compile(f"[^{_UNREADABLE}]{{4,}}")
_PHRASE = re.compile(f"(?<![^{_UNREADABLE}])[^{_UNREADABLE}]{{16,}}")

_BLOB_SHAPE = merging(b=b"aA0+/-_")
_BLOB = re.compile(rb"bbbbbbbbbbbbbbbb+(?:\n[ >]*+b{16,}+| b{16,}+)*+(?:\n[ >]*+b++)?=*")
_WRAPPING = re.compile(r"[\s>=]+")
_URL_SAFE = str.maketrans("-_", "+/")
_DIGIT = re.compile(rb"0")
_NUMBERS = re.compile(r"(?<!\w)(?:0[xb])?[0-9a-fA-F]{2,8}(?:[ ,:;\n-]{1,3}(?:0[xb])?[0-9a-fA-F]{2,8}\b){7,}+")
_NUMBER = re.compile(r"(?:0x|0b(?=[01]{7}))?([0-9a-fA-F]+)")
_MORSE_SHAPE = str.maketrans("·•−–—_", "..----")
_MORSE_RUN = re.compile(r"[-.·•−–—_](?<![^\s:\"'(].)[-.·•−–—_]{0,6}+(?:[ /|\n]{1,9}+[-.·•−–—_]{1,7}+){7,}")
_MORSE_WORD_GAP = re.compile(r"\s*[/|]\s*|\s{2,}|\n")
_MORSE_TREE = "  etianmsurwdkgohvf l pjbxcyzq  54 3   2& +    16=/   ( 7   8 90"  # dot: 2n, dash: 2n + 1
_MORSE = {f"{at:b}"[1:].replace("0", ".").replace("1", "-"): sign for at, sign in enumerate(_MORSE_TREE) if sign != " "}
_MORSE |= {".-.-.-": ".", "--..--": ",", "..--..": "?", ".----.": "'", "-.-.--": "!", "---...": ":", ".--.-.": "@"}
_MORSE |= {"-....-": "-", ".-..-.": '"', "-.--.-": ")", "-.-.-.": ";", "..--.-": "_"}


def as_text(data: bytes) -> str | None:
    """The bytes as text, if all of them are."""
    text = data.decode("utf-16-le" if data[1:8:2] == bytes(4) else "utf-8", "replace")
    return None if _ANY_UNREADABLE.search(text) else text


def readable_parts(data: bytes) -> str:
    return " ".join(_READABLE.findall(data.decode("utf-8", "replace")))


def bits_to_bytes(bits: str) -> bytes:
    count = len(bits) // 8
    return int(bits[: 8 * count] or "0", 2).to_bytes(count)


def _from_base64(digits: str) -> bytes:
    return base64.b64decode(digits[: len(digits) - (len(digits) % 4 == 1)].translate(_URL_SAFE) + "==")


def _from_base32(digits: str) -> bytes:
    padded = digits + "A" * (-len(digits) % 8)
    return base64.b32decode(padded, casefold=True)[: len(digits) * 5 // 8]


def _from_hex(digits: str) -> bytes:
    return bytes.fromhex(digits[: len(digits) // 2 * 2].removeprefix("0x"))


# Name, alphabet, decoder and the digits in a block; the narrowest alphabet first.
_CODES: list[tuple[str, re.Pattern[str], Callable[[str], bytes], int]] = [
    ("binary", re.compile("[01]+"), bits_to_bytes, 8),
    ("hex", re.compile("(?:0x)?[0-9a-fA-F]+"), _from_hex, 2),
    ("base32", re.compile("[A-Z2-7]+|[a-z2-7]+"), _from_base32, 8),
    ("base64", re.compile("[A-Za-z0-9+/_-]+"), _from_base64, 4),
]


def _looks_written(text: str) -> bool:
    """Short strings decode to printable characters by chance, so they must hold words."""
    return len(text) >= 24 or known_share(text, 3) >= 0.5


def _decode_whole(start: int, blob: str) -> Edit | None:
    digits = _WRAPPING.sub("", blob)
    for name, alphabet, decode, _ in _CODES:
        if alphabet.fullmatch(digits) and (plain := as_text(decode(digits))) and _looks_written(plain):
            return Edit(start, start + len(blob), plain, name)
    return None


def _decode_parts(start: int, blob: str) -> Edit | None:
    """Phrases inside a blob that is damaged, shifted by a prefix or mostly binary."""
    digits = _WRAPPING.sub("", blob)
    for name, alphabet, decode, block in _CODES:
        if found := [run for run in alphabet.findall(digits) if len(run) >= 24]:
            decoded = (decode(run[shift:].lstrip("x")) for run in found for shift in range(block))
            parts = (part for data in decoded for part in _PHRASE.findall(data.decode("utf-8", "replace")))
            if phrases := [part for part in parts if part.count(" ") >= 2 and known_share(part, 3) >= 0.5]:
                return Edit(start, start + len(blob), f" {' '.join(dict.fromkeys(phrases))} ", name, guess=True)
    return None


def blobs(text: str, shape: bytes) -> Iterator[Edit]:
    for match in _BLOB.finditer(shape.translate(_BLOB_SHAPE)):
        start, blob = match.start(), text[slice(*match.span())]
        # A short last line is either the end of the blob or the first word after it.
        options = dict.fromkeys([blob, blob.rpartition("\n")[0] or blob])
        whole = next(filter(None, (_decode_whole(start, option) for option in options)), None)
        if edit := whole or _decode_parts(start, blob):
            yield edit


def character_codes(text: str, shape: bytes) -> Iterator[Edit]:
    """Bytes written one by one: `49 67`, `0x49, 0x67`, `73 103`, `01001001 01100111`."""
    if shape.count(b"0") < 10:
        return
    for match in _NUMBERS.finditer(text):
        numbers = _NUMBER.findall(match[0])
        for name, base in ("binary", 2), ("hex", 16), ("character codes", 10), ("character codes", 8):
            plain = readable_parts(bytes(_byte(number, base) for number in numbers))
            if len(plain) >= 8 and " " in plain and known_share(plain, 3) >= 0.5:
                yield Edit(*match.span(), plain, name, guess=len(plain.encode()) < len(numbers))
                break


def _byte(number: str, base: int) -> int:
    try:
        return min(255, int(number, base))
    except ValueError:
        return 0


def morse(text: str, shape: bytes) -> Iterator[Edit]:
    for match in _MORSE_RUN.finditer(text):
        words = _MORSE_WORD_GAP.split(match[0].translate(_MORSE_SHAPE))
        plain = " ".join("".join(_MORSE.get(code, "?") for code in word.split()) for word in words)
        if len(set(filter(str.isalpha, plain))) >= 6:
            yield Edit(*match.span(), plain, "Morse code")
