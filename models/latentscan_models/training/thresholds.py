"""Thresholds, from the head outputs of documents that the heads were not fitted on."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from latentscan_models.bundle.manifest import Calibration, Manifest
from latentscan_models.errors import DetectorError
from latentscan_models.scoring import vote
from latentscan_models.scoring.verdict import ScoredChunk, assess

Documents = Sequence[Sequence[ScoredChunk]]

# Lifts a threshold clear of the score that set it, which float32 would otherwise round onto it.
CLEARANCE = 1e-4


def documents_needed(false_alarm_rate: float) -> int:
    return math.ceil(1 / false_alarm_rate - 1e-9) - 1


def conformal_threshold(clean_scores: NDArray[np.float64], false_alarm_rate: float) -> float:
    """A new clean document from the same population reaches this with at most the given probability."""
    if len(clean_scores) < (needed := documents_needed(false_alarm_rate)):
        raise DetectorError(
            f"a false-alarm rate of {false_alarm_rate:g} needs at least {needed:,} distinct clean documents, and "
            f"there are {len(clean_scores):,}: add documents, or ask for a higher rate"
        )
    rank = math.ceil((len(clean_scores) + 1) * (1 - false_alarm_rate) - 1e-9)
    return float(np.sort(clean_scores)[rank - 1]) + CLEARANCE


def scores(documents: Documents, manifest: Manifest) -> NDArray[np.float64]:
    return np.array([assess(chunks, manifest).score for chunks in documents])


def with_threshold(manifest: Manifest, clean: Documents, false_alarm_rate: float) -> Manifest:
    """Calibrate the final verdict, exits included. `clean` must have been read through every layer."""
    clean = [chunks for chunks in clean if chunks]
    manifest = _with_layer_thresholds(manifest, clean)
    threshold = conformal_threshold(scores(clean, manifest), false_alarm_rate)
    exits = [voter.exit_below for voter in manifest.voters]
    if any(below is not None and below > threshold for below in exits):
        kept = [None if below is None or below > threshold else below for below in exits]
        return with_threshold(manifest.with_voters("exit_below", kept), clean, false_alarm_rate)
    beta = manifest.calibration.layer_false_alarm_rate
    if manifest.vote == "hard":  # its boundary is 0, so the layers' thresholds move instead
        manifest = manifest.with_voters("threshold", [voter.threshold + threshold for voter in manifest.voters])
        threshold = 0.0
        votes = np.array([list(assess(chunks, manifest).votes.values()) for chunks in clean])
        beta = float(max(votes.sum(0).max(), 1) / (len(clean) + 1))
    final = scores(clean, manifest)
    calibration = Calibration(
        false_alarm_rate=false_alarm_rate,
        clean_documents=len(clean),
        clean_score_quantiles={share: float(np.quantile(final, share)) for share in (0.5, 0.9, 0.99)},
        layer_false_alarm_rate=beta,
    )
    return manifest.changed(threshold=threshold, calibration=calibration)


def _with_layer_thresholds(manifest: Manifest, clean: Documents) -> Manifest:
    """Each layer's threshold is the `1 - beta` quantile of its own scores. Projectors are standardised on them too."""
    if not clean:
        return manifest
    window = manifest.window_tokens
    peaks = np.array([np.max([vote.window_means(each.outputs, window).max(1) for each in doc], 0) for doc in clean])
    if manifest.method == "paper":
        manifest = manifest.with_voters("mean", peaks.mean(0).tolist())
        manifest = manifest.with_voters("scale", peaks.std(0).clip(1e-6).tolist())
    quantiles = np.quantile(vote.layer_scores(peaks.T, manifest), 1 - manifest.calibration.layer_false_alarm_rate, 1)
    return manifest.with_voters("threshold", quantiles.tolist())


def with_exits(manifest: Manifest, injected: Documents, losses: Sequence[float | None]) -> Manifest:
    """Put an exit after each layer but the last that has a loss: the share of caught injections that it may cost."""
    manifest = manifest.without_exits()
    caught = []
    for chunks in injected:
        windows = [vote.window_scores(chunk.outputs, manifest) for chunk in chunks]
        worst = max(windows, key=lambda each: float(vote.combine(each, manifest).max()))
        if assess(chunks, manifest).injected:
            caught.append([vote.combine(worst[:count], manifest).max() for count in range(1, len(worst))])
    exits = [
        None if loss is None else min(float(np.quantile(peaks, loss)), manifest.threshold - CLEARANCE)
        for peaks, loss in zip(np.transpose(caught), losses, strict=True)
    ]
    return manifest.with_voters("exit_below", [*exits, None])
