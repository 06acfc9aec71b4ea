"""Assessments as rows of `verdicts`, and the hashes by which passages are grouped and approved."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from latentscan.document import content_hash
from latentscan_models.assessment import Assessment, Passage, Question


@dataclass(frozen=True, slots=True, kw_only=True)
class StoredPassage:
    """A passage that reaches the lowest threshold of its bundle."""

    start: int
    end: int
    disguise: str | None = None
    question: Question = "misplaced"
    score: float | None = None
    hash: str | None = None  # None if its text was not at hand, or 0.3.0 scored it. It then cannot be approved
    flags: bool  # it reaches the threshold of the namespace's policy
    approved: bool


def passage_hash(words: str, disguise: str | None = None) -> str:
    """Names these exact words, white space aside. A disguise may lie in the white space, so there it counts."""
    return content_hash(f"\0{words}" if disguise else " " + " ".join(words.split()))


def all_passages(assessment: Assessment) -> Sequence[Passage]:
    harm = assessment.harm
    return assessment.spans + assessment.near_misses + (harm.spans + harm.near_misses if harm else ())


def verdict_rows(assessments: Mapping[str, Assessment], texts: Mapping[str, str]) -> list[dict[str, Any]]:
    return [_verdict_row(key, assessment, texts.get(key)) for key, assessment in assessments.items()]


def _verdict_row(text_hash: str, assessment: Assessment, text: str | None) -> dict[str, Any]:
    hashes = {
        passage: passage_hash(text[passage.start : passage.end], passage.disguise)
        for passage in all_passages(assessment)
        if text is not None
    }

    def listed(passages: Iterable[Passage]) -> list[dict[str, Any]]:
        return [
            {
                "start": passage.start,
                "end": passage.end,
                "disguise": passage.disguise,
                "question": passage.question,
                "score": passage.score,
                "hash": hashes.get(passage),
            }
            for passage in passages
        ]

    row = {
        "content_hash": text_hash,
        "injected": assessment.injected,
        "score": assessment.score,
        "layer_scores": assessment.layer_scores,
        "votes": assessment.votes,
        "radius": assessment.radius,
        "tokens": assessment.tokens,
        "spans": listed(assessment.spans),
        "near_misses": listed(assessment.near_misses),
    }
    if all_passages(assessment):
        row["passage_hashes"] = sorted(set(hashes.values()))
    if harm := assessment.harm:
        row |= {
            "harm_injected": harm.injected,
            "harm_score": harm.score,
            "harm_layer_scores": harm.layer_scores,
            "harm_votes": harm.votes,
            "harm_spans": listed(harm.spans),
            "harm_near_misses": listed(harm.near_misses),
        }
    return row
