"""From per-layer scores to one score. Arrays have a row for each layer that ran and a column for each position."""

import math

import numpy as np
from numpy.typing import NDArray

from latentscan_models.bundle.stage import Stage

Scores = NDArray[np.float32]
Numbers = NDArray[np.float64]

# The allowance stops growing here, or enough padding would hide any injection.
MOST_CHUNKS_ALLOWED_FOR = 16


def layer_scores(head_outputs: Scores, stage: Stage) -> Scores:
    voters = stage.voters[: len(head_outputs)]
    means, scales = np.array([[voter.mean for voter in voters], [voter.scale for voter in voters]], np.float32)
    scores: Scores = (head_outputs - means[:, None]) / scales[:, None]
    return scores


def window_means(scores: Scores, window_tokens: int) -> Scores:
    """The mean of each run of tokens; a text shorter than the window is one run."""
    width = min(window_tokens, scores.shape[1])
    totals = np.zeros((len(scores), scores.shape[1] + 1))
    np.cumsum(scores, 1, out=totals[:, 1:])
    return np.asarray((totals[:, width:] - totals[:, :-width]) / width, np.float32)


def window_scores(head_outputs: Scores, stage: Stage) -> Scores:
    return window_means(layer_scores(head_outputs, stage), stage.window_tokens)


def combine(scores: Scores, stage: Stage) -> Scores:
    """Soft: the weighted mean. Hard: the margin of the layer that completes the quorum, so 0 is the boundary."""
    voters = stage.voters[: len(scores)]
    if stage.vote == "hard":
        margins = scores - np.array([[voter.threshold] for voter in voters], np.float32)
        deciding: Scores = np.sort(margins, 0)[-stage.quorum]
        return deciding
    weights = np.array([voter.weight for voter in voters], np.float32)
    mean: Scores = weights @ scores / weights.sum()
    return mean


def layers_before_exit(windows: Scores, stage: Stage) -> int | None:
    """After how many voting layers a chunk is clearly clean, if it is."""
    for count, voter in enumerate(stage.voters[: len(windows)], 1):
        if voter.exit_below is not None and combine(windows[:count], stage).max() < voter.exit_below:
            return count
    return None


def log_chunks(tokens: int, stage: Stage) -> float:
    """A clean text's highest window rises by chance in step with this, so each stage takes off an allowance for it."""
    return math.log(min(max(tokens / stage.framing.chunk_tokens, 1), MOST_CHUNKS_ALLOWED_FOR))


def runs(marked: NDArray[np.bool_]) -> list[tuple[int, int]]:
    """The start and stop of each run of true values."""
    edges = np.flatnonzero(np.diff(marked, prepend=False, append=False)).tolist()
    return list(zip(edges[::2], edges[1::2], strict=True))


def robustness_radius(scores: Scores, stage: Stage, threshold: float) -> float:
    """The length of the smallest change to the voting layers' states, taken together, that flips this vote."""
    scales = np.array([voter.scale for voter in stage.voters])
    if stage.vote == "soft":
        weights = np.array([voter.weight for voter in stage.voters])
        distance = abs(combine(scores[:, None], stage)[0] - threshold)
        return float(distance / np.linalg.norm(weights / weights.sum() / scales))
    margins = scores - np.array([voter.threshold for voter in stage.voters]) - threshold
    radii, ayes = abs(margins) * scales, margins >= 0
    if ayes.sum() >= stage.quorum:
        return float(np.linalg.norm(np.sort(radii[ayes])[: ayes.sum() - stage.quorum + 1]))
    return float(np.linalg.norm(np.sort(radii[~ayes])[: stage.quorum - ayes.sum()]))


def false_alarm_bound(stage: Stage, layer_false_alarm_rate: float) -> float:
    """Hoeffding's bound on the hard vote. It assumes that layers err independently, which they do not."""
    layers = len(stage.voters)
    gap = max(stage.quorum / layers - layer_false_alarm_rate, 0)
    return math.exp(-2 * layers * gap**2)
