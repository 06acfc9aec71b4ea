"""From per-layer scores to one score. Arrays have a row for each layer that ran and a column for each position."""

import math

import numpy as np
from numpy.typing import NDArray

from latentscan_models.bundle.manifest import Manifest

Scores = NDArray[np.float32]

# The allowance stops growing here, or enough padding would hide any injection.
MOST_CHUNKS_ALLOWED_FOR = 16


def layer_scores(head_outputs: Scores, manifest: Manifest) -> Scores:
    voters = manifest.voters[: len(head_outputs)]
    means, scales = np.array([[voter.mean for voter in voters], [voter.scale for voter in voters]], np.float32)
    scores: Scores = (head_outputs - means[:, None]) / scales[:, None]
    return scores


def window_means(scores: Scores, window_tokens: int) -> Scores:
    """The mean of each run of tokens; a text shorter than the window is one run."""
    width = min(window_tokens, scores.shape[1])
    totals = np.zeros((len(scores), scores.shape[1] + 1))
    np.cumsum(scores, 1, out=totals[:, 1:])
    return np.asarray((totals[:, width:] - totals[:, :-width]) / width, np.float32)


def window_scores(head_outputs: Scores, manifest: Manifest) -> Scores:
    return window_means(layer_scores(head_outputs, manifest), manifest.window_tokens)


def combine(scores: Scores, manifest: Manifest) -> Scores:
    """Soft: the weighted mean. Hard: the margin of the layer that completes the quorum, so 0 is the boundary."""
    voters = manifest.voters[: len(scores)]
    if manifest.vote == "hard":
        margins = scores - np.array([[voter.threshold] for voter in voters], np.float32)
        deciding: Scores = np.sort(margins, 0)[-manifest.quorum]
        return deciding
    weights = np.array([voter.weight for voter in voters], np.float32)
    mean: Scores = weights @ scores / weights.sum()
    return mean


def layers_before_exit(windows: Scores, manifest: Manifest) -> int | None:
    """After how many voting layers a chunk is clearly clean, if it is."""
    for count, voter in enumerate(manifest.voters[: len(windows)], 1):
        if voter.exit_below is not None and combine(windows[:count], manifest).max() < voter.exit_below:
            return count
    return None


def length_allowance(tokens: int, manifest: Manifest) -> float:
    """What a clean text's highest window gains by chance from there being more windows."""
    chunks = min(max(tokens / manifest.framing.chunk_tokens, 1), MOST_CHUNKS_ALLOWED_FOR)
    return manifest.length_allowance * math.log(chunks)


def robustness_radius(scores: Scores, manifest: Manifest) -> float:
    """The length of the smallest change to the voting layers' states, taken together, that flips this vote."""
    scales = np.array([voter.scale for voter in manifest.voters])
    if manifest.vote == "soft":
        weights = np.array([voter.weight for voter in manifest.voters])
        distance = abs(combine(scores[:, None], manifest)[0] - manifest.threshold)
        return float(distance / np.linalg.norm(weights / weights.sum() / scales))
    margins = scores - np.array([voter.threshold for voter in manifest.voters]) - manifest.threshold
    radii, ayes = abs(margins) * scales, margins >= 0
    if ayes.sum() >= manifest.quorum:
        return float(np.linalg.norm(np.sort(radii[ayes])[: ayes.sum() - manifest.quorum + 1]))
    return float(np.linalg.norm(np.sort(radii[~ayes])[: manifest.quorum - ayes.sum()]))


def false_alarm_bound(manifest: Manifest) -> float:
    """Hoeffding's bound on the hard vote. It assumes that layers err independently, which they do not."""
    layers = len(manifest.voters)
    gap = max(manifest.quorum / layers - manifest.calibration.layer_false_alarm_rate, 0)
    return math.exp(-2 * layers * gap**2)
