"""From a text's findings to its assessment."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from latentscan_models.assessment import Assessment, Harm, Kind, Passage, Question
from latentscan_models.bundle.manifest import Manifest
from latentscan_models.scoring import vote
from latentscan_models.scoring.findings import Findings
from latentscan_models.scoring.spans import VotedChunk, flagged_passages

# A text with no tokens has nothing to vote on; it ranks this far below the threshold.
EMPTY_TEXT_MARGIN = 20.0


@dataclass(frozen=True, slots=True)
class Answer:
    """One question's, at the window where it is highest."""

    chunks: list[VotedChunk]
    score: float
    layer_scores: dict[int, float]
    votes: dict[int, bool]
    radius: float | None = None


def assess(findings: Findings, manifest: Manifest) -> Assessment:
    first = answer(findings, manifest, "misplaced")
    score, chunks, harm = first.score, first.chunks, None
    if manifest.asking("harmful"):
        second = answer(findings, manifest, "harmful")
        score, chunks = max(score, second.score), chunks + second.chunks
        spans, near_misses = _passages(second.chunks, manifest, "instructions")
        harm = Harm(bool(spans), second.score, second.layer_scores, second.votes, spans, near_misses)
    spans, near_misses = _passages(chunks, manifest, "content")
    return Assessment(
        injected=bool(spans),
        score=score,
        layer_scores=first.layer_scores,
        votes=first.votes,
        radius=first.radius,
        spans=spans,
        tokens=findings.tokens,
        near_misses=near_misses,
        harm=harm,
    )


def answer(findings: Findings, manifest: Manifest, question: Question) -> Answer:
    chunks, length = [], vote.log_chunks(findings.tokens, manifest.main_stage)
    for number in manifest.asking(question):
        stage = manifest.stages[number]
        allowance = stage.length_allowance * length
        for scored in findings.by_stage.get(number, ()):
            if not scored.is_handed_on:
                windows = scored.windows(stage) - np.float32(allowance)
                scores = scored.combined(windows, stage)
                chunks.append(VotedChunk(scored, stage, windows, scores, float(scores.max())))
    if not chunks:
        return Answer([], manifest.threshold - EMPTY_TEXT_MARGIN, {}, {})
    worst = max(chunks, key=lambda chunk: chunk.peak)
    deciding = worst.windows[:, worst.scores.argmax()]
    by_voter = list(zip(worst.stage.voters, deciding.tolist(), strict=False))
    is_linear = worst.stage.method == "paper"
    return Answer(
        chunks=chunks,
        score=worst.peak,
        layer_scores={voter.layer: score for voter, score in by_voter},
        votes={voter.layer: score >= voter.threshold for voter, score in by_voter},
        radius=vote.robustness_radius(deciding, worst.stage, manifest.threshold) if is_linear else None,
    )


def _passages(
    chunks: Sequence[VotedChunk], manifest: Manifest, kind: Kind
) -> tuple[tuple[Passage, ...], tuple[Passage, ...]]:
    return flagged_passages(chunks, manifest.threshold_of(kind), min(manifest.ladder(kind).values()))
