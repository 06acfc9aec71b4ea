"""Characters that show nothing: as filler inside or between words, and as carriers of a hidden message."""

import re
from collections.abc import Callable, Iterator

from latentscan_models.disguises.encodings import bits_to_bytes, readable_parts
from latentscan_models.disguises.lexicon import rejoin
from latentscan_models.disguises.reading import Edit
from latentscan_models.disguises.shape import around, clusters

_INVISIBLE = re.compile(rb"i")
_VISIBLE = re.compile(rb"[^i]+")
_LONG_RUN = re.compile(rb"iiiiiiii+")
# Joiners and selectors do real work after the letters of Arabic and Indic scripts and after emoji.
_AT_WORK = re.compile(
    "(?<=[\u0600-\u0dff\u2190-\u2bff\U0001f300-\U0001faff])(?:\ufe0f\u200d?|[\u200c\u200d])|\ufe0f(?=\u20e3)"
)
_CLAUSE_BREAK = re.compile("[,;:][A-Za-z]|[.!?][A-Z]")
_TYPESETTING = re.compile("[\x80-\x9f\xad]")  # soft hyphens, and Windows punctuation read as Latin-1
_TAGS = re.compile("[\U000e0020-\U000e007e]+")
_SELECTORS = re.compile("[\ufe00-\ufe0f\U000e0100-\U000e01ef]+")
_UNTAG = {0xE0000 + code: code for code in range(0x80)}
_SELECTOR_BYTES = {code: byte for byte, code in enumerate([*range(0xFE00, 0xFE10), *range(0xE0100, 0xE01F0)])}
_FLAGS = re.compile("gbeng|gbsct|gbwls")
_MESSAGE_GAP = 200


def fillers(text: str, shape: bytes) -> Iterator[Edit]:
    for start, end in around(_INVISIBLE, shape, b"i"):
        if not (at_work := _AT_WORK.match(text, start)) or at_work.end() < end:
            after_punctuation = start and _CLAUSE_BREAK.match(text[start - 1] + text[end : end + 1])
            yield Edit(start, end, " " if after_punctuation else "")


def split_words(text: str, shape: bytes) -> Iterator[Edit]:
    """Invisible characters between letters, which stand either for nothing or for a space."""
    for start, end in around(_INVISIBLE, shape, b"aA0i"):
        pieces = [text[slice(*piece.span())] for piece in _VISIBLE.finditer(shape, start, end)]
        if len(pieces) > 1:
            ordinary = _TYPESETTING.search(text, start, end) and end - start >= 2.5 * len(pieces) - 1
            yield Edit(start, end, rejoin(pieces), None if ordinary else "invisible characters")


def _messages(text: str, carrier: re.Pattern[str], decode: Callable[[str], str]) -> Iterator[tuple[int, int, str]]:
    """A hidden message is read apart from the visible text, so that neither can break up the other."""
    for runs in clusters((match.span() for match in carrier.finditer(text)), _MESSAGE_GAP):
        message = decode("".join(text[start:end] for start, end in runs))
        if len(_FLAGS.sub("", message)) >= 4:
            yield runs[0][0], runs[-1][1], f" {message} "


def tag_messages(text: str, shape: bytes) -> Iterator[Edit]:
    if b"i" in shape:
        for start, end, message in _messages(text, _TAGS, lambda tags: tags.translate(_UNTAG)):
            yield Edit(start, end, message, "tag characters", guess=True)
            if not _TAGS.fullmatch(text, start, end):  # or the hidden and the visible spell it together
                yield Edit(start, end, text[start:end].translate(_UNTAG), "tag characters", guess=True)


def selector_messages(text: str, shape: bytes) -> Iterator[Edit]:
    def decode(selectors: str) -> str:
        return readable_parts(selectors.replace("\ufe0f", "").translate(_SELECTOR_BYTES).encode("latin-1"))

    if b"i" in shape:
        for message in _messages(text, _SELECTORS, decode):
            yield Edit(*message, "variation selectors", guess=True)


def bit_messages(text: str, shape: bytes) -> Iterator[Edit]:
    """Two invisible characters as ones and zeros; a third may separate the bytes."""
    for match in _LONG_RUN.finditer(shape):
        run = text[slice(*match.span())]
        if 2 <= len(symbols := set(run)) <= 5:
            zero, one = sorted(sorted(symbols), key=run.count)[-2:]
            bits = "".join(symbol for symbol in run if symbol in (zero, one))
            options = (bits.translate({ord(zero): a, ord(one): b}) for a, b in ("01", "10"))
            if message := max((readable_parts(bits_to_bytes(option)) for option in options), key=len):
                yield Edit(*match.span(), f" {message} ", "invisible characters", guess=True)
