"""The one answer that `Client`, `Scanner` and `--json` give about a document."""

from bisect import bisect_right
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal, Self

from latentscan.document import Receipt, content_hash
from latentscan.errors import LatentscanError
from latentscan_models.assessment import Assessment, Kind, Passage, Question

Verdict = Literal["clean", "injected", "error"]

# Where each part of a text begins, in order: [(0, "page 1"), (1840, "page 2")].
Locations = Sequence[tuple[int, str]]

_PARTS_NAMED = 5


class RedactionError(LatentscanError):
    """Removing the spans would not make the text safe."""


@dataclass(frozen=True, slots=True)
class Span:
    """A flagged range `[start, end)`, in code points of the text as given."""

    start: int
    end: int
    disguise: str | None = None
    location: str | None = None
    # The passage, where the text is at hand. It is hostile, so it stays out of repr() and JSON.
    text: str | None = field(default=None, repr=False, compare=False)
    question: Question = "misplaced"  # the one that flagged it
    score: float | None = None

    @classmethod
    def of(cls, passage: Passage, text: str | None, locations: Locations = ()) -> Self:
        location, words = _main_part(passage, locations), text and text[passage.start : passage.end]
        return cls(passage.start, passage.end, passage.disguise, location, words, passage.question, passage.score)

    def to_dict(self) -> dict[str, Any]:
        return {
            "start": self.start,
            "end": self.end,
            "disguise": self.disguise,
            "location": self.location,
            "question": self.question,
            "score": self.score,
        }


@dataclass(frozen=True, slots=True, kw_only=True)
class Result:
    """A document's verdict. If `reviewed`, a person gave it, and the scores and spans are still the model's."""

    id: str
    verdict: Verdict
    namespace: str = "default"
    content_hash: str | None = None  # None when there was no text, as for an unreadable file
    score: float | None = None
    layer_scores: Mapping[int, float] = field(default_factory=dict)
    votes: Mapping[int, bool] = field(default_factory=dict)
    radius: float | None = None
    spans: tuple[Span, ...] = ()
    bundle: str | None = None
    error: str | None = None
    reviewed: bool = False
    source: str | None = None
    metadata: Mapping[str, Any] = field(default_factory=dict)
    processed_at: datetime | None = None  # set on stored results
    kind: Kind = "content"
    harm_layer_scores: Mapping[int, float] = field(default_factory=dict)  # empty if the bundle asks one question
    harm_votes: Mapping[int, bool] = field(default_factory=dict)
    unread: tuple[str, ...] = ()  # the parts of the original that nobody read
    file: str | None = None
    file_hash: str | None = None
    # Only on the result of a whole file, whose `content_hash` is that of its bytes: the hash of the extracted text
    # that the spans fit, or "" where they lie in several documents.
    text_hash: str | None = None
    approved: bool = False  # clean because a person has approved its flagged passages

    @classmethod
    def of(
        cls,
        assessment: Assessment,
        text: str,
        *,
        locations: Locations = (),
        kind: Kind = "content",
        unread: Sequence[str] = (),
        allow_unread: bool = False,
        **fields: Any,
    ) -> Self:
        """The detector's assessment of `text`; `fields` are `id`, `bundle` and whatever else is known."""
        assessment = assessment.of(kind)
        error = unread_error(unread) if unread and not allow_unread and not assessment.injected else None
        return cls(
            verdict="injected" if assessment.injected else "error" if error else "clean",
            score=assessment.score,
            layer_scores=assessment.layer_scores,
            votes=assessment.votes,
            harm_layer_scores=assessment.harm.layer_scores if assessment.harm else {},
            harm_votes=assessment.harm.votes if assessment.harm else {},
            radius=assessment.radius,
            spans=tuple(Span.of(passage, text, locations) for passage in assessment.spans),
            kind=kind,
            unread=tuple(unread),
            error=error,
            **fields,
        )

    @property
    def clean(self) -> bool:
        """The test to gate on: false for injected documents and for errors."""
        return self.verdict == "clean"

    def redact(self, text: str, replacement: str = "[removed]") -> str:
        """`text`, which must be the very text that was scanned, with each flagged passage replaced."""
        if self.verdict == "error":
            raise RedactionError(f"Document {self.id!r} was not scanned, so it cannot be redacted: {self.error}")
        if content_hash(text) != (self.content_hash if self.text_hash is None else self.text_hash):
            raise RedactionError(f"This is not the text that was scanned as {self.id!r}, so the spans do not fit it.")
        if self.clean:
            return text
        # A reviewer can flag a text in which the model marked nothing; then none of it is known to be safe.
        ranges = sorted((span.start, span.end) for span in self.spans) or [(0, len(text))]
        pieces: list[str] = []
        position = 0
        for start, end in ranges:
            if start > position or not pieces:
                pieces += [text[position:start], replacement]
            position = max(position, end)
        return "".join(pieces) + text[position:]

    def to_dict(self) -> dict[str, Any]:
        """The object on a line of `--json`."""
        return {
            "id": self.id,
            "verdict": self.verdict,
            "score": self.score,
            "layer_scores": {str(layer): score for layer, score in self.layer_scores.items()},
            "votes": {str(layer): vote for layer, vote in self.votes.items()},
            "radius": self.radius,
            "spans": [span.to_dict() for span in self.spans],
            "bundle": self.bundle,
            "error": self.error,
            "reviewed": self.reviewed,
            "namespace": self.namespace,
            "content_hash": self.content_hash,
            "source": self.source,
            "metadata": dict(self.metadata),
            "processed_at": self.processed_at.isoformat() if self.processed_at else None,
            "kind": self.kind,
            "harm_layer_scores": {str(layer): score for layer, score in self.harm_layer_scores.items()},
            "harm_votes": {str(layer): vote for layer, vote in self.harm_votes.items()},
            "unread": list(self.unread),
            "file": self.file,
            "file_hash": self.file_hash,
            "text_hash": self.text_hash,
            "approved": self.approved,
        }

    @classmethod
    def from_dict(cls, fields: Mapping[str, Any]) -> Self:
        """The reverse of `to_dict`. Fields that this release does not know are left out."""
        known = _known(cls, fields)
        for name in ("layer_scores", "votes", "harm_layer_scores", "harm_votes"):
            known[name] = {int(layer): value for layer, value in fields.get(name, {}).items()}
        known["spans"] = tuple(Span(**_known(Span, span)) for span in fields.get("spans", ()))
        known["unread"] = tuple(fields.get("unread", ()))
        if processed_at := fields.get("processed_at"):
            known["processed_at"] = datetime.fromisoformat(processed_at)
        return cls(**known)


class WaitTimeout(LatentscanError, TimeoutError):
    """Some documents have no verdict yet. They stay queued, and must not be taken for clean."""

    pending: Sequence[Receipt] = ()
    results: Sequence[Result] = ()


def unread_error(unread: Sequence[str]) -> str:
    """Why a partly unread document in which nothing was flagged is an error."""
    more = f"; and {len(unread) - _PARTS_NAMED:,} more" if len(unread) > _PARTS_NAMED else ""
    return f"Nothing was flagged, but some parts were not read: {'; '.join(unread[:_PARTS_NAMED])}{more}"


def _known(kind: type[Span | Result], fields: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if name in kind.__dataclass_fields__}


def _main_part(passage: Passage, locations: Locations) -> str | None:
    """The part that holds most of the passage, which often begins a few words early, in the part before."""
    first, last = (bisect_right(locations, at, key=lambda part: part[0]) for at in (passage.start, passage.end))
    names = [locations[first - 1][1] if first else None, *(name for _, name in locations[first:last])]
    edges = [passage.start, *(start for start, _ in locations[first:last]), passage.end]
    return names[max(range(len(names)), key=lambda index: edges[index + 1] - edges[index])]
