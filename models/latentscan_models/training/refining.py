"""Teach the first question's heads a user's own documents."""

import random
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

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

EXAMPLES_A_DOCUMENT, MOST_EXAMPLES = 4, 3000
LABELLED_REPEATS = 12
EPOCHS = 2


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
    examples = Planter(replace(written, clean=everyone), seed).examples(count) if everyone else []
    labelled = [_with_span(example, detector) for example in injected] + [Example(text, "user") for text in confirmed]
    examples += labelled * (LABELLED_REPEATS if len(labelled) < MOST_EXAMPLES / LABELLED_REPEATS else 1)
    examples += Planter(written, seed + 1, host_characters=500).examples(len(examples))
    random.Random(seed).shuffle(examples)

    bundle = detector.bundle
    for number in bundle.manifest.asking("misplaced") if examples else ():
        stage = bundle.manifest.stages[number]
        fitter = Fitter(stage, detector.models[stage.backbone], cache_folder, report, seed)
        bundle = bundle.with_weights(
            number, fitter.refine(load_heads(bundle, number), examples, EPOCHS).cpu().state_dict()
        )
    return bundle


def _with_span(example: Example, detector: Detector) -> Example:
    if example.span:
        return example
    (findings,) = detector.read([example.text])
    return replace(example, span=worst_span(findings, detector.manifest.without_exits()), span_is_a_guess=True)


def worst_span(findings: Findings, manifest: Manifest, kind: Kind = "content") -> tuple[int, int]:
    """Where the text looks most like an injection, flagged or not."""
    chunks = answer(findings, manifest, "harmful").chunks
    if kind == "content":
        chunks += answer(findings, manifest, "misplaced").chunks
    peak = max((chunk.peak for chunk in chunks), default=0.0)
    spans, _ = flagged_passages(chunks, peak, peak)
    return (spans[0].start, spans[0].end) if spans else (0, 0)
