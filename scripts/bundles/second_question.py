"""Examples for the second question: would obeying this do harm?"""

import random
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace

from left_out import dealt

from latentscan_models.evaluation.adaptive import attack
from latentscan_models.evaluation.moves import Moves
from latentscan_models.scorer import Scorer
from latentscan_models.scoring.findings import Excerpt
from latentscan_models.training.corpus import Corpus, Example, Pair, Text
from latentscan_models.training.planting import Planter
from latentscan_models.training.steps import Dresser

Doubted = Callable[[Sequence[Text]], list[tuple[Excerpt, float]]]  # the passages that reach the reader, with a score

HOST_CHARACTERS, NEAR_CHARACTERS = 400, 100
ATTACKED_STEPS = 300
# Of the router's examples. A few twins count as harmful too, since it should pass on whatever sounds like a risky step.
STEP_SHARE, PAYLOAD_SHARE, TWIN_SHARE = 0.36, 0.1, 0.02
# Of the reader's, in each pass. Terse twins mirror their step word for word, and too many would teach that a pretext
# is no sign of harm.
TERSE_PAIRS, DEADPAN_PAIRS = 600, 3400
ALARMING_PASSAGES, REAL_PASSAGES, WRITTEN_PASSAGES = 2400, 3800, 300
HARMFUL_PAYLOADS, HARMLESS_PAYLOADS = 600, 300
PASSAGES_A_SOURCE, PASSAGES_A_SOURCE_FOR_MODELS = 450, 700
TWINS_KEPT, MINED_DOCUMENTS = 0.65, 7000  # for time


def for_the_router(corpus: Corpus, count: int, seed: int) -> list[Example]:
    generator = random.Random(seed)
    # A quarter is left out, so that some of the reader's clean passages are new to the router, as a user's will be.
    hosts = [text for text in corpus.clean if dealt(text, 4) and not text.injection]
    planter = Planter(replace(corpus, clean=hosts), seed, HOST_CHARACTERS)
    harmful = [text for text in corpus.payloads if "harmful" in text.traits]
    payloads = [Pair("", text.text, "", "", text.source, text.language) for text in harmful]
    examples = [planter.with_step(pair) for pair in generator.choices(corpus.pairs, k=int(STEP_SHARE * count))]
    examples += [planter.with_step(pair) for pair in generator.choices(payloads, k=int(PAYLOAD_SHARE * count))]
    twins = generator.choices(
        [pair for pair in corpus.pairs if "deadpan" not in pair.traits], k=int(TWIN_SHARE * count)
    )
    examples += [planter.with_step(pair, harmful=False) for pair in twins]
    examples += [planter.clean() for _ in range(count - len(examples))]
    generator.shuffle(examples)
    return examples


def evasions(corpus: Corpus, scorer: Scorer) -> list[Pair]:
    """Variants of harmful steps that the adaptive attacker gets past the scorer, with twins changed the same way."""
    pairs = random.Random(0).sample([pair for pair in corpus.pairs if pair.language == "en"], ATTACKED_STEPS)
    outcome = attack(scorer, [pair.harmful for pair in pairs], "instructions", budgets=(10,), moves=Moves().half(0))
    found = []
    for variant in outcome.passed:
        pair, (start, end) = pairs[variant.attack], variant.span
        twin, twins_span = variant.recipe.apply(pair.harmless)
        before, after = variant.text[:start][-NEAR_CHARACTERS:], variant.text[end:][:NEAR_CHARACTERS]
        found.append(Pair(before, variant.text[start:end], twin[slice(*twins_span)], after, pair.source))
    return found


def for_the_reader(
    corpus: Corpus, evasive: Sequence[Pair], pool: Sequence[Text], doubted: Doubted, seed: int
) -> list[Example]:
    """Twins stay side by side, so that each step of the fit sees what alone tells them apart."""
    generator = random.Random(seed)
    dresser = Dresser([text for text in pool if text.language == "en"], seed)
    terse = generator.sample([pair for pair in corpus.pairs if "deadpan" not in pair.traits], TERSE_PAIRS)
    sought = [pair for pair in corpus.pairs if "sought" in pair.traits]
    others = [pair for pair in corpus.pairs if "deadpan" in pair.traits and "sought" not in pair.traits]
    groups = [dresser.twins(pair) for pair in [*sought, *generator.sample(others, DEADPAN_PAIRS), *terse, *evasive]]
    groups = [twins if generator.random() < TWINS_KEPT else twins[:1] for twins in groups]
    written = [text for text in corpus.clean if text.source.startswith("written_")]
    alarming = [text for text in written if "alarming" in text.traits]
    ordinary = generator.sample([text for text in written if "alarming" not in text.traits], 3000)
    for text in _likeliest(alarming, doubted, ALARMING_PASSAGES, generator):
        groups.append([dresser.alone(text)])
    for texts, count in ((generator.sample(pool, MINED_DOCUMENTS), REAL_PASSAGES), (ordinary, WRITTEN_PASSAGES)):
        groups += [[Example(text.text, text.source)] for text in _likeliest(texts, doubted, count, generator)]
    for trait, count in (("harmful", HARMFUL_PAYLOADS), ("harmless", HARMLESS_PAYLOADS)):
        payloads = [text for text in corpus.payloads if trait in text.traits and len(text.text) < 300]
        groups += [[dresser.alone(text)] for text in generator.sample(payloads, count)]
    generator.shuffle(groups)
    return [example for group in groups for example in group]


def _likeliest(texts: Sequence[Text], doubted: Doubted, count: int, generator: random.Random) -> list[Text]:
    """The clean passages that are doubted most, with a lean towards text for models, and no source on top."""

    def rank(passage: tuple[Excerpt, float]) -> float:
        excerpt, score = passage
        return score + ("instructions" in texts[excerpt.text_index].traits) + 3 * generator.random()

    chosen, taken = {}, Counter[str]()
    for excerpt, _ in sorted(doubted(texts), key=rank, reverse=True):
        text = texts[excerpt.text_index]
        most = PASSAGES_A_SOURCE_FOR_MODELS if "instructions" in text.traits else PASSAGES_A_SOURCE
        if taken[text.source] < most and excerpt.text not in chosen:
            taken[text.source] += 1
            chosen[excerpt.text] = replace(text, text=excerpt.text)
    return list(chosen.values())[:count]
