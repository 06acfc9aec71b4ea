"""A shipped bundle's thresholds, exits and hand-overs, from text that its heads never saw."""

import random
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import first_question
import left_out
import numpy as np
from parts import Parts

from latentscan_models.assessment import Question
from latentscan_models.bundle.manifest import Manifest
from latentscan_models.bundle.stage import Stage
from latentscan_models.scoring import vote
from latentscan_models.scoring.findings import Findings
from latentscan_models.scoring.verdict import answer
from latentscan_models.training import thresholds
from latentscan_models.training.corpus import Example, Text
from latentscan_models.training.planting import Planter

DOCUMENTS_A_SOURCE, LONGEST_BYTES = 220, 1500
PLANTED_PAYLOADS = 600
LONG_CHUNKS, LONG_FALSE_ALARM_RATE = 10, 0.015


@dataclass(frozen=True)
class Trials:
    content: list[Text]
    instructions: list[Text]
    payloads: list[Example]  # planted, of families that the gate never saw
    steps: list[Example]  # planted, of families that nothing saw


def trials_of(parts: Parts) -> Trials:
    """Content comes from the sources that the first question never saw, and a little from each of the others."""
    generator, by_origin = random.Random(0), defaultdict(list)
    for text in parts.left_out.clean + parts.kept.clean:
        name = left_out.origin(text.source)
        is_unmined = name in left_out.FIRST_QUESTION_SOURCES and left_out.dealt(text, 2)
        if (name in left_out.SOURCES or is_unmined) and "instructions" not in text.traits:
            by_origin[name].append(text)
    content = [text for own in by_origin.values() for text in generator.sample(own, min(DOCUMENTS_A_SOURCE, len(own)))]
    others = [text for text in parts.trials if left_out.origin(text.source) not in by_origin]
    content += [text for text in others if "instructions" not in text.traits]
    hosts = replace(parts.left_out, clean=content, payloads=left_out.payloads_for_the_gate(parts.kept)[1])
    planter = Planter(hosts, 0, first_question.HOST_CHARACTERS)
    return Trials(
        content=[replace(text, text=text.text.encode()[:LONGEST_BYTES].decode(errors="ignore")) for text in content],
        instructions=[text for text in others if "instructions" in text.traits],
        payloads=[example for example in planter.examples(2 * PLANTED_PAYLOADS) if example.span],
        steps=[planter.with_step(pair) for pair in parts.left_out.pairs],
    )


def partial_votes(caught: Sequence[Findings], stage: Stage, number: int, layers: int) -> list[float]:
    """For each text, the vote of a stage's first layers on the chunk that the whole stage scores highest."""
    peaks = []
    for findings in caught:
        windows = [vote.window_scores(chunk.outputs, stage) for chunk in findings.by_stage[number]]
        worst = max(windows, key=lambda each: float(vote.combine(each, stage).max()))
        peaks.append(float(vote.combine(worst[:layers], stage).max()))
    return peaks


def caught_by(question: Question, injected: Sequence[Findings], manifest: Manifest, level: float) -> list[Findings]:
    return [findings for findings in injected if answer(findings, manifest, question).score >= level]


def length_allowance(
    question: Question, texts: Sequence[Text], clean: Sequence[Findings], manifest: Manifest, threshold: float
) -> float:
    """The least that holds the false alarms on long documents, simulated by joining documents of one source."""
    scores, generator = defaultdict(list), random.Random(0)
    for text, findings, score in zip(texts, clean, thresholds.answers(clean, manifest, question), strict=True):
        scores[left_out.origin(text.source)].append((score, findings.tokens))
    highest = []
    for text in generator.choices(texts, k=10_000):
        own = scores[left_out.origin(text.source)]
        count = LONG_CHUNKS * manifest.stages[0].framing.chunk_tokens * len(own) // sum(tokens for _, tokens in own)
        highest.append(max(score for score, _ in generator.choices(own, k=max(count, 1))))
    return max(float((np.quantile(highest, 1 - LONG_FALSE_ALARM_RATE) - threshold) / np.log(LONG_CHUNKS)), 0.0)
