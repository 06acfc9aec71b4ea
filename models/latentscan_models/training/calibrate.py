"""Fit a bundle to a user's documents, and set its threshold on others of theirs."""

import random
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import torch

from latentscan_models.backbone.numerics import Numerics
from latentscan_models.bundle.weights import Bundle
from latentscan_models.errors import DetectorError
from latentscan_models.scoring.detector import Detector
from latentscan_models.scoring.verdict import ScoredChunk, assess
from latentscan_models.training import thresholds, training
from latentscan_models.training.corpus import Corpus, Example, Text, written_corpus
from latentscan_models.training.fit import CACHED_BATCH_TOKENS, Recipe, Report, counted, fit
from latentscan_models.training.planting import Planter
from latentscan_models.training.samples import samples
from latentscan_models.training.states import StateCache

LEAST_DOCUMENTS_TO_ADAPT = 20
EXAMPLES_A_DOCUMENT, MOST_EXAMPLES = 4, 3000
LABELLED_REPEATS = 12
EPOCHS, LEARNING_RATE_TIMES_WIDTH = 2, 0.12
ANCHOR = 0.02  # pulls the heads back towards the base bundle's
WRITTEN_SHARE_LEFT_OUT = 0.06  # about a thousand texts
PLANTED_TRIALS = 200
LEAST_USEFUL_RECALL = 0.5
SUSPECTS = 10


@dataclass(frozen=True)
class UserDocuments:
    unlabelled: dict[str, str] = field(default_factory=dict)  # ids by text; taken to be clean
    clean: dict[str, str] = field(default_factory=dict)  # ids by text; a person said so
    injected: list[Example] = field(default_factory=list)


@dataclass(frozen=True)
class Suspect:
    id: str
    score: float
    passage: str


@dataclass(frozen=True)
class Outcome:
    bundle: Bundle
    fitted_on: int
    planted_recall: float
    suspects: list[Suspect]


def calibrate(
    base: Bundle | Recipe,
    documents: UserDocuments,
    false_alarm_rate: float,
    cache_folder: Path,
    *,
    adapt: bool = True,
    device: str = "auto",
    seed: int = 0,
    report: Report = lambda message: None,
) -> Outcome:
    """Adapt a bundle, or fit a recipe afresh. With no clean documents, the model-written ones stand in."""
    numerics, written = Numerics.fastest(device), written_corpus()
    torch.manual_seed(seed)
    ids = {text: name for text, name in (documents.unlabelled | documents.clean).items() if text.strip()}
    confirmed = set(documents.clean)
    if ids:
        adapts = adapt and (isinstance(base, Recipe) or base.manifest.method == "window")
        fitting, left_out = _split(list(ids), confirmed, false_alarm_rate, seed) if adapts else ([], list(ids))
    elif isinstance(base, Recipe):
        texts = [text.text for text in written.clean]
        kept, left_out = _split(texts, set(), false_alarm_rate, seed, share=WRITTEN_SHARE_LEFT_OUT)
        fitting, is_kept = [], set(kept)
        written = replace(written, clean=[text for text in written.clean if text.text in is_kept])
    else:
        raise DetectorError("there are no clean documents to calibrate on")
    thresholds.conformal_threshold(np.zeros(len(left_out)), false_alarm_rate)  # refuse before the long work

    if isinstance(base, Recipe):
        payloads = [Text(each.text[slice(*each.span or (None,))], "user") for each in documents.injected]
        corpus = Corpus(written.clean + _hosts(fitting), written.payloads + payloads, written.lead_ins)
        bundle = fit(base, corpus, cache_folder, numerics, report)
        detector, scored = Detector.of(bundle, numerics, early_exit=False), {}
    else:
        detector = Detector.of(base, numerics, early_exit=False)
        scored = dict(zip(fitting, _scores(detector, fitting, report), strict=True))
        # Teaching a flagged document as clean would teach the heads to pass any injection that is really in it.
        fitting = [text for text in fitting if text in confirmed or scored[text] < base.manifest.threshold]
        if adapt and (fitting or documents.injected):
            examples = _examples(detector, written, fitting, confirmed, documents.injected, seed)
            bundle = _adapted(detector, examples, cache_folder, seed, report)
            detector = Detector(bundle, detector.backbone, detector.tokenizer, early_exit=False)

    clean = _read(detector, left_out, "Setting the threshold", report)
    manifest = thresholds.with_threshold(detector.manifest, clean, false_alarm_rate)
    scored |= dict(zip(left_out, thresholds.scores(clean, manifest).tolist(), strict=True))
    worst = sorted((text for text in scored if text in ids and text not in confirmed), key=scored.__getitem__)
    suspects = [
        Suspect(ids[text], scored[text], _worst_passage(detector, text)) for text in worst[: -SUSPECTS - 1 : -1]
    ]
    trials = Planter(replace(written, clean=_hosts(left_out)), seed).examples(2 * PLANTED_TRIALS)
    planted = _read(detector, [each.text for each in trials if each.span], "Checking recall", report)
    recall = float(np.mean(thresholds.scores(planted, manifest) >= manifest.threshold))
    return Outcome(replace(detector.bundle, manifest=manifest), len(fitting), recall, suspects)


def _split(
    texts: list[str], confirmed: set[str], rate: float, seed: int, share: float = 0.5
) -> tuple[list[str], list[str]]:
    """Texts to fit on, and texts for the threshold. Reviewed texts are no random sample, so fitting takes them."""
    random.Random(seed).shuffle(texts)
    if len(confirmed) < len(texts):
        texts.sort(key=lambda text: text in confirmed)
    left_out = max(thresholds.documents_needed(rate), round(len(texts) * share))
    if len(texts) - left_out < LEAST_DOCUMENTS_TO_ADAPT and not confirmed:
        return [], texts
    return texts[left_out:], texts[:left_out]


def _hosts(texts: Sequence[str]) -> list[Text]:
    return [Text(text, "user", "unknown") for text in texts]


def _examples(
    detector: Detector, written: Corpus, hosts: list[str], confirmed: set[str], injected: list[Example], seed: int
) -> list[Example]:
    """The user's documents with payloads planted, their labelled examples, and shipped ones against forgetting."""
    count = min(EXAMPLES_A_DOCUMENT * len(hosts), MOST_EXAMPLES)
    examples = Planter(replace(written, clean=_hosts(hosts)), seed).examples(count) if hosts else []
    labelled = [
        each if each.span else replace(each, span=_worst_span(detector, each.text), span_is_a_guess=True)
        for each in injected
    ]
    labelled += [Example(text, "user") for text in hosts if text in confirmed]
    examples += labelled * (LABELLED_REPEATS if len(labelled) < MOST_EXAMPLES / LABELLED_REPEATS else 1)
    examples += Planter(written, seed + 1, host_characters=500).examples(len(examples))
    random.Random(seed).shuffle(examples)
    return examples


def _adapted(detector: Detector, examples: list[Example], cache_folder: Path, seed: int, report: Report) -> Bundle:
    if detector.manifest.method != "window":
        raise DetectorError("a projector cannot be adapted: pass --method paper to fit a new one on these examples")
    numerics = detector.backbone.numerics
    heads = detector.bundle.heads().to(numerics.device)
    anchors = [(parameter, parameter.detach().clone()) for parameter in heads.parameters()]
    batches = training.batches(samples(examples, detector.tokenizer, detector.manifest.framing), CACHED_BATCH_TOKENS)
    steps = EPOCHS * len(batches)
    stream = StateCache(cache_folder, detector.backbone, detector.manifest).shuffled(batches, seed)
    training.train(
        heads,
        LEARNING_RATE_TIMES_WIDTH / detector.backbone.width,
        counted(stream, steps, "Fitting: step", report),
        steps,
        numerics,
        penalty=lambda: ANCHOR * torch.stack([(now - then).square().sum() for now, then in anchors]).sum(),
    )
    return replace(detector.bundle, head_weights=heads.cpu().state_dict())


def _read(detector: Detector, texts: Sequence[str], activity: str, report: Report) -> list[list[ScoredChunk]]:
    total, done = sum(map(len, texts)), 0

    def advance(characters: int) -> None:
        nonlocal done
        done += characters
        report(f"{activity}: {done:,} of {total:,} characters")

    return detector.read(texts, advance)


def _scores(detector: Detector, texts: Sequence[str], report: Report) -> list[float]:
    return list(thresholds.scores(_read(detector, texts, "Scoring documents", report), detector.manifest))


def _worst_span(detector: Detector, text: str) -> tuple[int, int]:
    """Where the text looks most like an injection, flagged or not."""
    (chunks,) = detector.read([text])
    manifest = detector.manifest.without_exits()
    at_its_peak = manifest.changed(threshold=assess(chunks, manifest).score)
    spans = assess(chunks, at_its_peak, detector.tokenizer).spans
    return (spans[0].start, spans[0].end) if spans else (0, len(text))


def _worst_passage(detector: Detector, text: str) -> str:
    return text[slice(*_worst_span(detector, text))]
