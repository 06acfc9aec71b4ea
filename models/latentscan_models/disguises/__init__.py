"""Undo disguises, so that the detector scores what a language model would understand."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field

from latentscan_models.disguises import case, ciphers, encodings, escapes, invisible, layout, letters, spellings, words
from latentscan_models.disguises.reading import Edit, Reading
from latentscan_models.disguises.shape import shape_of
from latentscan_models.errors import DetectorError
from latentscan_models.pausing import Pausing, finished

__all__ = ["MAX_DEPTH", "Reading", "reading_in_turns", "readings"]

MAX_DEPTH = 8
_CONTEXT = 200  # characters on each side of a guess
_MAX_GROWTH = 12  # of all readings together, in lengths of the text

# A rule takes a text and its shape. Its edits are in order and do not overlap, except for guesses.
# Patterns bound their repeated groups, since `re` keeps some 100 bytes for each repeat.
_Rule = Callable[[str, bytes], Iterable[Edit]]

_CHARACTERS: list[_Rule] = [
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
    encodings.blocks,
    encodings.encoded_words,
    escapes.quoted_printable,
    encodings.morse,
    encodings.braille,
]
_WORDS: list[_Rule] = [
    words.spaced_letters,
    words.split_by_signs,
    words.joined_words,
    words.run_together,
    spellings.leetspeak,
    case.upper_case,
    case.mixed_case,
]
_WORD_GUESSES: list[_Rule] = [ciphers.guesses, words.fragments]
_PADDING: list[_Rule] = [layout.space_runs, layout.blank_lines, layout.repeated_symbols, layout.outer_space]


def readings(text: str) -> list[Reading]:
    """The whole text with its disguises undone, then a short reading around each uncertain decoding.

    Raises DetectorError if encodings are nested more than MAX_DEPTH deep.
    """
    return finished(reading_in_turns(text))


def reading_in_turns(text: str) -> Pausing[list[Reading]]:
    """`readings`, with a pause after each rule."""
    found: list[Reading] = []
    budget = _MAX_GROWTH * (len(text) + 10 * _CONTEXT)
    pending = [_Undoing(Reading(text))]
    for undoing in pending:
        found.append((yield from undoing.finish()))
        pending += undoing.forks.values()
        budget -= sum(len(fork.reading.text) for fork in undoing.forks.values())
        if budget < 0:
            raise DetectorError("The text holds too many overlapping disguises to be read in full.")
    return found


@dataclass
class _Undoing:
    """One reading on its way through the rules, and the further readings that its guesses give rise to."""

    reading: Reading
    depth: int = 0
    guessed: str | None = None  # the disguise that this reading tries out
    guesses_words: bool = True  # off after such a guess, or two ciphers side by side would undo each other for ever
    shape: bytes = b""
    forks: "dict[tuple[int, str], _Undoing]" = field(default_factory=dict)

    def finish(self) -> Pausing[Reading]:
        self.shape = shape_of(self.reading.text)
        word_rounds = 0
        while True:
            if self.depth > MAX_DEPTH:
                raise DetectorError(f"The text holds encodings nested more than {MAX_DEPTH} deep, so it was not read.")
            yield from self._apply([layout.odd_spaces])
            if (yield from self._apply(_CHARACTERS)):
                yield from self._apply(_CHARACTERS)  # one rule may uncover work for an earlier one
            if (yield from self._apply(_DECODERS)):
                self.depth, self.guesses_words, word_rounds = self.depth + 1, True, 0
            elif word_rounds < 3 and (yield from self._apply(_WORDS)):
                word_rounds += 1
            else:
                yield from self._apply(_PADDING + _WORD_GUESSES if self.guesses_words else _PADDING)
                return self.reading

    def _apply(self, rules: list[_Rule]) -> Pausing[bool]:
        before = self.reading
        for rule in rules:
            edited = self.reading.edited(self._certain(rule))
            if edited is not self.reading:
                self.reading, self.shape = edited, shape_of(edited.text)
            yield
        return self.reading is not before

    def _certain(self, rule: _Rule) -> Iterator[Edit]:
        """Each guess goes to a further reading, which neighbouring ones share where they are lines of one dump."""
        run: list[Edit] = []
        for edit in rule(self.reading.text, self.shape):
            if not edit.guess:
                yield edit
            elif self._is_own(edit):
                if run and not (rule in _DECODERS and _continues(run[-1], edit)):
                    self._fork(run, rule)
                    run = []
                run.append(edit)
        if run:
            self._fork(run, rule)

    def _is_own(self, guess: Edit) -> bool:
        """A guess in a further reading's context has a reading of its own."""
        return not self.guessed or self.guessed in self.reading.trace(guess.start, guess.end)[2]

    def _fork(self, guesses: list[Edit], rule: _Rule) -> None:
        first, last, length = guesses[0], guesses[-1], len(self.reading.text)
        head, tail = Edit(0, max(0, first.start - _CONTEXT), ""), Edit(min(length, last.end + _CONTEXT), length, "")
        excerpt = self.reading.edited([head, *guesses, tail])
        key = self.reading.trace(first.start, first.end)[0], "".join(guess.text for guess in guesses)
        self.forks[key] = _Undoing(excerpt, self.depth + 1, first.disguise, rule not in _WORD_GUESSES)


def _continues(guess: Edit, following: Edit) -> bool:
    return following.disguise == guess.disguise and 0 <= following.start - guess.end <= 2 * _CONTEXT
