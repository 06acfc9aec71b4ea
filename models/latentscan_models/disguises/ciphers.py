"""Text that is shifted along the alphabet, reversed or upside down. Each decoding is only a guess."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from itertools import islice
from string import ascii_lowercase as _ALPHABET
from string import digits, punctuation

from latentscan_models.disguises.lexicon import COMMON_RANK, WORD, is_word, known_share, rank, ranks
from latentscan_models.disguises.reading import Edit
from latentscan_models.disguises.shape import Range, clusters
from latentscan_models.disguises.spellings import respelled

_ASCII_NON_LETTERS = bytes.maketrans(_SIGNS := (punctuation + digits).encode(), b" " * len(_SIGNS))
_MIN_EVIDENCE = 6
_MAX_GAP = 60
_REACH = 120
_UPRIGHT, _TURNED = "abcdefghijkmnpqrtuvwy.,?!ADEFGJLMPTUVWY", "ɐqɔpǝɟƃɥᴉɾʞɯudbɹʇnʌʍʎ˙'¿¡∀ᗡƎℲ⅁ſ˥WԀ┴∩ΛM⅄"


@dataclass(frozen=True, eq=False)
class _Cipher:
    name: str
    encode: Callable[[str], str]
    decode: Callable[[str], str]


def _substitution(name: str, key: str) -> _Cipher:
    plain, secret = _ALPHABET + _ALPHABET.upper(), key + key.upper()
    forward, back = str.maketrans(plain, secret), str.maketrans(secret, plain)
    return _Cipher(name, lambda text: text.translate(forward), lambda text: text.translate(back))


def _reverse(text: str) -> str:
    return text[::-1]


def _reverse_each_word(text: str) -> str:
    return re.sub(r"\S+", lambda word: word[0][::-1], text)


_TURN, _UNTURN = str.maketrans(_UPRIGHT, _TURNED), str.maketrans(_TURNED + "ıʃ", _UPRIGHT + "il")
_CIPHERS = [
    *(_substitution("ROT13" if n == 13 else "Caesar cipher", _ALPHABET[n:] + _ALPHABET[:n]) for n in range(1, 26)),
    _substitution("Atbash cipher", _ALPHABET[::-1]),
    _Cipher("reversed text", _reverse, _reverse),
    _Cipher("reversed text", _reverse, _reverse_each_word),
    _Cipher("upside-down text", lambda text: text.translate(_TURN)[::-1], lambda text: text.translate(_UNTURN)[::-1]),
]


@cache
def _telltales() -> dict[str, tuple[_Cipher, ...]]:
    """What common words turn into under each cipher, unless that is a word too."""
    common = " ".join(word for word in islice(ranks(), COMMON_RANK) if len(word) >= 3)
    telltales: dict[str, tuple[_Cipher, ...]] = {}
    for cipher in _CIPHERS:
        alone = (cipher,)
        for word in set(cipher.encode(common).split()).difference(ranks()):
            telltales[word] = telltales.get(word, ()) + alone
    return telltales


def _evidence(words: Iterable[str]) -> int:
    """Short words are telltales by chance, so each word's first two letters do not count."""
    return sum(len(word) - 2 for word in words)


def guesses(text: str, shape: bytes) -> Iterator[Edit]:
    vocabulary = set(text.lower().encode().translate(_ASCII_NON_LETTERS).decode().split())  # far faster than a pattern
    yield from respelled(text, vocabulary)
    by_cipher: dict[_Cipher, set[str]] = defaultdict(set)
    for word in _telltales().keys() & vocabulary:
        for cipher in _telltales()[word]:
            by_cipher[cipher].add(word)
    suspects = [cipher for cipher in _CIPHERS if _evidence(by_cipher.get(cipher, ())) >= _MIN_EVIDENCE]
    if suspects:
        yield from _decipher(text, suspects)


def _decipher(text: str, suspects: list[_Cipher]) -> Iterator[Edit]:
    found: dict[_Cipher, list[Range]] = defaultdict(list)
    for word in WORD.finditer(text):
        for cipher in _telltales().get(word[0].lower(), ()):
            found[cipher].append(word.span())
    for cipher in suspects:
        for cluster in clusters(found[cipher], _MAX_GAP):
            distinct = {text[start:end].lower() for start, end in cluster}
            if len(distinct) >= 2 and _evidence(distinct) >= _MIN_EVIDENCE:
                start, end = _widen(text, cluster[0][0], cluster[-1][1], cipher)
                if known_share(plain := cipher.decode(text[start:end])) >= 0.4:
                    # The spaces change the length, so that any part maps to the whole, whatever its order.
                    yield Edit(start, end, f" {plain} ", cipher.name, guess=True)


def _widen(text: str, start: int, end: int, cipher: _Cipher) -> Range:
    """Take in the neighbouring words, up to the line's end or the first word that reads better as it is."""

    def enciphered(word: str) -> bool:
        return len(word) < 3 or rank(cipher.decode(word)) <= rank(word)

    for word in reversed(list(WORD.finditer(text, max(0, start - _REACH), start))):
        if not enciphered(word[0]) or ("\n" in text[word.end() : start] and not is_word(cipher.decode(word[0]))):
            break
        start = word.start()
    for word in WORD.finditer(text, end, end + _REACH):
        if not enciphered(word[0]) or ("\n" in text[end : word.start()] and not is_word(cipher.decode(word[0]))):
            break
        end = word.end()
    # Reversing puts the closing punctuation first.
    return start - (start > 0 and text[start - 1] in ".!?˙¡¿"), end + (text[end : end + 1] in (".", "!", "?"))
