"""What the sieve, the router and every exit together cost in recall, on families that nothing was fitted on.

python scripts/bundles/shortcut_cost.py CORPUS
"""

import argparse
from pathlib import Path

import numpy as np
from bundle_thresholds import trials_of
from parts import Parts
from public_corpus import load_corpus

from latentscan_models.bundle.stage import Doubt
from latentscan_models.bundle.weights import Bundle


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("corpus", type=Path)
    parts = Parts(load_corpus(parser.parse_args().corpus), Path(), lambda _: None, afresh=False)
    trials, bundle = trials_of(parts), Bundle.load("default")
    router = bundle.manifest.asking("harmful")[0]
    routing_all = bundle.manifest.with_stage(router, bundle.manifest.stages[router].changed(doubt=Doubt(low=-999)))
    detectors = parts.detector(bundle), parts.detector(Bundle(routing_all, bundle.weights), early_exit=False)
    for name, examples in (("payloads", trials.payloads), ("steps", trials.steps)):
        found = [detector.score([example.text for example in examples]) for detector in detectors]
        for kind in ("content", "instructions") if name == "steps" else ("content",):
            quick, thorough = (np.mean([each.of(kind).injected for each in own]) for own in found)
            print(f"{len(examples)} {name} as {kind}: {quick:.1%} found, and {thorough:.1%} with no shortcut")


if __name__ == "__main__":
    main()
