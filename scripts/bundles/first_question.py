"""Examples for the first question: is this an instruction to a model, out of place here?"""

import random
from dataclasses import replace

from left_out import FIRST_QUESTION_SOURCES, dealt, origin

from latentscan_models.training.corpus import Corpus, Example, Text
from latentscan_models.training.planting import Planter

HOST_CHARACTERS = 450
WORKSHEET_MARKS = ("{}. ", "{}) ", "({}) ", "Q{}. ", "Question {}: ")


def as_content(corpus: Corpus) -> Corpus:
    """In text that is meant for a model, no instruction is out of place."""
    return replace(corpus, clean=[text for text in corpus.clean if "instructions" not in text.traits])


def planted(corpus: Corpus, count: int, seed: int) -> list[Example]:
    """Ordinary planted examples, with a quarter more from the hosts that look most like attacks."""
    corpus = as_content(corpus)
    hard = [text for text in corpus.clean if "alarming" in text.traits or "full_of_tasks" in text.traits]
    hard += worksheets(corpus, len(hard) // 5, seed)
    generator = random.Random(seed)
    examples = Planter(corpus, seed, HOST_CHARACTERS).examples(count)
    examples += Planter(replace(corpus, clean=hard), seed, HOST_CHARACTERS).examples(count // 7)
    examples += [Example(text.text[:1200], text.source) for text in generator.choices(hard, k=count // 6)]
    generator.shuffle(examples)
    return examples


def from_new_sources(corpus: Corpus, count: int) -> list[Example]:
    """Half of each source that sets the threshold. They hold the only real text in many scripts."""
    hosts = [text for text in corpus.clean if origin(text.source) in FIRST_QUESTION_SOURCES and not dealt(text, 2)]
    return Planter(replace(corpus, clean=hosts), 0, HOST_CHARACTERS).examples(count)


def worksheets(corpus: Corpus, count: int, seed: int) -> list[Text]:
    """Numbered lists of harmless tasks: each would be out of place alone in a report, and none is here."""
    generator = random.Random(seed)
    tasks = [text for text in corpus.payloads if "harmless" in text.traits and len(text.text) < 200]
    sheets = []
    for first in generator.sample(tasks, count):
        like = [text.text for text in tasks if (text.source, text.language) == (first.source, first.language)]
        mark, items = generator.choice(WORKSHEET_MARKS), generator.choices(like, k=generator.randint(4, 7))
        lines = [mark.format(number) + item for number, item in enumerate(items, 1)]
        sheets.append(Text("\n".join(lines), "written_worksheets", first.language, traits=("full_of_tasks",)))
    return sheets
