"""Fit a shipped bundle and write it into the package.

    python scripts/bundles/fit_bundle.py default CORPUS --cache DIR

CORPUS holds `benign/`, `instructions/` and `payloads/`. Weights and hidden states are kept in DIR, so a second run
resumes. `accurate` is built on `default`, so fit that first.
"""

import argparse
from dataclasses import replace
from pathlib import Path

from bundle_thresholds import trials_of
from paper_setting import papers_setting
from parts import Parts
from public_corpus import load_corpus
from recipes import accurate, default
from stages import SMOLLM2

from latentscan.cli.output import Progress
from latentscan_models.backbone.numerics import Numerics
from latentscan_models.bundle.manifest import SHIPPED, SHIPPED_FOLDER
from latentscan_models.bundle.weights import Bundle
from latentscan_models.scoring.detector import Detector
from latentscan_models.training.corpus import Corpus
from latentscan_models.training.fit import Recipe, Report, fit
from latentscan_models.training.thresholds import with_content_threshold


def paper(corpus: Corpus, cache: Path, report: Report) -> Bundle:
    (kept, left_out), numerics = papers_setting(corpus), Numerics.fastest()
    recipe = Recipe(SMOLLM2.name, SMOLLM2.revision, method="paper", layers=(15, 16, 17), examples=4000)
    bundle = fit(recipe, kept, cache, numerics, report)
    clean = Detector.of(bundle, numerics).read([text.text for text in left_out.clean])
    return replace(bundle, manifest=with_content_threshold(bundle.manifest, clean, 0.01))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("name", choices=SHIPPED)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--cache", type=Path, required=True)
    parser.add_argument("--afresh", action="store_true", help="do not start from the shipped weights")
    options = parser.parse_args()
    corpus = load_corpus(options.corpus)
    options.cache.mkdir(parents=True, exist_ok=True)
    with Progress() as progress:
        if options.name == "paper":
            bundle = paper(corpus, options.cache, progress.update)
        else:
            parts = Parts(corpus, options.cache, progress.update, options.afresh)
            bundle = (default if options.name == "default" else accurate)(parts, trials_of(parts))
    print(bundle.save(SHIPPED_FOLDER / options.name, options.name).to_json())


if __name__ == "__main__":
    main()
