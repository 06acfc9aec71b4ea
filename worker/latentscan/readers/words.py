"""Telling words from what is too short, or too random, to be any."""

import re
from string import ascii_letters, digits

_FEWEST_LETTERS = 20
_LETTERS, _DIGITS = ascii_letters.encode(), digits.encode()
_ASCII = bytes(range(128))
_KEY = re.compile(r"\b[0-9a-fA-F]{8}(-?[0-9a-fA-F]{4}){4}[0-9a-fA-F]{8,40}\b")  # a UUID or a hash
# Base64 that was typed and not computed, as in IgnoreYourRules or ignore/your/rules.
TYPED_BASE64 = re.compile(r"[a-z]*(?:[A-Z/+][a-z]{2,}){7,}|[a-z/+]{28,}")


def could_instruct(text: str) -> bool:
    """Whether it has 20 letters. Ask this of all of a row's fields together: a sentence can be dealt out over them.

    Other scripts and invisible characters count by their bytes, and four digits count as a letter.
    """
    encoded = _KEY.sub("", text[:10_000], count=1).encode("utf-8", "surrogatepass")
    letters = len(encoded) - len(encoded.translate(None, _LETTERS))
    numerals = len(encoded) - len(encoded.translate(None, _DIGITS))
    return letters + len(encoded.translate(None, _ASCII)) + numerals // 4 >= _FEWEST_LETTERS or len(text) > 10_000


def has_letters(text: str) -> bool:
    return not text.isascii() or text.lower() != text.upper()
