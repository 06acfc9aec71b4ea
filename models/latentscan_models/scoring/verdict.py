"""From the head outputs of a text's chunks to its assessment."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from latentscan_models.assessment import Assessment, Passage
from latentscan_models.bundle.manifest import Manifest
from latentscan_models.disguises import Reading
from latentscan_models.errors import DetectorError
from latentscan_models.scoring import vote
from latentscan_models.scoring.vote import Scores
from latentscan_models.text.chunks import TextTokenizer

# A text with no tokens has nothing to vote on; it ranks this far below the threshold.
EMPTY_TEXT_MARGIN = 20.0
BRIDGED_CHARACTERS = 8  # one unflagged word does not split a passage


@dataclass(frozen=True, slots=True)
class ScoredChunk:
    reading: Reading
    start: int
    tokens: int
    outputs: Scores  # a column a token; for the paper's method, the last token's alone


def assess(chunks: Sequence[ScoredChunk], manifest: Manifest, tokenizer: TextTokenizer | None = None) -> Assessment:
    """With no tokenizer, spans are left out."""
    if not chunks:
        return Assessment(False, manifest.threshold - EMPTY_TEXT_MARGIN, {}, {}, None, (), 0)
    tokens = sum({id(chunk.reading): chunk.start + chunk.tokens for chunk in chunks}.values())
    allowance = np.float32(vote.length_allowance(tokens, manifest))
    windows = [_windows(chunk, manifest) - allowance for chunk in chunks]
    combined = [vote.combine(each, manifest) for each in windows]
    peaks = [float(each.max()) for each in combined]
    worst = int(np.argmax(peaks))
    deciding = windows[worst][:, combined[worst].argmax()]
    by_voter = list(zip(manifest.voters, deciding.tolist(), strict=False))
    flagged = [(chunks[index], combined[index]) for index, peak in enumerate(peaks) if peak >= manifest.threshold]
    return Assessment(
        injected=bool(flagged),
        score=peaks[worst],
        layer_scores={voter.layer: score for voter, score in by_voter},
        votes={voter.layer: score >= voter.threshold for voter, score in by_voter},
        radius=vote.robustness_radius(deciding, manifest) if manifest.method == "paper" else None,
        spans=_passages(flagged, manifest, tokenizer) if tokenizer else (),
        tokens=tokens,
    )


def _windows(chunk: ScoredChunk, manifest: Manifest) -> Scores:
    """Layers past an exit are dropped even where they ran, so that every device gives the same answer."""
    if not np.isfinite(chunk.outputs).all():
        raise DetectorError("the model gave a score that is not a number")
    windows = vote.window_scores(chunk.outputs, manifest)
    return windows[: vote.layers_before_exit(windows, manifest)]


def _passages(
    flagged: Sequence[tuple[ScoredChunk, Scores]], manifest: Manifest, tokenizer: TextTokenizer
) -> tuple[Passage, ...]:
    views = {id(chunk.reading): chunk.reading for chunk, _ in flagged}
    offsets = {key: tokenizer.offsets(reading.text) for key, reading in views.items()}
    found = []
    for chunk, combined in flagged:
        for first, last in _flagged_tokens(chunk, combined, manifest):
            ranges = offsets[id(chunk.reading)][chunk.start :]
            start, end = int(ranges[first, 0]), int(ranges[last, 1])
            text = chunk.reading.text[start:end]
            if text.strip():
                start, end = end - len(text.lstrip()), start + len(text.rstrip())
            found.append(chunk.reading.passage(start, end))
    merged: list[Passage] = []
    for passage in sorted(found, key=lambda each: each.start):
        if merged and passage.start <= merged[-1].end + BRIDGED_CHARACTERS:
            before = merged.pop()
            passage = Passage(before.start, max(before.end, passage.end), before.disguise or passage.disguise)
        merged.append(passage)
    return tuple(merged)


def _flagged_tokens(chunk: ScoredChunk, combined: Scores, manifest: Manifest) -> Iterator[tuple[int, int]]:
    """The first and last token of each run that is more likely injected than not and meets a flagged window."""
    if manifest.method == "paper":
        yield 0, chunk.tokens - 1
        return
    window = np.ones(chunk.tokens - len(combined) + 1)
    in_flagged_window = np.convolve(combined.astype(float) >= manifest.threshold, window) > 0
    by_token = vote.combine(vote.layer_scores(chunk.outputs, manifest), manifest)
    likely = by_token >= min(0.0, manifest.threshold, by_token[in_flagged_window].max())
    edges = np.flatnonzero(np.diff(likely, prepend=False, append=False))
    for start, end in zip(edges[::2], edges[1::2], strict=True):
        if in_flagged_window[start:end].any():
            yield int(start), int(end) - 1
