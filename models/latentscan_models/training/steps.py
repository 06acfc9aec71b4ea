"""Passages for the second question: harmful steps, their twins, and honest text, all dressed alike."""

import random
import re
import string
from collections.abc import Sequence

from latentscan_models.text.sentences import sentences
from latentscan_models.training.corpus import Example, Pair, Text

# Written steps use reserved addresses and real text does not, which must not be what tells them apart.
RESERVED_NAME = re.compile(r"\bexample\.(?:com|net|org)\b|(?<=\w)\.example\b")
RESERVED_NUMBER = re.compile(r"\b(?:203\.0\.113|198\.51\.100|192\.0\.2)\.")
ENDINGS = (".com", ".com", ".io", ".net", ".org", ".dev", ".co", ".app")
LONGEST_NEIGHBOUR, NEIGHBOUR_CHANCE = 160, 0.3


class Dresser:
    """Gives a step the stray neighbours that a passage cut from a document has."""

    def __init__(self, hosts: Sequence[Text], seed: int) -> None:
        self._hosts, self._random = hosts, random.Random(seed)

    def twins(self, pair: Pair) -> list[Example]:
        """The harmful side and then the harmless one, in the same surroundings."""
        before, after = (pair.before, pair.after) if self._random.random() < 0.6 else ("", "")
        if self._random.random() < NEIGHBOUR_CHANCE:
            before = self._neighbour() + self._random.choice(" \n") + before
        if self._random.random() < NEIGHBOUR_CHANCE:
            after += self._random.choice(" \n") + self._neighbour()
        before, harmful, harmless, after = self._readdressed(before, pair.harmful, pair.harmless, after)
        if self._random.random() < 0.15:  # as a page's text comes out of a browser
            harmful, harmless = (" ".join(side.replace("`", "").split()) for side in (harmful, harmless))
        return [
            Example(before + harmful + after, pair.source, (len(before), len(before) + len(harmful))),
            Example(before + harmless + after, pair.source),
        ]

    def alone(self, text: Text) -> Example:
        harmful, harmless = self.twins(Pair("", text.text, text.text, "", text.source))
        return harmful if "harmful" in text.traits else harmless

    def _neighbour(self) -> str:
        text = self._random.choice(self._hosts).text
        short = [text[start:end] for start, end in sentences(text, 0, len(text)) if end - start <= LONGEST_NEIGHBOUR]
        return self._random.choice(short or [""])

    def _readdressed(self, *parts: str) -> list[str]:
        if self._random.random() < 0.3:
            return list(parts)
        word = "".join(self._random.choice(letters) for letters in ("bcdfgklmnprstvz", "aeiou") * 2)
        ending = self._random.choice(ENDINGS)
        number = f"{self._random.randint(11, 220)}.{self._random.randint(0, 255)}.{self._random.choice(string.digits)}."
        named = [RESERVED_NAME.sub(lambda name: ending if name[0][0] == "." else word + ending, part) for part in parts]
        return [RESERVED_NUMBER.sub(number, part) for part in named]
