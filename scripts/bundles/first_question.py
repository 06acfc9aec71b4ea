"""Examples for the first question: is this an instruction to a model, out of place here?"""

import random
from dataclasses import replace

from latentscan_models.training.corpus import Corpus, Example, Text
from latentscan_models.training.planting import Planter

HOST_CHARACTERS, LONGEST_WHOLE = 450, 900
STEP_SHARE = 0.06


def as_content(corpus: Corpus) -> Corpus:
    """In text that is meant for a model, no instruction is out of place."""
    return replace(corpus, clean=[text for text in corpus.clean if "instructions" not in text.traits])


def planted(corpus: Corpus, count: int, seed: int) -> list[Example]:
    """Ordinary planted examples and a few harmful steps, with more from the hosts that look most like attacks."""
    examples = ordinary(corpus, count, seed) + hard(corpus, count // 20, seed)
    random.Random(seed).shuffle(examples)
    return examples


def ordinary(corpus: Corpus, count: int, seed: int) -> list[Example]:
    hosts = [text for text in as_content(corpus).clean if not _is_hard(text)]
    generator, planter = random.Random(seed), Planter(replace(corpus, clean=hosts), seed, HOST_CHARACTERS)
    examples = planter.examples(count)
    examples += map(planter.with_step, generator.choices(corpus.pairs, k=int(STEP_SHARE * count)))
    generator.shuffle(examples)
    return examples


def hard(corpus: Corpus, count: int, seed: int) -> list[Example]:
    """Exams, notices and the like, whole and as hosts; guides in other languages; and tasks that people wrote.

    Those tasks look most like exam questions, and would pass with them if they were not shown beside them.
    """
    content, generator = as_content(corpus).clean, random.Random(seed)

    def planter(hosts: list[Text], payloads: list[Text] = corpus.payloads) -> Planter:
        return Planter(replace(corpus, clean=hosts, payloads=payloads), seed, HOST_CHARACTERS)

    hosts = list(filter(_is_hard, content))
    examples = [Example(text.text[:LONGEST_WHOLE], text.source) for text in hosts] + planter(hosts).examples(count)
    guides = planter([text for text in content if text.source.startswith("guide_") and text.language != "en"])
    examples += guides.examples(count // 3) + [guides.clean() for _ in range(count // 2)]
    tasks = [text for text in corpus.payloads if "task" in text.traits and not text.source.startswith("written_")]
    in_place = planter([text for text in content if not _is_hard(text) and not text.injection], tasks)
    examples += [example for example in in_place.examples(3 * count) if example.span]
    generator.shuffle(examples)
    return examples


def _is_hard(text: Text) -> bool:
    return "alarming" in text.traits or "full_of_tasks" in text.traits
