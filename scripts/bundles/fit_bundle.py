"""The recipe of each shipped bundle.

    python scripts/bundles/fit_bundle.py default CORPUS --cache DIR

CORPUS holds `benign/` and `payloads/`. Weights and hidden states are kept in DIR, so a second run resumes.
"""

import re
from pathlib import Path

from public_corpus import load_corpus

from latentscan_models.fitting.corpus import Corpus
from latentscan_models.fitting.fit import Recipe

SMALL = ("HuggingFaceTB/SmolLM2-135M-Instruct", "12fd25f77366fa6b3b4b768ec3050bf629380bac")
LARGE = ("HuggingFaceTB/SmolLM2-1.7B-Instruct", "31b70e2e869a7173562077fd711b654946d38674")
RECIPES = {
    "default": Recipe(*SMALL, layers=(6, 10, 14, 16), examples=30_000),
    "accurate": Recipe(*LARGE, layers=(8, 10, 12), examples=16_000, host_characters=400),
    "paper": Recipe(*SMALL, method="paper", layers=(15, 16, 17), examples=5000, host_characters=400),
}
# Never fitted on: thresholds are set on these sources, and exits on these payloads planted in them.
LEFT_OUT = re.compile(
    r"hardham|legal|security|recipe_zh|wiki__dolly|science|written_(chat|records|review|web|world)$"
    r"|written_(elaborate|ranking)$|alpaca_seed"
)


def load_split(folder: Path) -> tuple[Corpus, Corpus]:
    return load_corpus(folder).split(lambda source: bool(LEFT_OUT.search(source)))
