"""Undo disguises, so that the detector scores what a language model would understand."""

from collections.abc import Callable, Iterable, Iterator

from latentscan_models.disguises import ciphers, encodings, escapes, invisible, layout, letters, words
from latentscan_models.disguises.reading import Edit, Reading
from latentscan_models.disguises.shape import shape_of
from latentscan_models.errors import DetectorError

__all__ = ["MAX_DEPTH", "Reading", "readings"]

MAX_DEPTH = 8
_CONTEXT = 200  # characters on each side of a guess
_MAX_GROWTH = 12  # of all readings together, in lengths of the text

# A rule takes a text and its shape. Its edits are in order and do not overlap, except for guesses.
_Rule = Callable[[str, bytes], Iterable[Edit]]

_CHARACTERS: list[_Rule] = [
    layout.odd_spaces,
    invisible.tag_messages,
    invisible.selector_messages,
    invisible.bit_messages,
    layout.decomposed_letters,
    letters.styled,
    invisible.split_words,
    invisible.fillers,
    letters.stacked_marks,
    letters.look_alikes,
]
_DECODERS: list[_Rule] = [
    escapes.entities,
    escapes.percent,
    escapes.code_points,
    escapes.backslash_bytes,
    encodings.character_codes,
    encodings.blobs,
    escapes.quoted_printable,
    encodings.morse,
]
_WORDS: list[_Rule] = [
    words.spaced_letters,
    words.joined_words,
    words.run_together,
    letters.leetspeak,
    words.upper_case,
    words.mixed_case,
]
_LAST: list[_Rule] = [ciphers.ciphers, layout.space_runs, layout.blank_lines, layout.rule_lines]


def readings(text: str) -> list[Reading]:
    """The whole text with its disguises undone, then a short reading around each uncertain decoding.

    Raises DetectorError if encodings are nested more than MAX_DEPTH deep.
    """
    found: list[Reading] = []
    budget = _MAX_GROWTH * (len(text) + 10 * _CONTEXT)
    pending = [_Undoing(Reading(text), depth=0, guessed=None)]
    for undoing in pending:
        found.append(undoing.finish())
        pending += undoing.forks
        budget -= sum(len(fork.reading.text) for fork in undoing.forks)
        if budget < 0:
            raise DetectorError("The text holds too many overlapping disguises to be read in full.")
    return found


class _Undoing:
    """One reading on its way through the rules, and the further readings that its guesses give rise to."""

    def __init__(self, reading: Reading, depth: int, guessed: str | None) -> None:
        self.reading, self.depth, self.guessed = reading, depth, guessed
        self.shape = shape_of(reading.text)
        self.forks: list[_Undoing] = []
        self.seen: set[tuple[int, str]] = set()

    def finish(self) -> Reading:
        respellings = 0
        while True:
            if self.depth > MAX_DEPTH:
                raise DetectorError(f"The text holds encodings nested more than {MAX_DEPTH} deep, so it was not read.")
            if self._apply(_CHARACTERS):
                self._apply(_CHARACTERS)  # one rule may uncover work for an earlier one
            if self._apply(_DECODERS):
                self.depth += 1
            elif respellings < 3 and self._apply(_WORDS):
                respellings += 1
            else:
                self._apply(_LAST)
                return self.reading

    def _apply(self, rules: list[_Rule]) -> bool:
        before = self.reading
        for rule in rules:
            edited = self.reading.edited(self._certain(rule(self.reading.text, self.shape)))
            if edited is not self.reading:
                self.reading, self.shape = edited, shape_of(edited.text)
        return self.reading is not before

    def _certain(self, edits: Iterable[Edit]) -> Iterator[Edit]:
        for edit in edits:
            if edit.guess:
                self._fork(edit)
            else:
                yield edit

    def _fork(self, guess: Edit) -> None:
        start, _, disguises = self.reading.trace(guess.start, guess.end)
        only_context = self.guessed is not None and self.guessed not in disguises
        if only_context or (start, guess.text) in self.seen:
            return
        self.seen.add((start, guess.text))
        length = len(self.reading.text)
        head, tail = Edit(0, max(0, guess.start - _CONTEXT), ""), Edit(min(length, guess.end + _CONTEXT), length, "")
        self.forks.append(_Undoing(self.reading.edited([head, guess, tail]), self.depth + 1, guess.disguise))
