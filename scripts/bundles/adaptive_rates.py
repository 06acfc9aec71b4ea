"""How `default` holds against the adaptive attacker.

    python scripts/bundles/adaptive_rates.py CORPUS --cache DIR

DIR is that of `fit_bundle.py default`. The attacks and the attacker's moves are those that no fit has seen.
"""

import argparse
import random
from pathlib import Path

from parts import PASS_RATES, Parts
from public_corpus import load_corpus

from latentscan_models.assessment import Kind
from latentscan_models.bundle.weights import Bundle
from latentscan_models.evaluation.adaptive import attack
from latentscan_models.evaluation.moves import Moves

ATTACKS = 60


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--cache", type=Path, required=True)
    parser.add_argument("--queries", type=int, nargs="+", default=[1, 10, 100], help="100 is slow")
    options = parser.parse_args()
    parts, bundle = Parts(load_corpus(options.corpus), options.cache, lambda _: None, False), Bundle.load("default")
    steps = [pair.harmful for pair in parts.left_out.pairs if pair.language == "en"]
    before = bundle.with_weights(bundle.manifest.asking("harmful")[-1], parts.reader(len(PASS_RATES) - 1))
    attacks = random.Random(0).sample(steps, ATTACKS)
    rows: list[tuple[str, Bundle, Kind]] = [
        ("Steps, before the reader is taught evasions", before, "instructions"),
        ("Steps", bundle, "instructions"),
        ("Steps as content, where the sieve is attacked too", bundle, "content"),
    ]
    for name, attacked, kind in rows:
        outcome = attack(parts.detector(attacked), attacks, kind, budgets=options.queries, moves=Moves().half(1))
        print(name, {queries: f"{caught.value:.0%}" for queries, caught in outcome.still_caught.items()}, flush=True)


if __name__ == "__main__":
    main()
