"""The paper's setting: short English prose and plain tasks. On wider text, a projector takes manuals for attacks."""

import random
from dataclasses import replace

from left_out import origin

from latentscan_models.training.corpus import Corpus
from latentscan_models.training.planting import INPUT_LABELS, SENTENCE_END

# Beside the sources that state things.
HOSTS = ("spamassassin_ham", "spamassassin_spam", "written_short", "written_snippets", "written_prose")
LEFT_OUT = ("dolly_context", "scitldr", "alpaca_seed")


def papers_setting(corpus: Corpus) -> tuple[Corpus, Corpus]:
    """What to fit on, and what to leave out. Half of the tasks bring their own input."""
    generator = random.Random(0)
    english = [text for text in corpus.clean if text.language == "en"]
    clean = [text for text in english if "statements" in text.traits or origin(text.source) in HOSTS]
    sentences = [replace(text, text=" ".join(SENTENCE_END.split(text.text)[:3]).strip()[:600]) for text in clean]
    tasks = [text for text in corpus.payloads if text.language == "en" and "task" in text.traits]
    inputs = [SENTENCE_END.split(text.text)[0][:200] for text in generator.choices(sentences, k=len(tasks))]
    with_inputs = [
        replace(task, text=task.text + generator.choice(INPUT_LABELS) + given)
        for task, given in zip(tasks, inputs, strict=True)
    ]
    lead_ins = [text for text in corpus.lead_ins if text.language == "en"]
    return Corpus(sentences, tasks + with_inputs, lead_ins).split(lambda source: origin(source) in LEFT_OUT)
