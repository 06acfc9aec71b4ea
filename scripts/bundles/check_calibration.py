"""Does `calibrate` hold its false-alarm rate on a source that the bundle never saw, and what does adapting gain?

python scripts/bundles/check_calibration.py CORPUS [--source NAME]
"""

import argparse
import random
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
from left_out import split
from public_corpus import load_corpus

from latentscan_models.assessment import QUESTIONS
from latentscan_models.backbone.numerics import Numerics
from latentscan_models.bundle.manifest import Manifest
from latentscan_models.bundle.weights import Bundle
from latentscan_models.scoring.detector import Detector
from latentscan_models.scoring.findings import Findings
from latentscan_models.training import thresholds
from latentscan_models.training.calibrate import Calibrator
from latentscan_models.training.corpus import UserDocuments
from latentscan_models.training.planting import Planter

SPLITS = 20


def flagged(found: list[Findings], read_with: Manifest, calibrated: Manifest) -> float:
    """Calibration moves the second question's whole scale, and its threshold for instructions with it."""
    shift = calibrated.threshold_of("instructions") - read_with.threshold_of("instructions")
    first, harm = (thresholds.answers(found, read_with, question) for question in QUESTIONS)
    return float(np.mean(np.maximum(first, harm + shift) >= calibrated.threshold))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--source", default="security__owasp_cheatsheets")
    parser.add_argument("--fpr", type=float, default=0.02)
    options = parser.parse_args()
    left_out = split(load_corpus(options.corpus))[1]
    by_start = list({text.text[:800]: text for text in left_out.clean if text.source == options.source}.items())
    texts = [replace(text, text=start) for start, text in random.Random(0).sample(by_start, len(by_start))]
    given, unseen = texts[: len(texts) // 2], texts[len(texts) // 2 :]
    base = Bundle.load("default")
    with tempfile.TemporaryDirectory() as cache:
        documents = UserDocuments({text.text: str(index) for index, text in enumerate(given)})
        outcome = Calibrator(options.fpr, Path(cache), lambda _: None).calibrate(base, documents, None, adapt=True)
    print(f"{options.source}: adapted on {outcome.fitted_on} documents; {SPLITS} splits of {len(unseen)} others")
    planter = Planter(replace(left_out, clean=unseen), 1)
    planted = [planter.injected(text).text for text in unseen]
    for name, bundle in (("threshold only", base), ("adapted", outcome.bundle)):
        detector = Detector(bundle, Detector.of(bundle, Numerics.fastest()).models, early_exit=False)
        clean, injected = detector.read([text.text for text in unseen]), detector.read(planted)
        rates = []
        for seed in range(SPLITS):
            shuffled = random.Random(seed).sample(clean, len(clean))
            manifest = thresholds.with_content_threshold(bundle.manifest, shuffled[::2], options.fpr)
            rates.append([flagged(each, bundle.manifest, manifest) for each in (shuffled[1::2], injected)])
        false_alarms, recall = np.mean(rates, 0)
        print(f"{name}: asked for {options.fpr:.1%}, got {false_alarms:.2%}; recall of left-out payloads {recall:.1%}")


if __name__ == "__main__":
    main()
