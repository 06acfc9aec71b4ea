"""Thresholds, from the head outputs of documents that the heads were not fitted on."""

import math
from collections.abc import Sequence

import numpy as np

from latentscan_models.assessment import Kind, Question
from latentscan_models.bundle.manifest import Calibration, Manifest
from latentscan_models.bundle.stage import Stage
from latentscan_models.errors import DetectorError
from latentscan_models.scoring import vote
from latentscan_models.scoring.findings import Findings, ScoredChunk
from latentscan_models.scoring.verdict import answer
from latentscan_models.scoring.vote import Numbers, Scores

Documents = Sequence[Findings]

# Lifts a threshold clear of the score that set it, which float32 would otherwise round onto it.
CLEARANCE = 1e-4
LADDER_RATES = (0.001, 0.002, 0.005, 0.01, 0.02)


def documents_needed(false_alarm_rate: float) -> int:
    return math.ceil(1 / false_alarm_rate - 1e-9) - 1


def alarms_allowed(documents: int, false_alarm_rate: float) -> int:
    """So that a new clean document from the same population is flagged with at most the given probability."""
    if documents < (needed := documents_needed(false_alarm_rate)):
        raise DetectorError(
            f"a false-alarm rate of {false_alarm_rate:g} needs at least {needed:,} distinct clean documents, and "
            f"there are {documents:,}: add documents, or ask for a higher rate"
        )
    return documents - math.ceil((documents + 1) * (1 - false_alarm_rate) - 1e-9)


def conformal_threshold(clean_scores: Numbers, false_alarm_rate: float) -> float:
    return flagging(clean_scores, alarms_allowed(len(clean_scores), false_alarm_rate))


def flagging(clean_scores: Numbers, most: int) -> float:
    """The lowest threshold that flags at most that many."""
    return float(np.sort(clean_scores)[-most - 1]) + CLEARANCE


def answers(documents: Documents, manifest: Manifest, question: Question) -> Numbers:
    return np.array([answer(findings, manifest, question).score for findings in documents])


def scores(documents: Documents, manifest: Manifest, kind: Kind = "content") -> Numbers:
    if not manifest.asking("harmful"):
        return answers(documents, manifest, "misplaced")
    harm = answers(documents, manifest, "harmful")
    return harm if kind == "instructions" else np.maximum(harm, answers(documents, manifest, "misplaced"))


def with_content_threshold(manifest: Manifest, clean: Documents, rate: float) -> Manifest:
    """The second question stays as strict as it was, unless it alone would take over half of the false alarms."""
    clean = [findings for findings in clean if findings.tokens]
    allowed = alarms_allowed(len(clean), rate)
    manifest = with_layer_thresholds(manifest, 0, clean)
    first, harm_level = answers(clean, manifest, "misplaced"), manifest.threshold
    harm = np.full(len(clean), -np.inf)
    if manifest.asking("harmful"):
        harm = answers(clean, manifest, "harmful")
        harm_level = max(harm_level, flagging(harm, allowed // 2))
    first[harm >= harm_level] = np.inf
    stages = [manifest.stages[number] for number in manifest.asking("misplaced")]
    threshold = max([flagging(first, allowed), *(stage.doubt.low for stage in stages if stage.doubt)])
    if any(below > threshold for stage in stages for below in stage.exits.values()):
        return with_content_threshold(_without_exits_above(threshold, manifest, "misplaced"), clean, rate)
    moved, stage = list(manifest.stages), stages[0]
    if stage.vote == "hard":  # its boundary is 0, so the layers' thresholds move instead
        moved[0] = stage.with_voters("threshold", [voter.threshold + threshold for voter in stage.voters])
        threshold = 0.0
    manifest = with_harm_shifted(manifest, moved, threshold - harm_level, threshold)
    # Findings hold what each stage was handed, which a shift does not reach, so these scores are shifted by hand.
    both = np.maximum(answers(clean, manifest, "misplaced"), harm + threshold - harm_level)
    calibration = calibration_from(both, rate, threshold, manifest.stages)
    if stage.vote == "hard":
        votes = np.array([list(answer(findings, manifest, "misplaced").votes.values()) for findings in clean])
        calibration = calibration.changed(layer_false_alarm_rate=max(votes.sum(0).max(), 1) / (len(clean) + 1))
    return manifest.changed(calibration=calibration)


def with_instructions_threshold(manifest: Manifest, clean: Documents, rate: float) -> Manifest:
    if not manifest.asking("harmful"):
        raise DetectorError(f"{manifest.version} asks only the first question, so it has no threshold for instructions")
    harm = answers([findings for findings in clean if findings.tokens], manifest, "harmful")
    stages = [manifest.stages[number] for number in manifest.asking("harmful")]
    threshold = max([conformal_threshold(harm, rate), *(stage.doubt.low for stage in stages if stage.doubt)])
    if any(below > threshold for stage in stages for below in stage.exits.values()):
        return with_instructions_threshold(_without_exits_above(threshold, manifest, "harmful"), clean, rate)
    calibration = calibration_from(harm, rate, threshold, stages)
    return manifest.changed(instructions_threshold=threshold, instructions_calibration=calibration)


def calibration_from(clean_scores: Numbers, rate: float, threshold: float, stages: Sequence[Stage]) -> Calibration:
    """The ladder has each rate that there are enough documents for, and whose threshold no shortcut would hide."""
    hidden_below = max((bound for stage in stages for bound in stage.shortcuts), default=-np.inf)
    ladder = {}
    for other in LADDER_RATES:
        if other != rate and len(clean_scores) >= documents_needed(other):
            rung = (max if other < rate else min)(conformal_threshold(clean_scores, other), threshold)
            ladder[other] = max(rung, hidden_below)
    return Calibration(
        false_alarm_rate=rate,
        clean_documents=len(clean_scores),
        clean_score_quantiles={share: float(np.quantile(clean_scores, share)) for share in (0.5, 0.9, 0.99)},
        other_thresholds=ladder,
    )


def with_harm_shifted(manifest: Manifest, stages: Sequence[Stage], by: float, threshold: float) -> Manifest:
    """Both questions share the threshold for content, so the second one's whole scale moves to meet it."""
    fields: dict[str, object] = {
        "stages": [stage.shifted(by) if stage.question == "harmful" else stage for stage in stages],
        "threshold": threshold,
        "calibration": manifest.calibration.changed(other_thresholds={}),
    }
    if own := manifest.instructions_calibration:
        fields["instructions_threshold"] = manifest.threshold_of("instructions") + by
        fields["instructions_calibration"] = own.changed(
            clean_score_quantiles={share: score + by for share, score in own.clean_score_quantiles.items()},
            other_thresholds={rate: rung + by for rate, rung in own.other_thresholds.items()},
        )
    return manifest.changed(**fields)


def _without_exits_above(threshold: float, manifest: Manifest, question: Question) -> Manifest:
    for number in manifest.asking(question):
        stage = manifest.stages[number]
        kept = [below if (below := stage.exits.get(layer, np.inf)) <= threshold else None for layer in stage.layers]
        manifest = manifest.with_stage(number, stage.with_voters("exit_below", kept))
    return manifest


def with_layer_thresholds(manifest: Manifest, number: int, clean: Documents) -> Manifest:
    """Each layer's threshold is the `1 - beta` quantile of its own scores. Projectors are standardised on them too."""
    stage = manifest.stages[number]
    read = [findings.by_stage[number] for findings in clean if number in findings.by_stage]

    def peaks_of(chunk: ScoredChunk) -> Scores:
        """Past an exit, the last layer that ran stands in."""
        peaks = vote.window_means(chunk.outputs, stage.window_tokens).max(1)
        return np.pad(peaks, (0, len(stage.voters) - len(peaks)), "edge")

    peaks = np.array([np.max(list(map(peaks_of, own)), 0) for own in read])
    if stage.method == "paper":
        stage = stage.with_voters("mean", peaks.mean(0).tolist())
        stage = stage.with_voters("scale", peaks.std(0).clip(1e-6).tolist())
    quantiles = np.quantile(vote.layer_scores(peaks.T, stage), 1 - manifest.calibration.layer_false_alarm_rate, 1)
    return manifest.with_stage(number, stage.with_voters("threshold", quantiles.tolist()))
