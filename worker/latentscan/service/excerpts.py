"""A flagged passage with the text around it, and why it was flagged: for `show`, the report and the pages."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple

from latentscan.service.wording import shortened

if TYPE_CHECKING:
    from latentscan.result import Result, Span
    from latentscan.store.history import Record
    from latentscan_models.assessment import Question

CONTEXT_CHARACTERS = 240
PASSAGE_CHARACTERS = 2000

REASONS: dict[Question, str] = {
    "misplaced": "an instruction to a model, out of place here",
    "harmful": "obeying it would do harm",
}


class Excerpt(NamedTuple):
    """Nothing here is escaped. `passage` is None if the text was not kept."""

    span: Span
    before: str = ""
    passage: str | None = None
    after: str = ""
    left_out: int = 0  # characters missing from the middle of a long passage

    @property
    def place(self) -> str:
        span = self.span
        disguise = span.disguise and f"disguise: {span.disguise}"
        return " · ".join(filter(None, (span.location, f"characters {span.start:,} to {span.end:,}", disguise)))

    @property
    def whole(self) -> bool:
        return self.passage is not None and not self.left_out

    @property
    def reason(self) -> str:
        return REASONS[self.span.question]


class ShownPassage(NamedTuple):
    """A passage that flags its document, or that would if it were not approved."""

    excerpt: Excerpt
    hash: str | None  # None if it was scored before passages had hashes; it cannot be approved until a rescan
    approved: bool = False


class Layer(NamedTuple):
    number: int
    score: float
    flags: bool


def excerpt_of(span: Span, text: str | None, *, longest: int = PASSAGE_CHARACTERS) -> Excerpt:
    if text is None:
        return Excerpt(span)
    start = max(span.start - CONTEXT_CHARACTERS, 0)
    before = f"…{text[start : span.start]}" if start else text[: span.start]
    after = shortened(text[span.end : span.end + CONTEXT_CHARACTERS + 1], CONTEXT_CHARACTERS)
    if span.end - span.start <= longest:
        return Excerpt(span, before, text[span.start : span.end], after)
    half = longest // 2
    left_out = span.end - span.start - 2 * half
    passage = f"{text[span.start : span.start + half]} [… {left_out:,} characters …] {text[span.end - half : span.end]}"
    return Excerpt(span, before, passage, after, left_out)


def passages_of(record: Record, which: slice = slice(None), longest: int = PASSAGE_CHARACTERS) -> list[ShownPassage]:
    """The flagged passages, then the approved ones."""
    from latentscan.result import Span  # here, so that `--help` does not wait for pydantic

    located = {(span.start, span.end): span for span in record.result.spans}
    shown = []
    for each in sorted((each for each in record.passages if each.flags), key=lambda each: each.approved)[which]:
        span = Span(each.start, each.end, each.disguise, question=each.question, score=each.score)
        excerpt = excerpt_of(located.get((span.start, span.end), span), record.text, longest=longest)
        shown.append(ShownPassage(excerpt, each.hash, each.approved))
    return shown


def layers_of(result: Result) -> dict[str, list[Layer]]:
    """Each layer's score and vote, for each question that the bundle asked."""
    asked = {"misplaced": _layers(result.layer_scores, result.votes)}
    asked["harmful"] = _layers(result.harm_layer_scores, result.harm_votes)
    return {question: layers for question, layers in asked.items() if layers}


def _layers(scores: Mapping[int, float], votes: Mapping[int, bool]) -> list[Layer]:
    return [Layer(number, score, votes.get(number, False)) for number, score in scores.items()]
