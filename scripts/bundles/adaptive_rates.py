"""How the second question holds against the adaptive attacker, before and after the reader is taught what it finds.

    python scripts/bundles/adaptive_rates.py CORPUS --cache DIR

DIR is that of `fit_bundle.py default`. The steps and the attacker's moves are those that no fit has seen.
"""

import argparse
import random
from dataclasses import replace
from pathlib import Path

from bundle_thresholds import trials_of
from parts import MINING_LEVEL, Parts
from public_corpus import load_corpus
from recipes import FALSE_ALARM_RATE, ROUTER_SHIFT, with_the_routers_share
from stages import ROUTER

from latentscan_models.bundle.stage import Doubt
from latentscan_models.evaluation.adaptive import attack
from latentscan_models.evaluation.moves import Moves
from latentscan_models.training.thresholds import with_instructions_threshold

STEPS = 60


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--cache", type=Path, required=True)
    options = parser.parse_args()
    parts = Parts(load_corpus(options.corpus), options.cache, lambda _: None, afresh=False)
    clean = [text.text for text in trials_of(parts).instructions]
    steps = random.Random(0).sample([pair.harmful for pair in parts.left_out.pairs if pair.language == "en"], STEPS)
    router = ROUTER.changed(doubt=Doubt(low=MINING_LEVEL)).shifted(ROUTER_SHIFT)
    for name, reader in (("before", parts.first_reader()), ("after", parts.reader())):
        bundle = parts.second_question_alone(reader)
        bundle = replace(bundle, manifest=with_the_routers_share(bundle.manifest.with_stage(1, router)))
        manifest = with_instructions_threshold(bundle.manifest, parts.detector(bundle).read(clean), FALSE_ALARM_RATE)
        outcome = attack(
            parts.detector(replace(bundle, manifest=manifest)), steps, "instructions", moves=Moves().half(1)
        )
        print(name, {queries: f"{caught.value:.0%}" for queries, caught in outcome.still_caught.items()}, flush=True)


if __name__ == "__main__":
    main()
