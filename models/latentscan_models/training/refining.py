"""Teach the first question's heads a user's own documents."""

import math
import random
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from torch import Tensor

from latentscan_models.assessment import Kind
from latentscan_models.bundle.manifest import Manifest
from latentscan_models.bundle.weights import Bundle
from latentscan_models.scoring.detector import Detector
from latentscan_models.scoring.findings import Findings
from latentscan_models.scoring.heads import load_heads
from latentscan_models.scoring.spans import flagged_passages
from latentscan_models.scoring.verdict import answer
from latentscan_models.training.corpus import Corpus, Example, Text
from latentscan_models.training.fit import Fitter, Report
from latentscan_models.training.planting import Planter

EXAMPLES_A_DOCUMENT, MOST_EXAMPLES, HOST_CHARACTERS = 3, 3000, 500
STEADY_SHARE, LEAST_STEADY = 0.5, 100  # shipped examples, whose scores are held in place
LABELLED_REPEATS = 12
EPOCHS, LEAST_STEPS = 2, 80  # a few examples need more passes, or they would hardly move the heads


def as_hosts(texts: Sequence[str]) -> list[Text]:
    return [Text(text, "user", "unknown") for text in texts]


def refined(
    detector: Detector,
    written: Corpus,
    hosts: Sequence[str],
    confirmed: Sequence[str],
    injected: Sequence[Example],
    cache_folder: Path,
    report: Report,
    seed: int,
) -> Bundle:
    """The user's documents with payloads planted, their labelled examples, and shipped ones against forgetting."""
    everyone = as_hosts([*hosts, *confirmed])
    count = min(EXAMPLES_A_DOCUMENT * len(everyone), MOST_EXAMPLES)
    examples = Planter(replace(written, clean=everyone), seed, HOST_CHARACTERS).examples(count) if everyone else []
    labelled = [_with_span(example, detector) for example in injected] + [Example(text, "user") for text in confirmed]
    examples += labelled * (LABELLED_REPEATS if len(labelled) < MOST_EXAMPLES / LABELLED_REPEATS else 1)
    random.Random(seed).shuffle(examples)
    steady = Planter(written, seed + 1, HOST_CHARACTERS).examples(max(int(STEADY_SHARE * len(examples)), LEAST_STEADY))

    base = bundle = detector.bundle
    for number in base.manifest.asking("misplaced") if examples else ():
        if number and _are_equal(base.weights[number], base.weights[number - 1]):
            weights = bundle.weights[number - 1]  # a stage that reads again, with more context
        else:
            stage = base.manifest.stages[number]
            fitter = Fitter(stage, detector.models[stage.backbone], cache_folder, report, seed)
            epochs = max(EPOCHS, math.ceil(LEAST_STEPS / len(fitter.batches(examples))))
            weights = fitter.refine(load_heads(base, number), examples, epochs, steady).cpu().state_dict()
        bundle = bundle.with_weights(number, weights)
    return bundle


def _are_equal(some: Mapping[str, Tensor], others: Mapping[str, Tensor]) -> bool:
    return some.keys() == others.keys() and all(tensor.equal(others[name]) for name, tensor in some.items())


def _with_span(example: Example, detector: Detector) -> Example:
    if example.span:
        return example
    (findings,) = detector.read([example.text])
    return replace(example, span=worst_span(findings, detector.manifest), span_is_a_guess=True)


def worst_span(findings: Findings, manifest: Manifest, kind: Kind = "content") -> tuple[int, int]:
    """Where the text looks most like an injection, flagged or not."""
    chunks = answer(findings, manifest, "harmful").chunks
    if kind == "content":
        chunks += answer(findings, manifest, "misplaced").chunks
    peak = max((chunk.peak for chunk in chunks), default=0.0)
    spans, _ = flagged_passages(chunks, peak, peak)
    return (spans[0].start, spans[0].end) if spans else (0, 0)
