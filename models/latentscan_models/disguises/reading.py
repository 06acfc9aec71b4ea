"""A rewritten text that remembers where each of its characters came from."""

from array import array
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from latentscan_models.assessment import Passage


class Edit(NamedTuple):
    """Replace `[start, end)` with `text`. Tidying that undoes no disguise has no name."""

    start: int
    end: int
    text: str
    disguise: str | None = None
    guess: bool = False  # the original must be read too, so this goes in a further reading


def _offsets() -> "array[int]":
    return array("q")


@dataclass(slots=True)
class _Rewrite:
    """Where the edits of one pass lay in the old text and lie in the new."""

    old_starts: "array[int]" = field(default_factory=_offsets)
    old_ends: "array[int]" = field(default_factory=_offsets)
    starts: "array[int]" = field(default_factory=_offsets)
    ends: "array[int]" = field(default_factory=_offsets)
    disguises: list[str | None] = field(default_factory=list)

    def source(self, index: int) -> tuple[int, int]:
        """The old range behind one new character: all of its edit, unless that kept the length."""
        edit = bisect_right(self.starts, index) - 1
        if edit < 0:
            return index, index + 1
        old_start, old_end = self.old_starts[edit], self.old_ends[edit]
        if index < self.ends[edit] and old_end - old_start != self.ends[edit] - self.starts[edit]:
            return old_start, old_end
        index += old_end - self.ends[edit]
        return index, index + 1

    def undone(self, start: int, end: int) -> Iterable[tuple[str, int]]:
        """Each disguise inside a new range, with the number of old characters it took up."""
        for edit in range(bisect_right(self.ends, start), bisect_left(self.starts, end)):
            if disguise := self.disguises[edit]:
                yield disguise, self.old_ends[edit] - self.old_starts[edit]


@dataclass(frozen=True, slots=True)
class Reading:
    """One way to read a text, or a part of it."""

    text: str
    _rewrites: tuple[_Rewrite, ...] = field(default=(), repr=False)

    def passage(self, start: int, end: int) -> Passage:
        """A range of this reading as a range of the original, named for its most extensive disguise."""
        start, end, disguises = self.trace(start, end)
        return Passage(start, end, max(reversed(disguises), key=disguises.__getitem__, default=None))

    def trace(self, start: int, end: int) -> tuple[int, int, Counter[str]]:
        """The original range, and the disguises undone in it from the innermost out."""
        disguises: Counter[str] = Counter()
        for rewrite in reversed(self._rewrites):
            for disguise, size in rewrite.undone(start, end):
                disguises[disguise] += size
            old_start = rewrite.source(start)[0]
            start, end = old_start, rewrite.source(end - 1)[1] if end > start else old_start
        return start, end, disguises

    def edited(self, edits: Iterable[Edit]) -> "Reading":
        """Apply edits that are in order and do not overlap. Returns `self` if they change nothing."""
        rewrite, parts, done, length = _Rewrite(), [], 0, 0
        for start, end, text, disguise, _ in edits:
            if end - start == len(text) and self.text.startswith(text, start):
                continue
            parts += [self.text[done:start], text]
            length += start - done
            rewrite.old_starts.append(start)
            rewrite.old_ends.append(end)
            rewrite.starts.append(length)
            length += len(text)
            rewrite.ends.append(length)
            rewrite.disguises.append(disguise)
            done = end
        return Reading("".join([*parts, self.text[done:]]), (*self._rewrites, rewrite)) if parts else self
