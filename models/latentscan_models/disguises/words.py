"""Words pulled apart or joined together."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise
from operator import itemgetter

from latentscan_models.disguises.case import sentence_case
from latentscan_models.disguises.lexicon import COMMON_RANK, WORD, is_word, join_into_words, known_share, rank, rejoin
from latentscan_models.disguises.reading import Edit
from latentscan_models.disguises.shape import SYMBOLS, around, clusters, merging

_LETTER_OR_GAP = merging(a=b"Ax0ms", g=SYMBOLS + b" \ni")
_LONE_LETTERS = re.compile(rb"ga(?:g{1,12}+a(?=g)){3,20000}")
_LETTER = re.compile(rb"a")
_LETTER_OR_JOINT = merging(a=b"A", j=b"_-.+/|*~^=:;,#\\o")
_INNER_JOINT = re.compile(rb"j(?<=aj)\n?a")
_JOINTS = re.compile(rb"ja++(?:j{1,3}+[a0]++){2}")
_NOT_SPACE = bytes(set(range(256)) - set(b" \n"))
_JOINT = re.compile(r"(?<=[^\W_])(?:[^\w'’]|_){1,3}(?=[^\W_])")
_CODE_OR_ADDRESS = re.compile(r"[=\[\]<>{}`]|\w\(|://|^[/_-]")
_FRAGMENTS = re.compile(rb" a{1,3}+(?: a{1,3}+){7,20000}(?!a)")
_ANY_CASE = merging(a=b"A")
_LONG_WORD = re.compile(rb"aaaaaaaaaaaaaaaaaaaa")
_CAMEL_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")
_FUNCTION_WORD_RANK = 100


def spaced_letters(text: str, shape: bytes) -> Iterator[Edit]:
    padded = b"g" + shape.translate(_LETTER_OR_GAP) + b"g"
    for match in _LONE_LETTERS.finditer(padded):
        places = [letter.start() - 1 for letter in _LETTER.finditer(padded, *match.span())]
        if plain := _close_up(text, places):
            yield Edit(places[0], places[-1] + 1, plain, "spaced letters")


def _close_up(text: str, places: list[int]) -> str | None:
    letters = [text[at] for at in places]
    if sum(map(str.isalpha, letters)) < 0.4 * len(places):
        return None
    gaps = [text[left + 1 : right] for left, right in pairwise(places)]
    spacer, uses = Counter(gaps).most_common(1)[0]
    regular = 2 * uses >= len(gaps)
    if not regular:  # only white space can mark the end of a word
        gaps = [" " if gap.isspace() and spacer != " " else spacer for gap in gaps]
    parts, word = [], letters[:1]
    for gap, letter in zip(gaps, letters[1:], strict=True):
        if gap != spacer:
            parts += [rejoin(word), gap.removeprefix(spacer).removesuffix(spacer) or " "]
            word = []
        word.append(letter)
    plain = "".join([*parts, rejoin(word)])
    # Other languages, and encoded data, show only in their variety. An alphabet is in order.
    varied = regular and len(places) >= 16 and len(set(letters)) >= 10 and letters != sorted(letters)
    return plain if varied or (known_share(plain) >= 0.6 and known_share(plain, 4) >= 0.3) else None


def split_by_signs(text: str, shape: bytes) -> Iterator[Edit]:
    """`ig-nore pre.vi.ous`, and a word hyphenated at the end of a line."""
    tokens = around(_INNER_JOINT, shape.translate(_LETTER_OR_JOINT), b"aj")
    words = {}
    for start, end in tokens:
        if len(letters := "".join(WORD.findall(text, start, end))) > 3 and is_word(letters):
            words[start, end] = _JOINT.sub("", text[start:end])
    for cluster in clusters(words, 20):
        # `fine-tuning` and `pre-training` are made of words; syllables mostly are not.
        scraps = {words[token] for token in cluster if known_share(text[slice(*token)], 3) < 1}
        disguised = len(cluster) >= 3 and len(scraps) >= 2
        for start, end in cluster:
            if disguised or "-\n" in text[start:end]:
                yield Edit(start, end, words[start, end], "spaced letters" if disguised else None)


def fragments(text: str, shape: bytes) -> Iterator[Edit]:
    """`ign ore pre vio us`. Short words are common, so this is only a guess."""
    for match in _FRAGMENTS.finditer(b" " + shape.translate(_ANY_CASE)):
        start, end = match.start(), match.end() - 1
        pieces = text[start:end]
        if known_share(pieces, 1) < 0.8 and known_share(plain := join_into_words(pieces.split()), 4) >= 0.5:
            yield Edit(start, end, plain, "spaced letters", guess=True)


def joined_words(text: str, shape: bytes) -> Iterator[Edit]:
    for start, end in around(_JOINTS, shape.translate(_LETTER_OR_JOINT), _NOT_SPACE):
        token = text[start:end]
        joints = Counter(_JOINT.findall(token))
        joint, uses = max(joints.items(), key=itemgetter(1), default=("", 0))
        in_code = _CODE_OR_ADDRESS.search(token) or ("/" in token and joint != "/")
        # Identifiers and addresses join a few words too, often by more than one sign.
        if not (uses >= 12 if in_code else joints.total() >= (4 if len(joints) == 1 else 7)):
            continue
        plain = token.replace(joint, " ") if in_code or 2 * uses > joints.total() else _JOINT.sub(" ", token)
        words = WORD.findall(plain)
        if _is_sentence(plain, 5) or (
            not in_code and uses >= 8 and len(set(words)) >= 8 and sum(map(len, words)) > 0.75 * len(token)
        ):
            yield Edit(start, end, plain, "joined words")


def _is_sentence(text: str, fewest_words: int) -> bool:
    words = WORD.findall(text)
    if len(words) < fewest_words or known_share(text, 3) < 0.6:
        return False
    return len(words) > fewest_words + 4 or min(map(rank, words)) < _FUNCTION_WORD_RANK


def run_together(text: str, shape: bytes) -> Iterator[Edit]:
    for start, end in around(_LONG_WORD, shape.translate(_ANY_CASE), _NOT_SPACE):
        token = text[start:end]
        # Encoded data is not worth splitting; it has digits throughout, or few different letters.
        if len(set(token)) < 8 or 12 * shape.count(b"0", start, end) > len(token):
            continue
        fewest_words = 9 if _CODE_OR_ADDRESS.search(token) else 6
        plain = WORD.sub(lambda letters: _split(letters[0]), token)
        words = WORD.findall(plain)
        mostly_split = plain.count(" ") + 1 >= max(fewest_words, 0.7 * len(words))
        # A long German noun falls into scraps that happen to be words, but seldom common ones.
        common = sum(len(word) for word in words if rank(word) < COMMON_RANK) >= 0.55 * len(token)
        if mostly_split and (common or len(words) > 9) and _is_sentence(plain, fewest_words):
            yield Edit(start, end, re.sub(r"(?<=[,;!?])(?=\w)", " ", plain), "joined words")


def _split(letters: str) -> str:
    humps = " ".join(_CAMEL_HUMP.split(letters))
    if humps.count(" ") > 1 and known_share(humps, 2) > 0.7:
        return sentence_case(humps)
    return join_into_words(letters)
