"""From the chunks that one stage cannot settle to the excerpts that the next one reads."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from latentscan_models.bundle.stage import Doubt, Stage
from latentscan_models.scoring import vote
from latentscan_models.scoring.findings import Excerpt, ScoredChunk
from latentscan_models.scoring.vote import Scores
from latentscan_models.text.passages import passages
from latentscan_models.text.sentences import Range, sentences

CONTEXT_TOKENS = 48  # on each side: whether an instruction is out of place depends on its surroundings


def hand_on(chunks: Sequence[ScoredChunk], stage: Stage, doubt: Doubt, following: Stage) -> list[Excerpt]:
    """Marks the chunks that it takes excerpts from."""
    doubtful: dict[Excerpt, dict[Range, float]] = defaultdict(dict)
    for scored in chunks:
        scores = scored.combined(scored.windows(stage), stage)
        if not doubt.low <= scores.max() < (np.inf if doubt.high is None else doubt.high):
            continue
        scored.is_handed_on = True
        ranges = doubtful[scored.chunk.excerpt]
        find = _doubtful_sentences if following.reads == "sentences" else _doubtful_stretch
        for each, score in find(scored, scores, doubt.low):
            ranges[each] = max(score, ranges.get(each, score))
    excerpts = []
    for whole, ranges in doubtful.items():
        chosen = passages(whole.reading.text, ranges) if following.reads == "sentences" else ranges
        excerpts += [Excerpt(whole.text_index, whole.reading, each, score) for each, score in chosen.items()]
    return excerpts


def _doubtful_sentences(scored: ScoredChunk, scores: Scores, low: float) -> list[tuple[Range, float]]:
    """Those that hold the middle of a doubtful window. White space alone is handed on as it is."""
    chunk, found = scored.chunk, []
    middle = (scored.outputs.shape[1] - len(scores) + 1) // 2
    for start, stop in vote.runs(scores >= low):
        place, score = chunk.place(start + middle, stop - 1 + middle), float(scores[start:stop].max())
        found += [(each, score) for each in sentences(chunk.excerpt.reading.text, *place) or [place]]
    return found


def _doubtful_stretch(scored: ScoredChunk, scores: Scores, low: float) -> list[tuple[Range, float]]:
    doubtful, last_token = np.flatnonzero(scores >= low), len(scored.chunk.ids) - 1
    first, last = doubtful[0] - CONTEXT_TOKENS, doubtful[-1] + last_token - (len(scores) - 1) + CONTEXT_TOKENS
    return [(scored.chunk.place(max(int(first), 0), min(int(last), last_token)), float(scores.max()))]
