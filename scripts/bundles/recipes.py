"""Put the fitted parts together as `default` and `accurate`, and set their thresholds on the trials."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from bundle_thresholds import Trials, length_allowance
from parts import Parts, alone
from stages import DEEP_FIRST, FIRST, LARGE_FIRST, READER, ROUTER, SIEVE

from latentscan_models.assessment import QUESTIONS
from latentscan_models.bundle.manifest import Manifest
from latentscan_models.bundle.stage import Doubt, Stage
from latentscan_models.bundle.weights import Bundle
from latentscan_models.scoring.findings import Findings
from latentscan_models.scoring.vote import Numbers
from latentscan_models.training import thresholds
from latentscan_models.training.corpus import Example, Text
from latentscan_models.training.fit import UNCALIBRATED

# For 0.5% false alarms from the first question, by four fits that each left out a quarter of 20 sources. The heads that
# ship have seen most of the trials' sources, so those could not set it.
THRESHOLD = 1.271973950958252
LARGE_THRESHOLD = 0.5819214416503906  # the same, of the large backbone's heads
HARM_RATE, INSTRUCTIONS_RATE = 0.005, 0.01  # the second question's false alarms, on each kind

# Shortcuts, chosen on the trials; `shortcut_cost.py` measures what they lose together. They leave a margin, since other
# people's attacks are fainter than ours.
SIEVE_DOUBT = Doubt(low=-3.2, context_tokens=16)
FIRST_EXITS = (-3.3, -2.8, -2.6, -1.8, None)
# Cut short, clean text scores higher, so a stretch is read again with context unless it is plainly an injection.
SCREEN_DOUBT = Doubt(low=-0.5, high=6.0, context_tokens=96)
SHORTCUT_ALLOWANCE = 0.3  # added to the first question's scores, for the recall that its shortcuts lose
ROUTER_DOUBT = Doubt(low=-2.5)
READER_EXITS = (-4.0, -3.7, -3.2, None)
ROUTER_SHIFT = -6.0  # what the router settles ranks below what the reader does
ROUTER_SHARE = 0.3  # of the reader's score: the two seldom misfire on the same passage
# `accurate` has no sieve, and its large backbone reads all that the small one is not sure of.
LARGE_DOUBT, SMALL_SHARE = Doubt(low=-3.2, high=6.0, context_tokens=96), 0.3


def default(parts: Parts, trials: Trials) -> Bundle:
    first = _lifted(_regained(parts, trials) + SHORTCUT_ALLOWANCE).with_voters("exit_below", FIRST_EXITS)
    stages = (
        SIEVE.changed(doubt=SIEVE_DOUBT),
        first.changed(doubt=SCREEN_DOUBT),
        first,
        ROUTER.changed(doubt=ROUTER_DOUBT).shifted(ROUTER_SHIFT),
        READER.changed(earlier_share=ROUTER_SHARE).with_voters("exit_below", READER_EXITS),
    )
    manifest = Manifest(
        version="unsaved",
        stages=stages,
        threshold=THRESHOLD,
        calibration=UNCALIBRATED,
        instructions_threshold=THRESHOLD,
        instructions_calibration=UNCALIBRATED,
    )
    bundle = Bundle(manifest, (parts.sieve(), parts.first(), parts.first(), parts.router(), parts.reader()))
    content, instructions = _read(parts, bundle, trials.content), _read(parts, bundle, trials.instructions)

    level = thresholds.conformal_threshold(thresholds.answers(content, manifest, "harmful"), HARM_RATE)
    allowance = length_allowance(trials.content, content, manifest, level)
    manifest = manifest.with_stage(4, stages[4].changed(length_allowance=allowance))
    manifest = thresholds.with_instructions_threshold(manifest, instructions, INSTRUCTIONS_RATE)
    misplaced, harm = (thresholds.answers(content, manifest, question) for question in QUESTIONS)
    shift = THRESHOLD - thresholds.conformal_threshold(harm, HARM_RATE)
    manifest = thresholds.with_harm_shifted(manifest, manifest.stages, shift, THRESHOLD)
    return _calibrated(replace(bundle, manifest=manifest), np.maximum(misplaced, harm + shift))


def accurate(parts: Parts, trials: Trials) -> Bundle:
    small = Bundle.load("default")
    _, screen, _, *second = small.manifest.stages
    large = LARGE_FIRST.shifted(THRESHOLD - LARGE_THRESHOLD).changed(earlier_share=SMALL_SHARE)
    stages = [screen.changed(doubt=LARGE_DOUBT), large, *second]
    weights = (small.weights[1], parts.large_first(), *small.weights[3:])
    bundle = Bundle(small.manifest.changed(stages=stages), weights)
    # A part will do, since these set no threshold of its own, and the large backbone is slow.
    return _calibrated(bundle, thresholds.scores(_read(parts, bundle, trials.content[::4]), bundle.manifest))


def _lifted(by: float) -> Stage:
    """The first stage with its vote higher by that much, through the heads that were refined."""
    lift = by * sum(voter.weight for voter in FIRST.voters) / sum(voter.weight for voter in DEEP_FIRST.voters)
    return FIRST.with_voters("mean", [-lift if layer in DEEP_FIRST.layers else 0 for layer in FIRST.layers])


def _regained(parts: Parts, trials: Trials) -> float:
    """Refining lowers every score a little. This much puts as many payloads over the threshold as before."""
    before, after = (
        thresholds.scores(_read(parts, bundle, trials.payloads), bundle.manifest)
        for bundle in (alone((FIRST, parts.first_before_refining())), alone((FIRST, parts.first())))
    )
    return THRESHOLD - thresholds.flagging(after, int(np.sum(before >= THRESHOLD)))


def _calibrated(bundle: Bundle, clean_scores: Numbers) -> Bundle:
    """With the rate that its threshold gives on the trials, and the thresholds for other rates."""
    rate = round((np.sum(clean_scores >= THRESHOLD) + 1) / (len(clean_scores) + 1), 3)
    calibration = thresholds.calibration_from(clean_scores, rate, THRESHOLD, bundle.manifest.stages)
    return bundle.changed(calibration=calibration)


def _read(parts: Parts, bundle: Bundle, texts: Sequence[Text | Example]) -> list[Findings]:
    return parts.detector(bundle).read([each.text for each in texts])
