"""What the detector says about one text."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Passage:
    """A flagged range `[start, end)`, in characters of the text as given."""

    start: int
    end: int
    disguise: str | None = None


@dataclass(frozen=True, slots=True)
class Assessment:
    injected: bool
    score: float
    layer_scores: dict[int, float]  # only the layers that ran
    votes: dict[int, bool]
    radius: float | None  # None for non-linear heads
    spans: tuple[Passage, ...]
    tokens: int
