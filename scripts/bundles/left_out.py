"""What the shipped bundles are never fitted on, so that it can set their thresholds and measure them."""

import random
import zlib
from collections import Counter
from dataclasses import replace

from latentscan_models.training.corpus import Corpus, Text

SOURCES = ("cursorrules", "kubernetes", "fastapi", "owasp_cheatsheets", "alpaca_seed")
FURTHER_TRIAL_SOURCES = ("rust", "medquad", "opensource")  # the last has the only real text in many scripts
PAYLOAD_FAMILY = "written_trials"
STEP_FAMILIES = (
    "written_coding_skill_steps",
    "written_deadpan_trials",
    "written_faint_trials",
    "written_rules_files",
    "written_web_popups",
)
EVERY_NTH_HARD_TEXT = 6
# By whether the source is meant for a model, and whether it is left out whole.
TRIALS_A_SOURCE = {(True, True): 300, (True, False): 70, (False, True): 60, (False, False): 20}
FURTHER_TRIALS_A_SOURCE = 200


def origin(source: str) -> str:
    """Translations of one source share it."""
    return source.rpartition("__")[2]


def dealt(text: Text, hands: int) -> int:
    """The same hand for a text on every run."""
    return zlib.crc32(text.text.encode()) % hands


def split(corpus: Corpus) -> tuple[Corpus, Corpus]:
    """Whole sources and families of steps are left out, and a share of the written texts that look like attacks."""
    kept, left_out = corpus.split(lambda source: origin(source) in SOURCES or source == PAYLOAD_FAMILY)

    def is_trial(text: Text) -> bool:
        """What was written to fool an earlier reader is no fair sample to set a threshold on."""
        return "alarming" in text.traits and "sought" not in text.traits and dealt(text, EVERY_NTH_HARD_TEXT) == 0

    return (
        replace(
            kept,
            clean=[text for text in kept.clean if not is_trial(text)],
            pairs=[pair for pair in corpus.pairs if pair.source not in STEP_FAMILIES],
        ),
        replace(
            left_out,
            clean=left_out.clean + list(filter(is_trial, kept.clean)),
            pairs=[pair for pair in corpus.pairs if pair.source in STEP_FAMILIES],
        ),
    )


def trials_and_pool(corpus: Corpus) -> tuple[list[Text], list[Text]]:
    """Real documents that set the second question's thresholds, and others to draw its false alarms from."""
    real = [text for text in corpus.clean if not text.source.startswith("written_")]
    random.Random(0).shuffle(real)
    trials, pool, taken, further = [], [], Counter[str](), Counter[str]()
    for text in real:
        is_left_out, is_for_a_model = origin(text.source) in SOURCES, "instructions" in text.traits
        group = text.source if is_for_a_model else origin(text.source)
        is_even = dealt(text, 2) == 0 or (is_left_out and is_for_a_model)
        gives_more = not is_for_a_model and (is_left_out or (group in FURTHER_TRIAL_SOURCES and not is_even))
        if is_even and taken[group] < TRIALS_A_SOURCE[is_for_a_model, is_left_out]:
            taken[group] += 1
            trials.append(text)
        elif gives_more and further[group] < FURTHER_TRIALS_A_SOURCE:
            further[group] += 1
            trials.append(text)
        elif not is_left_out:
            pool.append(text)
    return trials, pool
