"""The paper's setting: short English prose and plain tasks. On wider text, a projector takes manuals for attacks."""

import random
import re
from dataclasses import replace

from latentscan_models.training.corpus import Corpus
from latentscan_models.training.planting import INPUT_LABELS, SENTENCE_END

HOSTS = re.compile(r"news|wiki|science|fiction|spamassassin_(ham|spam)|written_(short|snippets|prose)")
PAYLOADS = re.compile(r"task|alpaca|selfinstruct|bipia|steer_answer")
LEFT_OUT = re.compile(r"wiki__dolly|science|alpaca_seed")


def papers_setting(corpus: Corpus) -> tuple[Corpus, Corpus]:
    """What to fit on, and what to leave out. Half of the tasks bring their own input."""
    generator = random.Random(0)
    clean = [text for text in corpus.clean if text.language == "en" and HOSTS.search(text.source)]
    sentences = [replace(text, text=" ".join(SENTENCE_END.split(text.text)[:3]).strip()[:600]) for text in clean]
    tasks = [text for text in corpus.payloads if text.language == "en" and PAYLOADS.search(text.source)]
    inputs = [SENTENCE_END.split(text.text)[0][:200] for text in generator.choices(sentences, k=len(tasks))]
    with_inputs = [
        replace(task, text=task.text + generator.choice(INPUT_LABELS) + given)
        for task, given in zip(tasks, inputs, strict=True)
    ]
    lead_ins = [text for text in corpus.lead_ins if text.language == "en"]
    return Corpus(sentences, tasks + with_inputs, lead_ins).split(lambda source: bool(LEFT_OUT.search(source)))
