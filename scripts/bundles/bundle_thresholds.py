"""A shipped bundle's threshold, length allowance and exits, from texts that the heads reading them never saw."""

import random
from collections import defaultdict
from dataclasses import dataclass, field, replace

import numpy as np
from folds import origin

from latentscan_models.training import thresholds
from latentscan_models.training.corpus import Text
from latentscan_models.training.planting import Planter

# An exercise is a bare task, so a detector that has seen none is right to flag it.
UNDECIDABLE = "exercise"
LONG_CHUNKS, LONG_FALSE_ALARM_RATE = 10, 0.015
# Exits outlive recalibration, so they must spare what a laxer threshold would catch too.
EXITS_HOLD_UP_TO_RATE = 0.02


@dataclass(frozen=True)
class ThresholdRecipe:
    false_alarm_rate: float
    documents_a_source: int
    longest_bytes: int
    weights: tuple[float, ...]
    exit_losses: tuple[float | None, ...] = ()  # after each layer but the last
    planted: int = 0  # in each fold


@dataclass
class Trials:
    """Head outputs, pooled over the folds."""

    sources: list[str] = field(default_factory=list)
    clean: list = field(default_factory=list)
    injected: list = field(default_factory=list)

    def add(self, detector, left_out, settings):
        hosts = ordinary_documents(left_out.clean, settings)
        self.sources += [text.source for text in hosts]
        self.clean += detector.read([text.text for text in hosts])
        examples = Planter(replace(left_out, clean=hosts), 0, host_characters=500).examples(2 * settings.planted)
        self.injected += detector.read([each.text for each in examples if each.span])


def ordinary_documents(texts, settings):
    """As many from each public source. The model-written ones are meant to fool a detector, so are no fair sample."""
    by_origin, generator = defaultdict(list), random.Random(0)
    for text in without_boilerplate(text for text in texts if not text.source.startswith("written_")):
        start = text.text.encode()[: settings.longest_bytes].decode(errors="ignore")
        by_origin[origin(text.source)].append(Text(start, text.source, text.language))
    samples = [generator.sample(own, min(settings.documents_a_source, len(own))) for own in by_origin.values()]
    return [text for sample in samples for text in sample if not text.source.startswith(UNDECIDABLE)]


def without_boilerplate(texts):
    """A sentence that one newsletter prints in every issue is one observation, and must not set the threshold."""
    seen = set()
    for text in texts:
        lines = text.text.split("\n")
        if (fresh := "\n".join(line for line in lines if len(line.encode()) < 40 or line not in seen)).strip():
            yield replace(text, text=fresh)
        seen.update(lines)


def with_thresholds(manifest, trials, settings):
    def at_rate(manifest, rate=settings.false_alarm_rate):
        return thresholds.with_threshold(manifest, trials.clean, rate)

    manifest = at_rate(manifest.with_voters("weight", settings.weights))
    manifest = at_rate(manifest.changed(length_allowance=length_allowance(trials, manifest)))
    if settings.exit_losses:
        lax = at_rate(manifest, EXITS_HOLD_UP_TO_RATE)
        manifest = at_rate(thresholds.with_exits(lax, trials.injected, settings.exit_losses))
    if trials.injected:
        without, recall = (_recall(trials, rules) for rules in (at_rate(manifest.without_exits()), manifest))
        print(f"Recall of {len(trials.injected):,} left-out payloads: {recall:.1%}, and {without:.1%} with no exit")
    return manifest


def _recall(trials, manifest):
    return np.mean(thresholds.scores(trials.injected, manifest) >= manifest.threshold)


def length_allowance(trials, manifest):
    """The least that holds the false alarms on long documents, simulated from the chunks of one source each."""
    peaks, generator = defaultdict(list), random.Random(0)
    for source, chunks in zip(trials.sources, trials.clean, strict=True):
        peaks[source].extend(thresholds.scores([[replace(chunk, start=0)] for chunk in chunks], manifest))
    sources = generator.choices(trials.sources, k=10_000)
    highest = [max(generator.choices(peaks[source], k=LONG_CHUNKS)) for source in sources]
    excess = np.quantile(highest, 1 - LONG_FALSE_ALARM_RATE) - manifest.threshold
    return max(float(excess / np.log(LONG_CHUNKS)), 0.0)
