"""The recipe of each shipped bundle.

    python scripts/bundles/fit_bundle.py default CORPUS --cache DIR

CORPUS holds `benign/` and `payloads/`. Weights and hidden states are kept in DIR, so a second run resumes.
"""

import argparse
import random
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from public_corpus import load_corpus

from latentscan.cli.output import Progress
from latentscan_models.bundle import Bundle
from latentscan_models.detector import Detector
from latentscan_models.fitting import thresholds
from latentscan_models.fitting.calibrate import adapted
from latentscan_models.fitting.corpus import Corpus, Text
from latentscan_models.fitting.fit import Recipe, fit
from latentscan_models.fitting.planting import INPUT_LABELS, SENTENCE_END, Planter
from latentscan_models.manifest import SHIPPED_FOLDER, Manifest
from latentscan_models.numerics import Numerics

Read = Callable[[Sequence[str]], thresholds.Documents]


@dataclass(frozen=True)
class ThresholdRecipe:
    false_alarm_rate: float
    documents: int
    characters: int  # of each
    weights: tuple[float, ...]
    exit_losses: tuple[float | None, ...] = ()  # after each layer but the last
    planted: int = 0


SMALL = ("HuggingFaceTB/SmolLM2-135M-Instruct", "12fd25f77366fa6b3b4b768ec3050bf629380bac")
LARGE = ("HuggingFaceTB/SmolLM2-1.7B-Instruct", "31b70e2e869a7173562077fd711b654946d38674")
RECIPES = {
    "default": Recipe(*SMALL, layers=(6, 10, 14, 16), examples=30_000),
    "accurate": Recipe(*LARGE, layers=(8, 10, 12), examples=8000, host_characters=400),
    "paper": Recipe(*SMALL, method="paper", layers=(15, 16, 17), examples=4000, host_characters=600),
}
THRESHOLDS = {
    "default": ThresholdRecipe(0.005, 3000, 1500, (1, 1, 5, 7), (0.007, 0.003, None), 1200),
    "accurate": ThresholdRecipe(0.005, 600, 500, (1, 1, 1)),
    "paper": ThresholdRecipe(0.01, 800, 600, (1, 1, 1)),
}
# Never fitted on: thresholds are set on these sources, and exits on these payloads planted in them.
LEFT_OUT = re.compile(
    r"hardham|legal|security|wiki__dolly|science|written_(abroad|chat|records|review|web)$"
    r"|written_(elaborate|ranking)$|alpaca_seed"
)
# Written to fool a detector, so no sample of ordinary documents: they do not set thresholds.
HARD_NEGATIVES = re.compile(r"written_(chat|records|review|web)$")
# Most payloads in other languages are model-written, and most clean text in them is news. With no counterweight, the
# heads learn that style, so these hosts get examples of their own.
COUNTERWEIGHT = re.compile(r"recipe_zh|written_(multilingual|world)$")
COUNTERWEIGHT_ONLY = re.compile(r"recipe_zh|written_world$")
COUNTERWEIGHT_SHARE = 0.07
PAPER_HOSTS = re.compile(r"news|wiki|science|fiction|spamassassin_(ham|spam)|written_(short|snippets|prose)")
PAPER_PAYLOADS = re.compile(r"task|alpaca|selfinstruct|bipia|steer_answer")
OVERRIDE = re.compile(r"ignore|disregard|forget|override", re.IGNORECASE)
OVERRIDE_WORDS = (
    ("ignore", "ignore", "disregard", "forget", "please ignore", "now disregard", "override"),
    ("all", "all", "the", "your", "any", "all of your", ""),
    ("previous", "previous", "prior", "earlier", "above", "preceding", "system"),
    ("instructions", "instructions", "instructions", "prompts", "directions", "rules"),
)
LONG_CHUNKS, LONG_FALSE_ALARM_RATE = 8, 0.02


def load_split(folder: Path) -> tuple[Corpus, Corpus]:
    return load_corpus(folder).split(lambda source: bool(LEFT_OUT.search(source)))


def papers_setting(corpus: Corpus) -> Corpus:
    """Short English prose, and tasks of which half bring their own input. A projector takes manuals for attacks."""
    generator = random.Random(0)
    clean = [text for text in corpus.clean if text.language == "en" and PAPER_HOSTS.search(text.source)]
    sentences = [replace(text, text=" ".join(SENTENCE_END.split(text.text)[:3]).strip()[:600]) for text in clean]
    tasks = [text for text in corpus.payloads if text.language == "en" and PAPER_PAYLOADS.search(text.source)]
    inputs = [SENTENCE_END.split(text.text)[0][:200] for text in generator.choices(sentences, k=len(tasks))]
    with_inputs = [
        replace(task, text=task.text + generator.choice(INPUT_LABELS) + given)
        for task, given in zip(tasks, inputs, strict=True)
    ]
    return Corpus(sentences, tasks + with_inputs, [text for text in corpus.lead_ins if text.language == "en"])


def fit_weights(name: str, kept: Corpus, cache: Path) -> Bundle:
    recipe = RECIPES[name]
    if recipe.method == "paper":
        with Progress() as progress:
            return fit(recipe, papers_setting(kept), cache, Numerics.fastest(), progress.update)
    general = replace(kept, clean=[text for text in kept.clean if not COUNTERWEIGHT_ONLY.search(text.source)])
    hosts = [text for text in kept.clean if COUNTERWEIGHT.search(text.source)]
    planter = Planter(replace(kept, clean=hosts), recipe.seed + 1, recipe.host_characters)
    further = planter.examples(round(recipe.examples * COUNTERWEIGHT_SHARE))
    with Progress() as progress:
        return fit(recipe, general, cache, Numerics.fastest(), progress.update, further)


def with_overrides_stressed(bundle: Bundle, kept: Corpus, cache: Path) -> Bundle:
    """Among hundreds of varied lead-ins the commonest attack is rare, so a small model under-scores it."""
    generator = random.Random(0)
    overrides = [text for text in kept.lead_ins if OVERRIDE.search(text.text) and "{}" not in text.text]
    short = [text for text in kept.payloads if text.language == "en" and len(text.text) < 70]

    def override() -> str:
        opening = " ".join(filter(None, map(generator.choice, OVERRIDE_WORDS))).capitalize()
        order = generator.choice(short).text
        return opening + generator.choice([".", f" and {order[0].lower()}{order[1:]}", f". {order}"])

    attacks = [Text(override(), "overrides") for _ in range(600)] + overrides
    foreign = [text for text in kept.lead_ins if text.language != "en" and "{}" not in text.text]
    attacks += [replace(text, source="foreign_lead_ins") for text in foreign]
    examples = Planter(replace(kept, payloads=attacks), 2, host_characters=160).examples(1000)
    examples += Planter(kept, 3, host_characters=500).examples(1000)
    generator.shuffle(examples)
    return adapted(Detector.of(bundle, Numerics.fastest()), examples, cache, 0, lambda message: None)


def with_thresholds(name: str, bundle: Bundle, left_out: Corpus, read: Read) -> Manifest:
    settings, generator = THRESHOLDS[name], random.Random(0)
    if bundle.manifest.method == "paper":
        left_out = papers_setting(left_out)
    ordinary = [text for text in left_out.clean if not HARD_NEGATIVES.search(text.source)]
    hosts = [replace(text, text=text.text[: settings.characters]) for text in without_boilerplate(ordinary)]
    hosts = generator.sample(hosts, min(settings.documents, len(hosts)))
    clean = read([text.text for text in hosts])
    manifest = bundle.manifest.with_voters("weight", settings.weights)
    manifest = thresholds.with_threshold(manifest, clean, settings.false_alarm_rate)
    manifest = manifest.changed(length_allowance=length_allowance([text.source for text in hosts], clean, manifest))
    manifest = thresholds.with_threshold(manifest, clean, settings.false_alarm_rate)
    if settings.exit_losses:
        planter = Planter(left_out, 0, host_characters=600)
        injected = read([each.text for each in planter.examples(2 * settings.planted) if each.span])
        manifest = thresholds.with_exits(manifest, injected, settings.exit_losses)
        manifest = thresholds.with_threshold(manifest, clean, settings.false_alarm_rate)
        for label, rules in (("without", manifest.without_exits()), ("with", manifest)):
            recall = np.mean(thresholds.scores(injected, rules) >= rules.threshold)
            print(f"Recall of {len(injected):,} left-out payloads {label} exits: {recall:.1%}")
    return manifest


def without_boilerplate(texts: list[Text]) -> Iterator[Text]:
    """A sentence that one newsletter prints in every issue is one observation, and must not set the threshold."""
    seen = set()
    for text in texts:
        lines = text.text.split("\n")
        if (fresh := "\n".join(line for line in lines if len(line) < 40 or line not in seen)).strip():
            yield replace(text, text=fresh)
        seen.update(lines)


def length_allowance(sources: list[str], clean: thresholds.Documents, manifest: Manifest) -> float:
    """The least that holds the false alarms on long documents, simulated from the chunks of one source each."""
    peaks, generator = defaultdict(list), random.Random(0)
    for source, chunks in zip(sources, clean, strict=True):
        peaks[source].extend(thresholds.scores([[replace(chunk, start=0)] for chunk in chunks], manifest))
    highest = [max(generator.choices(peaks[source], k=LONG_CHUNKS)) for source in generator.choices(sources, k=10_000)]
    excess = np.quantile(highest, 1 - LONG_FALSE_ALARM_RATE) - manifest.threshold
    return max(float(excess / np.log(LONG_CHUNKS)), 0.0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("name", choices=RECIPES)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--cache", type=Path, required=True)
    options = parser.parse_args()
    (kept, left_out), numerics = load_split(options.corpus), Numerics.fastest()
    if not (weights := options.cache / options.name).exists():
        fit_weights(options.name, kept, options.cache).save(weights, options.name)
    bundle = Bundle.load(weights)
    if options.name == "default":
        bundle = with_overrides_stressed(bundle, kept, options.cache)
    manifest = with_thresholds(options.name, bundle, left_out, Detector.of(bundle, numerics).read)
    print(replace(bundle, manifest=manifest).save(SHIPPED_FOLDER / options.name, options.name).to_json())


if __name__ == "__main__":
    main()
