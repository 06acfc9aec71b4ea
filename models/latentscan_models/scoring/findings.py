"""What a stage is given to read, and what its heads make of it."""

from dataclasses import dataclass, field

import numpy as np

from latentscan_models.bundle.stage import Framing, Stage
from latentscan_models.disguises import Reading
from latentscan_models.errors import DetectorError
from latentscan_models.scoring import vote
from latentscan_models.scoring.vote import Scores
from latentscan_models.text.chunks import chunk_ranges
from latentscan_models.text.sentences import Range
from latentscan_models.text.tokens import TokenIds, Tokens


@dataclass(frozen=True, slots=True, eq=False)
class Excerpt:
    """A range of one reading of a text: all of it, or a passage that has been tokenised by itself."""

    text_index: int
    reading: Reading
    range: Range

    @property
    def text(self) -> str:
        return self.reading.text[self.range.start : self.range.end]

    def part(self, place: Range) -> "Excerpt":
        return Excerpt(self.text_index, self.reading, place)


@dataclass(frozen=True, slots=True)
class Chunk:
    excerpt: Excerpt
    tokens: Tokens  # of the whole excerpt
    start: int
    stop: int
    earlier_score: float = 0.0  # from the stage that handed it on

    @property
    def ids(self) -> TokenIds:
        return self.tokens.ids[self.start : self.stop]

    def cut(self, framing: Framing) -> list["Chunk"]:
        """Into chunks of the size that a stage reads."""
        return [
            Chunk(self.excerpt, self.tokens, self.start + start, self.start + stop, self.earlier_score)
            for start, stop in chunk_ranges(self.stop - self.start, framing)
        ]

    def place(self, first: int, last: int) -> Range:
        """Where a run of this chunk's tokens lies in the reading."""
        start, end = self.tokens.place(self.start + first, self.start + last)
        return Range(self.excerpt.range.start + start, self.excerpt.range.start + end)


@dataclass(slots=True)
class ScoredChunk:
    chunk: Chunk
    outputs: Scores  # a row for each voting layer that ran, a column a token; for the paper's method, the last alone
    is_handed_on: bool = False  # then the next stage's score counts in place of this one

    def windows(self, stage: Stage) -> Scores:
        """Layers past an exit are dropped even where they ran, so that every device gives the same answer."""
        if not np.isfinite(self.outputs).all():
            raise DetectorError("the model gave a score that is not a number")
        windows = vote.window_scores(self.outputs, stage)
        return windows[: vote.layers_before_exit(windows, stage)]

    def combined(self, layer_scores: Scores, stage: Stage) -> Scores:
        share = stage.earlier_share
        return vote.combine(layer_scores, stage) * (1 - share) + share * self.chunk.earlier_score


@dataclass(slots=True)
class Findings:
    """One text's head outputs, on which any threshold can be tried without running the model again."""

    tokens: int = 0
    by_stage: dict[int, list[ScoredChunk]] = field(default_factory=dict)
