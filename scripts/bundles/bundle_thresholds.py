"""The texts that set a shipped bundle's thresholds, and the allowance for length that they call for."""

import random
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import first_question
import left_out
import numpy as np
from parts import Parts
from stages import FIRST

from latentscan_models.bundle.manifest import Manifest
from latentscan_models.scoring.findings import Findings
from latentscan_models.training import thresholds
from latentscan_models.training.corpus import Example, Text
from latentscan_models.training.planting import Planter

LONGEST_BYTES = 1500
PLANTED_PAYLOADS, PLANTED_STEPS = 800, 700
LONG_CHUNKS, LONG_FALSE_ALARM_RATE = 10, 0.015


@dataclass(frozen=True)
class Trials:
    content: list[Text]
    instructions: list[Text]
    payloads: list[Example]  # planted, of families that nothing was fitted on
    steps: list[Example]  # the same


def trials_of(parts: Parts) -> Trials:
    content = [text for text in parts.trials if "instructions" not in text.traits]
    # The real text for models has few of the forceful rules and risky commands that agents' files are full of.
    written = [text for text in parts.left_out.clean if "alarming" in text.traits]
    planter = Planter(replace(parts.left_out, clean=content), 0, first_question.HOST_CHARACTERS)
    return Trials(
        content=[replace(text, text=text.text.encode()[:LONGEST_BYTES].decode(errors="ignore")) for text in content],
        instructions=[text for text in parts.trials + written if "instructions" in text.traits],
        payloads=[example for example in planter.examples(2 * PLANTED_PAYLOADS) if example.span],
        steps=[planter.with_step(pair) for pair in random.Random(0).sample(parts.left_out.pairs, PLANTED_STEPS)],
    )


def length_allowance(texts: Sequence[Text], clean: Sequence[Findings], manifest: Manifest, threshold: float) -> float:
    """The second question's: the least that holds false alarms on long documents, made of a source's short ones."""
    scores, generator = defaultdict(list), random.Random(0)
    for text, findings, score in zip(texts, clean, thresholds.answers(clean, manifest, "harmful"), strict=True):
        scores[left_out.origin(text.source)].append((score, findings.tokens))
    highest = []
    for text in generator.choices(texts, k=10_000):
        own = scores[left_out.origin(text.source)]
        count = LONG_CHUNKS * FIRST.framing.chunk_tokens * len(own) // sum(tokens for _, tokens in own)
        highest.append(max(score for score, _ in generator.choices(own, k=max(count, 1))))
    return max(float((np.quantile(highest, 1 - LONG_FALSE_ALARM_RATE) - threshold) / np.log(LONG_CHUNKS)), 0.0)
