"""Text written as base64, base32, hex, character codes, bits, Morse or Braille."""

import base64
import re
from collections.abc import Callable, Iterator
from string import ascii_lowercase

from latentscan_models.disguises.lexicon import WORD, is_word, join_into_words, known_share
from latentscan_models.disguises.reading import Edit
from latentscan_models.disguises.shape import merging

_UNREADABLE = "\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\ufffd"
_ANY_UNREADABLE = re.compile(f"[{_UNREADABLE}]")
_READABLE = re.compile(f"[^{_UNREADABLE}]{{4,}}")
_VALID_STRETCH = re.compile("(?<![^\ufffd])[^\ufffd]{16,}")

_BLOB_SHAPE = merging(b=b"aA0+/-_")
_BLOB = re.compile(rb"bbbbbbbbbbbbbbbb+(?:(?:\n[ >]*+| )b{16,}+)*(?:\n[ >]*+b++)?=*")
_EQUAL_BLOCKS = re.compile(rb"(?<!b)(bbbb{1,12}+)(?:[ \n]\1(?!b)){5,20000}(?:[ \n]b++)?=*")
_ONE_CASE_DIGITS = re.compile(r"[a-z0-9\s>=]{16}")
_PADDED_WORDS = re.compile(r"(?<!\S)(?:[A-Za-z0-9+/]{2,60}+={0,2}(?: |$)){4,20000}", re.MULTILINE)
_TOKEN = re.compile(r"\S+")
_LAST_BLOCK = re.compile(r"\s[\s>]*([^\s>]+)$")
_WRAPPING = re.compile(r"[\s>=]+")
_URL_SAFE = str.maketrans("-_", "+/")
_DENSE_DIGITS = re.compile(rb"0(?:[^0]{0,5}+0){9}")
_CODE = r"(?:0[xb]|U\+)?[0-9a-fA-F]{2,8}\b"
_NUMBERS = re.compile(rf"(?<![\w+]){_CODE}(?:[ ,:;\n-]{{1,3}}{_CODE}){{7,20000}}")
_NUMBER = re.compile(r"(?:0x|0b(?=[01]{7}))?([0-9a-fA-F]+)")
_BRAILLE_RUN = re.compile("[\u2801-\u283f][\u2801-\u283f ,.'?!]{10,}")
_BRAILLE = str.maketrans("⠁⠃⠉⠙⠑⠋⠛⠓⠊⠚⠅⠇⠍⠝⠕⠏⠟⠗⠎⠞⠥⠧⠺⠭⠽⠵⠂⠲⠖⠦⠄⠤", ascii_lowercase + ",.!?'-", "⠠")
_MORSE_SHAPE = str.maketrans("·•−–—_", "..----")
_MORSE_RUN = re.compile(r"[-.·•−–—_](?<![^\s:\"'(].)[-.·•−–—_]{0,6}+(?:[ /|\n]{1,9}+[-.·•−–—_]{1,7}+){7,20000}")
_MORSE_WORD_GAP = re.compile(r"\s*[/|]\s*|\s{2,}|\n")
_MORSE_TREE = "  etianmsurwdkgohvf l pjbxcyzq  54 3   2& +    16=/   ( 7   8 90"  # dot: 2n, dash: 2n + 1
_MORSE = {f"{at:b}"[1:].replace("0", ".").replace("1", "-"): sign for at, sign in enumerate(_MORSE_TREE) if sign != " "}
_MORSE |= {".-.-.-": ".", "--..--": ",", "..--..": "?", ".----.": "'", "-.-.--": "!", "---...": ":", ".--.-.": "@"}
_MORSE |= {"-....-": "-", ".-..-.": '"', "-.--.-": ")", "-.-.-.": ";", "..--.-": "_"}


def _as_text(data: bytes) -> str | None:
    """The bytes as text, if all of them are."""
    wide = data.startswith((b"\xff\xfe", b"\xfe\xff")) or data[1:8:2] == bytes(4)
    text = data.decode("utf-16" if wide else "utf-8", "replace")
    # Short strings decode to printable characters by chance, so they must hold words.
    written = len(set(text)) >= 6 and (len(text) >= 24 or _is_prose(text))
    return text if written and not (_ANY_UNREADABLE.search(text) or (wide and not _is_prose(text))) else None


def _is_prose(text: str) -> bool:
    letters = "".join(WORD.findall(text))
    if len(letters) < max(8, 0.6 * len(text)):
        return False
    plain_words = text.count(" ") >= 3 and sum(map(str.islower, letters)) + text.count(" ") > 0.8 * len(text)
    return plain_words or known_share(text, 3) >= 0.5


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


def _decode_whole(start: int, blob: str) -> Edit | None:
    digits = _WRAPPING.sub("", blob)
    for name, alphabet, decode, _ in _CODES:
        if alphabet.fullmatch(digits) and (plain := _as_text(decode(digits))):
            return Edit(start, start + len(blob), plain, name, guess=name != "hex" and _spells_words(digits))
    return None


def _spells_words(digits: str) -> bool:
    """With a free choice of case, a sentence can be valid base64 as it stands. It must not be decoded away."""
    words = join_into_words("".join(WORD.findall(digits))).split()
    return sum(len(word) >= 5 and is_word(word) for word in words) >= 2


def _decode_parts(start: int, blob: str) -> Edit | None:
    """Phrases inside a blob that is damaged, shifted by a prefix or mostly binary."""
    digits = _WRAPPING.sub("", blob)
    for name, alphabet, decode, block in _CODES:
        runs = (run.removeprefix("0x") for run in alphabet.findall(digits) if len(run) >= 24)
        if phrases := [phrase for run in runs for shift in range(block) for phrase in _phrases(decode(run[shift:]))]:
            return Edit(start, start + len(blob), f" {' '.join(dict.fromkeys(phrases))} ", name, guess=True)
    return None


def _phrases(data: bytes) -> Iterator[str]:
    text = data.decode("utf-8", "replace")
    if 4 * text.count("\ufffd") < len(text) and " " in text and _is_prose(_ANY_UNREADABLE.sub("", text)):
        yield text.replace("\ufffd", "\0")
        return
    for stretch in _VALID_STRETCH.findall(text):
        shown = _ANY_UNREADABLE.sub("", stretch)
        long_and_clean = len(stretch) >= 64 and len(shown) > 0.95 * len(stretch) and len(set(shown)) >= 12
        if long_and_clean or (shown.count(" ") >= 2 and _is_prose(shown)):
            yield stretch


def _decode_matches(pattern: re.Pattern[bytes], text: str, shape: bytes) -> Iterator[Edit]:
    for match in pattern.finditer(shape.translate(_BLOB_SHAPE)):
        start, blob = match.start(), text[slice(*match.span())]
        if blob.islower() and not _ONE_CASE_DIGITS.search(blob):
            continue  # a path or an identifier
        options = [blob]
        # A short last line is either the end of the blob or the first word after it.
        if last := _LAST_BLOCK.search(blob, max(0, len(blob) - 100)):
            options.insert(0 if len(last[1]) > 2 and is_word(last[1]) else 1, blob[: last.start()])
        whole = next(filter(None, (_decode_whole(start, option) for option in options)), None)
        if edit := whole or _decode_parts(start, blob):
            yield edit


def blobs(text: str, shape: bytes) -> Iterator[Edit]:
    return _decode_matches(_BLOB, text, shape)


def blocks(text: str, shape: bytes) -> Iterator[Edit]:
    return _decode_matches(_EQUAL_BLOCKS, text, shape)


def encoded_words(text: str, shape: bytes) -> Iterator[Edit]:
    """Base64 a word at a time."""
    if shape.count(b"= ") < 2:
        return
    for match in _PADDED_WORDS.finditer(text):
        if match[0].count("= ") >= 2:
            words = {word: plain for word in _TOKEN.finditer(text, *match.span()) if (plain := _decode_word(word[0]))}
            if _is_prose(" ".join(words.values())):
                start, end = min(word.start() for word in words), max(word.end() for word in words)
                line = _TOKEN.sub(lambda word: _decode_word(word[0]) or word[0], text[start:end])
                yield Edit(start, end, line, "base64", guess=True)


def _decode_word(word: str) -> str | None:
    plain = _from_base64(word.rstrip("=")).decode("utf-8", "replace")
    return None if len(word) % 4 or _ANY_UNREADABLE.search(plain) else plain


def character_codes(text: str, shape: bytes) -> Iterator[Edit]:
    """Bytes written one by one: `49 67`, `0x49, 0x67`, `73 103`, `01001001 01100111`."""
    if not _DENSE_DIGITS.search(shape):
        return
    for match in _NUMBERS.finditer(text):
        numbers = _NUMBER.findall(match[0])
        for name, base in ("binary", 2), ("hex", 16), ("character codes", 10), ("character codes", 8):
            plain = readable_parts(bytes(_byte(number, base) for number in numbers))
            if " " in plain and _is_prose(plain):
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


def braille(text: str, shape: bytes) -> Iterator[Edit]:
    if b"ooo" in shape:
        for match in _BRAILLE_RUN.finditer(text):
            if _is_prose(plain := match[0].translate(_BRAILLE)):
                yield Edit(*match.span(), plain, "Braille")
