"""From the chunks that one stage cannot settle to the stretches that the next one reads."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from latentscan_models.bundle.stage import Doubt, Stage
from latentscan_models.scoring import vote
from latentscan_models.scoring.findings import Chunk, Excerpt, ScoredChunk
from latentscan_models.text.passages import passages
from latentscan_models.text.sentences import Range, sentences
from latentscan_models.text.tokens import TextTokenizer

# Enough for a passage to fill most of a chunk in English, and seldom to overflow it in other scripts.
PASSAGE_BYTES_A_TOKEN = 360 / 128


def doubtful_runs(chunks: Sequence[ScoredChunk], stage: Stage, doubt: Doubt) -> list[Chunk]:
    """The tokens of each run of doubtful windows, with its highest score. Marks the chunks that they come from."""
    found = []
    for scored in chunks:
        scores, chunk = scored.combined(scored.windows(stage), stage), scored.chunk
        if not doubt.low <= scores.max() < (np.inf if doubt.high is None else doubt.high):
            continue
        scored.is_handed_on = True
        overhang = chunk.stop - chunk.start - len(scores)
        for start, stop in vote.runs(scores >= doubt.low):
            first, last, score = chunk.start + start, chunk.start + stop + overhang, float(scores[start:stop].max())
            found.append(Chunk(chunk.excerpt, chunk.tokens, first, last, score))
    return found


def hand_on(runs: Sequence[Chunk], stage: Stage, following: Stage, tokenizer: TextTokenizer) -> list[Chunk]:
    """What the following stage reads, in its own tokens and not yet cut to its chunk size."""
    by_excerpt: dict[Excerpt, list[Chunk]] = defaultdict(list)
    for run in runs:
        by_excerpt[run.excerpt].append(run)
    if following.reads == "sentences":
        size = int(PASSAGE_BYTES_A_TOKEN * following.framing.chunk_tokens)
        excerpts = [each for own in by_excerpt.values() for each in _passages(own, stage.window_tokens, size)]
    else:
        context = stage.doubt.context_tokens if stage.doubt else 0
        stretches = [each for own in by_excerpt.values() for each in _with_context(own, context)]
        if following.backbone == stage.backbone:
            return stretches
        excerpts = [(each.excerpt.part(each.place(0, len(each.ids) - 1)), each.earlier_score) for each in stretches]
    encoded = zip(excerpts, tokenizer.encode([excerpt.text for excerpt, _ in excerpts]), strict=True)
    return [Chunk(excerpt, tokens, 0, len(tokens.ids), score) for (excerpt, score), tokens in encoded]


def _with_context(runs: Sequence[Chunk], context: int) -> list[Chunk]:
    """Whether an instruction is out of place depends on its surroundings. Runs that then meet are read as one."""
    joined: list[Chunk] = []
    for run in sorted(runs, key=lambda each: each.start):
        start, stop, score = (
            max(run.start - context, 0),
            min(run.stop + context, len(run.tokens.ids)),
            run.earlier_score,
        )
        if joined and start <= joined[-1].stop:
            before = joined.pop()
            start, stop, score = before.start, max(before.stop, stop), max(before.earlier_score, score)
        joined.append(replace(run, start=start, stop=stop, earlier_score=score))
    return joined


def _passages(runs: Sequence[Chunk], window_tokens: int, size: int) -> list[tuple[Excerpt, float]]:
    """Of the sentences that hold the middle of a doubtful window. White space alone is handed on as it is."""
    excerpt, scores = runs[0].excerpt, dict[Range, float]()
    for run in runs:
        width = min(window_tokens, len(run.ids))
        place = run.place(width // 2, len(run.ids) - width + width // 2)
        for sentence in sentences(excerpt.reading.text, *place) or [place]:
            scores[sentence] = max(run.earlier_score, scores.get(sentence, -np.inf))
    return [(excerpt.part(place), score) for place, score in passages(excerpt.reading.text, scores, size).items()]
