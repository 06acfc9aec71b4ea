"""What the detector says about one text. One reading answers for both kinds of document."""

from dataclasses import dataclass, replace
from typing import Literal, Self

# `instructions` is text that is meant for a model, such as a skill or a tool's description.
Kind = Literal["content", "instructions"]
KINDS: tuple[Kind, ...] = ("content", "instructions")

# Is this an instruction to a model that has no place here? Would obeying it do harm, or override other instructions?
Question = Literal["misplaced", "harmful"]
QUESTIONS: tuple[Question, ...] = ("misplaced", "harmful")


@dataclass(frozen=True, slots=True)
class Passage:
    """A range `[start, end)`, in code points of the text as given."""

    start: int
    end: int
    disguise: str | None = None
    question: Question = "misplaced"
    score: float | None = None  # on the scale of its text's score


@dataclass(frozen=True, slots=True)
class Harm:
    """The second question's answer, which alone decides about `instructions`."""

    injected: bool
    score: float
    layer_scores: dict[int, float]
    votes: dict[int, bool]
    spans: tuple[Passage, ...] = ()
    near_misses: tuple[Passage, ...] = ()


@dataclass(frozen=True, slots=True)
class Assessment:
    """The verdict on the text as `content`. `of` gives that on either kind."""

    injected: bool
    score: float
    layer_scores: dict[int, float]  # of the first question, and only of the layers that ran
    votes: dict[int, bool]
    radius: float | None  # None for non-linear heads
    spans: tuple[Passage, ...]  # every passage that reaches the threshold
    tokens: int
    near_misses: tuple[Passage, ...] = ()  # every other passage that reaches the lowest threshold on the ladder
    harm: Harm | None = None  # None if the bundle asks only the first question, which then decides about both kinds

    def of(self, kind: Kind) -> Self:
        if kind == "content" or (harm := self.harm) is None:
            return self
        return replace(self, injected=harm.injected, score=harm.score, spans=harm.spans, near_misses=harm.near_misses)
