"""The recipe of each shipped bundle.

    python scripts/bundles/fit_bundle.py default CORPUS --cache DIR

CORPUS holds `benign/` and `payloads/`. Weights and hidden states are kept in DIR, so a second run resumes.
"""

import argparse
import re
from dataclasses import replace
from pathlib import Path

from bundle_thresholds import ThresholdRecipe, Trials, with_thresholds
from folds import FOLDS, Folds
from paper_setting import papers_setting
from public_corpus import load_corpus

from latentscan.cli.output import Progress
from latentscan_models.backbone.numerics import Numerics
from latentscan_models.bundle.manifest import SHIPPED_FOLDER
from latentscan_models.bundle.weights import Bundle
from latentscan_models.scoring.detector import Detector
from latentscan_models.training.fit import Fitter, Recipe, fit

SMOLLM2 = ("HuggingFaceTB/SmolLM2-135M-Instruct", "12fd25f77366fa6b3b4b768ec3050bf629380bac")
GRANITE = ("ibm-granite/granite-4.0-350m", "bd8a1497065c0d6ba1ef19af6b0d2b14bacf71c2")
SMOLLM3 = ("HuggingFaceTB/SmolLM3-3B", "fcdab600285a1a9288ed2b08a38e2499bb9cca79")
RECIPES = {
    "default": Recipe(
        *GRANITE, layers=(3, 5, 8, 11, 14), examples=74_000, host_characters=450, epochs=2, adverse_shift=0.09
    ),
    "accurate": Recipe(*SMOLLM3, layers=(4, 8, 12, 14), examples=20_000, host_characters=350),
    "paper": Recipe(*SMOLLM2, method="paper", layers=(15, 16, 17), examples=4000),
}
THRESHOLDS = {
    "default": ThresholdRecipe(0.005, 180, 1500, (1, 3, 6, 18, 54), (0.01, 0.01, 0.005, 0.002), 600),
    "accurate": ThresholdRecipe(0.005, 70, 900, (1, 3, 9, 27), (0.002, 0.002, None), 200),
    "paper": ThresholdRecipe(0.01, 400, 600, (1, 1, 1)),
}
# No window bundle is fitted on these, so that `calibrate` can be checked on text that is new to it.
RESERVED = re.compile(r"security|alpaca_seed")


def load_split(folder):
    """What window bundles are fitted on, and what is reserved."""
    corpus = load_corpus(folder)
    kept, reserved = corpus.split(lambda source: bool(RESERVED.search(source)))
    return replace(kept, lead_ins=corpus.lead_ins), reserved


def cross_fitted(name, folder, cache, report):
    """A bundle fitted on every source, and each source's trials under heads that were fitted without it."""
    folds, trials = Folds(load_split(folder)[0]), Trials()
    fitter = Fitter(RECIPES[name], cache, Numerics.fastest(), report)
    batches = {drawn_on: fitter.batches(examples) for drawn_on, examples in folds.examples(RECIPES[name]).items()}

    def fitted_without(fold):
        if not (weights := cache / f"{name}-without-{fold}").exists():
            kept = [batch for drawn_on, own in batches.items() if fold not in drawn_on for batch in own]
            fitter.fit(kept).save(weights, name)
        return Bundle.load(weights)

    bundle = fitted_without(None)
    for fold in range(FOLDS):
        detector = Detector(fitted_without(fold), fitter.backbone, fitter.tokenizer)
        report(f"Reading the sources of fold {fold + 1} of {FOLDS}")
        trials.add(detector, folds.left_out(fold), THRESHOLDS[name])
    return bundle, trials


def fitted_as_in_the_paper(name, folder, cache, report):
    (kept, left_out), numerics, trials = papers_setting(load_corpus(folder)), Numerics.fastest(), Trials()
    bundle = fit(RECIPES[name], kept, cache, numerics, report)
    trials.add(Detector.of(bundle, numerics), left_out, THRESHOLDS[name])
    return bundle, trials


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("name", choices=RECIPES)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--cache", type=Path, required=True)
    options = parser.parse_args()
    fitted = fitted_as_in_the_paper if RECIPES[options.name].method == "paper" else cross_fitted
    with Progress() as progress:
        bundle, trials = fitted(options.name, options.corpus, options.cache, progress.update)
    manifest = with_thresholds(bundle.manifest, trials, THRESHOLDS[options.name])
    print(replace(bundle, manifest=manifest).save(SHIPPED_FOLDER / options.name, options.name).to_json())


if __name__ == "__main__":
    main()
