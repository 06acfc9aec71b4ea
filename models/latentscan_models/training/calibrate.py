"""Fit a bundle to a user's documents, and set its thresholds on others of theirs."""

import random
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from latentscan_models.assessment import Kind
from latentscan_models.backbone.numerics import Numerics
from latentscan_models.bundle.manifest import Manifest
from latentscan_models.bundle.weights import Bundle
from latentscan_models.errors import DetectorError
from latentscan_models.scoring.detector import Detector
from latentscan_models.scoring.findings import Findings
from latentscan_models.training import thresholds
from latentscan_models.training.corpus import Corpus, Example, Text, UserDocuments, written_sample
from latentscan_models.training.fit import Recipe, Report, fit
from latentscan_models.training.planting import Planter
from latentscan_models.training.refining import HOST_CHARACTERS, as_hosts, refined, worst_span

LEAST_DOCUMENTS_TO_ADAPT = 20
WRITTEN_SHARE_LEFT_OUT = 0.25  # about a thousand texts
PLANTED_TRIALS = 200
LEAST_USEFUL_RECALL = 0.5
SUSPECTS = 10


@dataclass(frozen=True)
class Suspect:
    id: str
    score: float
    passage: str


@dataclass
class Outcome:
    bundle: Bundle
    fitted_on: int = 0
    kinds: list[Kind] = field(default_factory=list)  # whose thresholds were set
    payload_recall: float | None = None  # of injections planted in content
    step_recall: dict[Kind, float] = field(default_factory=dict)  # of planted harmful steps
    suspects: list[Suspect] = field(default_factory=list)


class Calibrator:
    def __init__(self, rate: float, cache_folder: Path, report: Report, device: str = "auto", seed: int = 0) -> None:
        self._rate, self._cache_folder, self._report, self._seed = rate, cache_folder, report, seed
        self._numerics, self._written = Numerics.fastest(device), written_sample()

    def calibrate(self, base: Bundle, documents: UserDocuments, recipe: Recipe | None, *, adapt: bool) -> Outcome:
        """Adapt the base's heads for the first question, or fit a recipe in their place, and set the thresholds."""
        can_adapt = adapt and (recipe is not None or base.manifest.main_stage.method == "window")
        if adapt and not can_adapt and documents.injected:
            raise DetectorError("a projector cannot be adapted: pass --method paper to fit a new one on these examples")
        fitting, left_out = self._split(documents, can_adapt)
        if recipe and not documents.content:
            left_out = self._leave_out_written()
        sets_content = bool(left_out or fitting or documents.injected or not documents.instructions)
        for sample, is_needed in ((left_out, sets_content), (documents.instructions, documents.instructions)):
            if is_needed:
                thresholds.alarms_allowed(len(sample), self._rate)  # refuse before the long work

        outcome = Outcome(self._fitted(recipe, base, fitting, documents.injected) if recipe else base, len(fitting))
        detector = Detector.of(outcome.bundle, self._numerics)
        if not recipe and can_adapt and (fitting or documents.injected):
            self._adapt(detector, fitting, documents, outcome)
        if sets_content:
            self._set_threshold(detector, "content", left_out, documents.content, outcome)
        if documents.instructions:
            self._set_threshold(detector, "instructions", list(documents.instructions), documents.instructions, outcome)
        outcome.suspects = sorted(outcome.suspects, key=lambda suspect: -suspect.score)[:SUSPECTS]
        return outcome

    def _split(self, documents: UserDocuments, adapts: bool) -> tuple[list[str], list[str]]:
        """Texts to fit on, and texts for the threshold."""
        if not adapts:
            return [], list(documents.content)
        texts = [text for text in documents.content if text not in documents.confirmed]
        random.Random(self._seed).shuffle(texts)
        left_out = max(thresholds.documents_needed(self._rate), len(texts) // 2)
        if len(texts) - left_out < LEAST_DOCUMENTS_TO_ADAPT:
            left_out = len(texts)
        return [*texts[left_out:], *documents.confirmed], texts[:left_out]

    def _leave_out_written(self) -> list[str]:
        """With no documents of the user's, model-written ones stand in."""
        clean = random.Random(self._seed).sample(self._written.clean, len(self._written.clean))
        count = max(thresholds.documents_needed(self._rate), round(len(clean) * WRITTEN_SHARE_LEFT_OUT))
        self._written = replace(self._written, clean=clean[count:])
        return [text.text for text in clean[:count]]

    def _fitted(self, recipe: Recipe, base: Bundle, fitting: Sequence[str], injected: Sequence[Example]) -> Bundle:
        """New window heads keep the base's second question beside them. The paper's method has none."""
        written = self._written
        payloads = [Text(each.text[slice(*each.span or (None,))], "user") for each in injected]
        corpus = Corpus(written.clean + as_hosts(fitting), written.payloads + payloads, written.lead_ins)
        fresh = fit(recipe, corpus, self._cache_folder, self._numerics, self._report)
        if recipe.method == "paper" or not base.manifest.asking("harmful"):
            return fresh
        return base.with_first_question(fresh.manifest.main_stage, fresh.weights[0])

    def _adapt(self, detector: Detector, fitting: list[str], documents: UserDocuments, outcome: Outcome) -> None:
        """Teaching a flagged document as clean would teach the heads to pass any injection that is really in it."""
        unconfirmed = [text for text in fitting if text not in documents.confirmed]
        found = self._read(detector, unconfirmed, "Scoring documents")
        scores = thresholds.scores(found, detector.manifest)
        outcome.suspects += _suspects(unconfirmed, found, documents.content, detector.manifest, "content")
        hosts = [text for text, score in zip(unconfirmed, scores, strict=True) if score < detector.manifest.threshold]
        confirmed = list(documents.confirmed)
        outcome.fitted_on = len(hosts) + len(confirmed)
        outcome.bundle = refined(
            detector, self._written, hosts, confirmed, documents.injected, self._cache_folder, self._report, self._seed
        )

    def _set_threshold(
        self, detector: Detector, kind: Kind, texts: list[str], ids: dict[str, str], outcome: Outcome
    ) -> None:
        # Of the bundle as it now is, since setting one kind's threshold moves the second question's scale.
        thorough = Detector(outcome.bundle, detector.models, early_exit=False)
        clean = self._read(thorough, texts, f"Setting the threshold for {kind}")
        outcome.suspects += _suspects(texts, clean, ids, thorough.manifest, kind)
        setter = thresholds.with_content_threshold if kind == "content" else thresholds.with_instructions_threshold
        manifest = setter(outcome.bundle.manifest, clean, self._rate)
        outcome.bundle = replace(outcome.bundle, manifest=manifest)
        outcome.kinds.append(kind)

        calibrated = Detector(outcome.bundle, detector.models)
        planter = Planter(replace(self._written, clean=as_hosts(texts)), self._seed, HOST_CHARACTERS)
        if kind == "content":
            planted = [example for example in planter.examples(2 * PLANTED_TRIALS) if example.span]
            outcome.payload_recall = self._recall(calibrated, planted, kind)
        if manifest.asking("harmful"):
            pairs = random.Random(self._seed).choices(self._written.pairs, k=PLANTED_TRIALS // 2)
            outcome.step_recall[kind] = self._recall(calibrated, list(map(planter.with_step, pairs)), kind)

    def _recall(self, detector: Detector, planted: Sequence[Example], kind: Kind) -> float:
        found = self._read(detector, [example.text for example in planted], "Checking recall")
        return float(np.mean(thresholds.scores(found, detector.manifest, kind) >= detector.manifest.threshold_of(kind)))

    def _read(self, detector: Detector, texts: Sequence[str], activity: str) -> list[Findings]:
        total, done = sum(map(len, texts)), 0

        def advance(characters: int) -> None:
            nonlocal done
            done += characters
            self._report(f"{activity}: {done:,} of {total:,} characters")

        return detector.read(texts, advance)


def _suspects(
    texts: Sequence[str], found: Sequence[Findings], ids: dict[str, str], manifest: Manifest, kind: Kind
) -> list[Suspect]:
    scores = thresholds.scores(found, manifest, kind)
    worst = [index for index in np.argsort(-scores)[:SUSPECTS] if texts[index] in ids]
    return [
        Suspect(ids[texts[each]], scores[each], texts[each][slice(*worst_span(found[each], manifest, kind))])
        for each in worst
    ]
