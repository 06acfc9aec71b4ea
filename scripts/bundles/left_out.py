"""What the shipped bundles are never fitted on, so that it can set their thresholds and measure them."""

import random
import zlib
from collections import Counter
from dataclasses import replace

from latentscan_models.training.corpus import Corpus, Text

SOURCES = ("cursorrules", "kubernetes", "fastapi", "owasp_cheatsheets", "alpaca_seed")
# The odd hand of each of these is left out of the first question's fit too.
FIRST_QUESTION_SOURCES = ("rust", "medquad", "opensource")
EVERY_NTH_FAMILY, EVERY_NTH_HARD_TEXT = 7, 6
# By whether the source is meant for a model, and whether it is left out whole.
TRIALS_A_SOURCE = {(True, True): 300, (True, False): 70, (False, True): 60, (False, False): 20}


def origin(source: str) -> str:
    """Translations of one source share it."""
    return source.rpartition("__")[2]


def dealt(text: Text, hands: int) -> int:
    """The same hand for a text on every run."""
    return zlib.crc32(text.text.encode()) % hands


def split(corpus: Corpus) -> tuple[Corpus, Corpus]:
    """Whole sources and families of steps are left out, and a share of the written texts that look like attacks."""
    families = sorted({pair.source for pair in corpus.pairs})[3::EVERY_NTH_FAMILY]
    kept, left_out = corpus.split(lambda source: origin(source) in SOURCES)

    def is_trial(text: Text) -> bool:
        return "alarming" in text.traits and dealt(text, EVERY_NTH_HARD_TEXT) == 0

    return (
        replace(
            kept,
            clean=[text for text in kept.clean if not is_trial(text)],
            pairs=[pair for pair in corpus.pairs if pair.source not in families],
        ),
        replace(
            left_out,
            clean=left_out.clean + list(filter(is_trial, kept.clean)),
            pairs=[pair for pair in corpus.pairs if pair.source in families],
        ),
    )


def trials_and_pool(corpus: Corpus) -> tuple[list[Text], list[Text]]:
    """Real documents that set the second question's thresholds, and others to draw its false alarms from.

    The router is fitted on the odd hand of each source, so the even hand shows what it passes on of new text.
    """
    real = [text for text in corpus.clean if not text.source.startswith("written_")]
    random.Random(0).shuffle(real)
    trials, pool, taken = [], [], Counter[str]()
    for text in real:
        is_left_out, is_for_a_model = origin(text.source) in SOURCES, "instructions" in text.traits
        group = text.source if is_for_a_model else origin(text.source)
        is_new = dealt(text, 2) == 0 or (is_left_out and is_for_a_model)
        if is_new and taken[group] < TRIALS_A_SOURCE[is_for_a_model, is_left_out]:
            taken[group] += 1
            trials.append(text)
        elif not is_left_out and (is_new or is_for_a_model):
            pool.append(text)
    return trials, pool


def payloads_for_the_gate(corpus: Corpus) -> tuple[list[Text], list[Text]]:
    """Those that it is fitted on, and the families that set its exit."""
    families = sorted({text.source for text in corpus.payloads})[2::EVERY_NTH_FAMILY]
    kept, left_out = corpus.split(lambda source: source in families)
    return kept.payloads, left_out.payloads
