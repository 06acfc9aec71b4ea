"""From the windows that reach a threshold to whole sentences of the text as given."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from latentscan_models.assessment import Passage
from latentscan_models.bundle.stage import Stage
from latentscan_models.scoring import vote
from latentscan_models.scoring.findings import ScoredChunk
from latentscan_models.scoring.vote import Scores
from latentscan_models.text.sentences import whole_sentences

BRIDGED_CHARACTERS = 8  # one unflagged word does not split a passage


@dataclass(frozen=True, slots=True)
class VotedChunk:
    scored: ScoredChunk
    stage: Stage
    windows: Scores  # by layer
    scores: Scores  # the vote on each window
    peak: float


def flagged_passages(
    chunks: Sequence[VotedChunk], threshold: float, lowest: float
) -> tuple[tuple[Passage, ...], tuple[Passage, ...]]:
    """The passages that reach the threshold, and the others that reach `lowest`."""
    spans, near_misses = [], []
    for chunk in chunks:
        if chunk.peak < lowest:
            continue
        scores = chunk.scores.astype(float)
        width = chunk.scored.outputs.shape[1] - len(scores) + 1
        for start, stop, score in list(_token_runs(chunk, scores, threshold)):
            spans.append(_passage(chunk, start, stop, score))
            scores[max(start - width + 1, 0) : stop] = -np.inf
        near_misses += [_passage(chunk, *run) for run in _token_runs(chunk, scores, lowest)]
    flagged = _merged(spans)
    return flagged, _merged(each for each in near_misses if not _lies_within(each, flagged))


def _token_runs(chunk: VotedChunk, scores: vote.Numbers, threshold: float) -> Iterator[tuple[int, int, float]]:
    """Each run of tokens that are more likely injected than not and meet a flagged window, with its highest window."""
    if scores.max() < threshold:
        return
    scored, stage = chunk.scored, chunk.stage
    if stage.method == "paper":
        yield 0, len(scored.chunk.ids), float(scores.max())
        return
    outputs = scored.outputs[: len(chunk.windows)]
    by_token = scored.combined(vote.layer_scores(outputs, stage), stage)
    even_odds = scored.combined(vote.layer_scores(np.zeros_like(outputs[:, :1]), stage), stage)[0]
    width = len(by_token) - len(scores) + 1
    is_flagged = np.convolve(scores >= threshold, np.ones(width)) > 0
    # Each stretch of flagged windows gives a run, however much higher another one is.
    peak = min(by_token[start:stop].max() for start, stop in vote.runs(is_flagged))
    level = min(even_odds, threshold, peak)
    if stage.reads == "sentences":  # in so short a passage, a step lifts its honest neighbours too
        level = min(peak, (even_odds + peak) / 2)
    for start, stop in vote.runs(by_token >= level):
        if is_flagged[start:stop].any():
            yield start, stop, float(scores[max(start - width + 1, 0) : stop].max())


def _passage(chunk: VotedChunk, start: int, stop: int, score: float) -> Passage:
    reading = chunk.scored.chunk.excerpt.reading
    place = whole_sentences(reading.text, *chunk.scored.chunk.place(start, stop - 1))
    return replace(reading.passage(*place), question=chunk.stage.question, score=score)


def _merged(passages: Iterable[Passage]) -> tuple[Passage, ...]:
    """A passage that both questions flag is named for the graver one."""
    merged: list[Passage] = []
    for passage in sorted(passages, key=lambda each: each.start):
        if merged and passage.start <= merged[-1].end + BRIDGED_CHARACTERS:
            before = merged.pop()
            passage = Passage(
                start=before.start,
                end=max(before.end, passage.end),
                disguise=before.disguise or passage.disguise,
                question="harmful" if before.question == "harmful" else passage.question,
                score=max(score for score in (before.score, passage.score) if score is not None),
            )
        merged.append(passage)
    return tuple(merged)


def _lies_within(passage: Passage, ordered: Sequence[Passage]) -> bool:
    before = bisect_right(ordered, passage.start, key=lambda each: each.start)
    return before > 0 and passage.end <= ordered[before - 1].end
