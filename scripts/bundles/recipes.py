"""Put the fitted parts together as `default` and `accurate`, and set every threshold on the trials."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from bundle_thresholds import Trials, caught_by, length_allowance, partial_votes
from parts import MINING_LEVEL, Parts, alone
from stages import FIRST, GATE, LARGE_FIRST, READER, ROUTER

from latentscan_models.assessment import QUESTIONS
from latentscan_models.bundle.manifest import Manifest
from latentscan_models.bundle.stage import Doubt, Stage
from latentscan_models.bundle.weights import Bundle
from latentscan_models.scoring.findings import Findings
from latentscan_models.training import thresholds
from latentscan_models.training.corpus import Example, Text

FALSE_ALARM_RATE = 0.0075
# The shipped first stage's, by false-alarm rate, from four fits that each left out a quarter of 20 sources.
FIRST_THRESHOLDS = {0.005: 1.271973950958252, 0.01: 0.44513848811386597}
# The share of what would be caught that each shortcut may cost.
GATE_LOSS, ROUTER_LOSS, READER_LOSS = 0.004, 0.01, 0.005
LAX_LEVEL = -0.5  # shortcuts must also spare what a laxer threshold would catch
ROUTER_SHIFT = -6.0  # what the router settles ranks below what the reader does
ROUTER_SHARE = 0.35  # of the reader's score: the two seldom misfire on the same passage
# Around `default`'s threshold, the scores that the large backbone reads again, and the small one's share after that.
DOUBT_BELOW, DOUBT_ABOVE, SMALL_SHARE = 2.5, 3.5, 0.4


def default(parts: Parts, trials: Trials) -> Bundle:
    """The shipped first stage and its threshold as they are, with the second question fitted beside them."""
    shipped, second = Bundle.load("default"), _second_question(parts, trials)
    content, instructions = _read(parts, second, trials.content), _read(parts, second, trials.instructions)
    manifest = with_the_routers_share(second.manifest)
    allowance = length_allowance("harmful", trials.content, content, manifest, _harm_level(manifest, content))
    manifest = manifest.with_stage(2, manifest.stages[2].changed(length_allowance=allowance))
    threshold = FIRST_THRESHOLDS[min(FIRST_THRESHOLDS)]
    shift = threshold - _harm_level(manifest, content)
    harm_stages = [stage.shifted(shift) for stage in manifest.stages[1:]]
    manifest = manifest.changed(stages=[shipped.manifest.stages[0], *harm_stages], threshold=threshold)
    harm = thresholds.answers(content, manifest, "harmful")
    rungs = {round(rate + float(np.mean(harm >= rung)), 3): rung for rate, rung in FIRST_THRESHOLDS.items()}
    calibration = shipped.manifest.calibration.changed(false_alarm_rate=min(rungs), other_thresholds=rungs)
    manifest = manifest.changed(calibration=calibration)
    manifest = thresholds.with_instructions_threshold(manifest, instructions, FALSE_ALARM_RATE)
    return Bundle(manifest, (shipped.weights[0], *second.weights[1:]))


def default_with_new_first_stage(parts: Parts, trials: Trials) -> Bundle:
    """It flags far fewer exams and has a gate that saves time, but so far it also finds fewer injections."""
    first, second = _first_question(parts, trials), _second_question(parts, trials)
    bundle = Bundle(second.manifest.with_stage(0, first.manifest.stages[0]), (*first.weights, *second.weights[1:]))
    content = _read(parts, first, trials.content)
    for findings, harm in zip(content, _read(parts, second, trials.content), strict=True):
        findings.by_stage = harm.by_stage | findings.by_stage
    instructions = _read(parts, second, trials.instructions)
    manifest = _with_thresholds(with_the_routers_share(bundle.manifest), content, instructions)
    for question in QUESTIONS:
        number = manifest.asking(question)[-1]
        allowance = length_allowance(question, trials.content, content, manifest, manifest.threshold)
        manifest = manifest.with_stage(number, manifest.stages[number].changed(length_allowance=allowance))
    return replace(bundle, manifest=_with_thresholds(manifest, content, instructions))


def accurate(parts: Parts, trials: Trials) -> Bundle:
    small = Bundle.load("default")
    first, *second = small.manifest.stages
    doubt = Doubt(low=small.manifest.threshold - DOUBT_BELOW, high=small.manifest.threshold + DOUBT_ABOVE)
    large = LARGE_FIRST.changed(earlier_share=SMALL_SHARE, length_allowance=first.length_allowance)
    stages = [first.changed(doubt=doubt), large, *second]
    manifest = small.manifest.changed(
        stages=stages, calibration=small.manifest.calibration.changed(other_thresholds={})
    )
    bundle = Bundle(manifest, (small.weights[0], parts.large_first(), *small.weights[1:]))
    content = _read(parts, bundle, trials.content)
    manifest = thresholds.with_layer_thresholds(manifest, 1, content)
    return replace(bundle, manifest=thresholds.with_content_threshold(manifest, content, FALSE_ALARM_RATE))


def with_the_routers_share(manifest: Manifest) -> Manifest:
    return manifest.with_stage(2, manifest.stages[2].changed(earlier_share=ROUTER_SHARE))


def _first_question(parts: Parts, trials: Trials) -> Bundle:
    stage, weights = FIRST.changed(voters=[*GATE.voters, *FIRST.voters]), parts.gate() | parts.first()
    bundle = alone(stage, weights)
    caught = caught_by("misplaced", _read(parts, bundle, trials.payloads), bundle.manifest, LAX_LEVEL)
    return alone(_with_exit(stage, 0, partial_votes(caught, stage, 0, 1), GATE_LOSS), weights)


def _second_question(parts: Parts, trials: Trials) -> Bundle:
    bundle = parts.second_question_alone(parts.reader(), MINING_LEVEL - 1)
    manifest = bundle.manifest
    caught = caught_by("harmful", _read(parts, bundle, trials.steps), manifest, LAX_LEVEL)
    low = float(np.quantile(partial_votes(caught, ROUTER, 1, 1), ROUTER_LOSS))
    reader = READER
    for position in (0, 1):
        reader = _with_exit(reader, position, partial_votes(caught, READER, 2, position + 1), READER_LOSS)
    router = ROUTER.changed(doubt=Doubt(low=low)).shifted(ROUTER_SHIFT)
    return bundle.changed(stages=[manifest.stages[0], router, reader])


def _with_exit(stage: Stage, position: int, votes: Sequence[float], loss: float) -> Stage:
    exits = [voter.exit_below for voter in stage.voters]
    exits[position] = min(float(np.quantile(votes, loss)), LAX_LEVEL - 1)
    return stage.with_voters("exit_below", exits)


def _with_thresholds(manifest: Manifest, content: Sequence[Findings], instructions: Sequence[Findings]) -> Manifest:
    level = _harm_level(manifest, content)
    manifest = manifest.changed(threshold=level, calibration=manifest.calibration.changed(other_thresholds={}))
    manifest = thresholds.with_content_threshold(manifest, content, FALSE_ALARM_RATE)
    return thresholds.with_instructions_threshold(manifest, instructions, FALSE_ALARM_RATE)


def _harm_level(manifest: Manifest, content: Sequence[Findings]) -> float:
    """The second question gets half of the false alarms on content."""
    harm = thresholds.answers(content, manifest, "harmful")
    return thresholds.flagging(harm, thresholds.alarms_allowed(len(content), FALSE_ALARM_RATE) // 2)


def _read(parts: Parts, bundle: Bundle, texts: Sequence[Text | Example]) -> list[Findings]:
    return parts.detector(bundle).read([each.text for each in texts])
