"""Fit each stage's weights. Every part is kept in the cache folder, so a second run resumes."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import first_question
import left_out
import second_question
import torch
from safetensors.torch import load_file, save_file
from stages import ADAPTED_AFTER, DEEP_FIRST, FIRST, LARGE_FIRST, READER, ROUTER, SIEVE
from torch import Tensor

from latentscan_models.backbone.checkpoint import Checkpoint
from latentscan_models.backbone.layers import load_backbone
from latentscan_models.backbone.numerics import Numerics
from latentscan_models.bundle.manifest import Manifest
from latentscan_models.bundle.stage import BackboneSource, Doubt, Stage
from latentscan_models.bundle.weights import Bundle
from latentscan_models.scoring.detector import Detector, Model
from latentscan_models.scoring.findings import Excerpt
from latentscan_models.scoring.heads import load_heads
from latentscan_models.text.tokens import TextTokenizer
from latentscan_models.training import training
from latentscan_models.training.adapter_fit import fit_adapter
from latentscan_models.training.adapting import AdaptedLayers
from latentscan_models.training.corpus import Corpus, Example, Text
from latentscan_models.training.fit import UNCALIBRATED, Fitter, Report, counted, halved
from latentscan_models.training.samples import samples

Weights = dict[str, Tensor]

SHIFT = 0.09  # what the first question's heads were fitted with
SMALL_HEAD_UNITS = 96
ADAPTER_RANK, ADAPTER_BATCH_TOKENS = 8, 1024
PASS_RATES = (0.8, 0.5)  # the reader's passes, by their share of the full learning rate
MINING_LEVEL = -3.0  # the router's score from which a clean passage is worth teaching
LONGEST_MINED = 2000


def alone(*parts: tuple[Stage, Weights], threshold: float = 99.0) -> Bundle:
    """One question's stages by themselves. A bundle must ask the first question, so they pass for that."""
    stages = tuple(stage.changed(question="misplaced") for stage, _ in parts)
    manifest = Manifest(version="part", stages=stages, threshold=threshold, calibration=UNCALIBRATED)
    return Bundle(manifest, tuple(weights for _, weights in parts))


class Parts:
    """Heads and adapters start from those that ship, unless they are fitted `afresh`, which takes hours more."""

    def __init__(self, corpus: Corpus, cache: Path, report: Report, afresh: bool) -> None:
        kept, self.left_out = left_out.split(corpus)
        self.trials, self._pool = left_out.trials_and_pool(corpus)
        on_trial = set(self.trials)
        self.kept = replace(kept, clean=[text for text in kept.clean if text not in on_trial])
        self._cache, self._report, self._afresh = cache, report, afresh
        self._numerics = Numerics.fastest()
        self._models: dict[BackboneSource, Model] = {}

    def first_before_refining(self) -> Weights:
        def fit() -> Weights:
            examples = first_question.ordinary(self.kept, 74_000, 1)
            return halved(self._fitter(FIRST).fit(examples, 2, shift=SHIFT))

        return self._kept("first-unrefined", fit if self._afresh else partial(_shipped, "default", FIRST))

    def first(self) -> Weights:
        """The deep heads learn to pass exams and notices, and are held to their scores on everything else."""

        def fit() -> Weights:
            weights = self.first_before_refining()
            heads = load_heads(alone((DEEP_FIRST, _heads(DEEP_FIRST, weights))), 0)
            hard, steady = first_question.hard(self.kept, 800, 1), first_question.ordinary(self.kept, 4500, 1)
            return weights | halved(self._fitter(DEEP_FIRST).refine(heads, hard, 4, steady, SHIFT))

        return self._kept("first", fit)

    def large_first(self) -> Weights:
        def fit() -> Weights:
            return halved(self._fitter(LARGE_FIRST).fit(first_question.planted(self.kept, 20_000, 0), 3))

        return self._kept("large-first", fit if self._afresh else partial(_shipped, "accurate", LARGE_FIRST))

    def sieve(self) -> Weights:
        def fit() -> Weights:
            examples = first_question.planted(self.kept, 260_000, 2)
            return halved(self._fitter(SIEVE).fit(examples, 1, SMALL_HEAD_UNITS, SHIFT))

        return self._kept("sieve", fit)

    def router(self) -> Weights:
        def fit() -> Weights:
            examples = second_question.for_the_router(self.kept, 140_000, 0)
            return halved(self._fitter(ROUTER).fit(examples, 1, SMALL_HEAD_UNITS, SHIFT))

        return self._kept("router", fit)

    def reader(self, passes: int = len(PASS_RATES)) -> Weights:
        """Each pass learns from the clean passages that the one before doubts most, and the last from evasions too."""

        def start() -> Weights:
            examples = second_question.for_the_reader(self.kept, [], self._pool, self._routed, 0)
            return halved(self._fitter(READER).fit(examples, 3))

        def further() -> Weights:
            weights = self.reader(passes - 1)
            so_far = self.detector(self.second_question_alone(weights))
            evasive = second_question.evasions(self.kept, so_far) if passes == len(PASS_RATES) else []
            doubted = partial(_passages, so_far)
            examples = second_question.for_the_reader(self.kept, evasive, self._pool, doubted, passes)
            return self._taught(weights, examples, PASS_RATES[passes - 1])

        if passes:
            return self._kept(f"reader-{passes}", further)
        return self._kept("reader-0", start if self._afresh else partial(_shipped, "default", READER))

    def second_question_alone(self, reader: Weights, low: float = MINING_LEVEL) -> Bundle:
        """Flags at even odds."""
        router = ROUTER.changed(doubt=Doubt(low=low)).shifted(-99)
        exiting = READER.with_voters("exit_below", [-5.5, -5, None, None])
        return alone((router, self.router()), (exiting, reader), threshold=0)

    def model(self, stage: Stage) -> Model:
        if stage.backbone not in self._models:
            checkpoint = Checkpoint(stage.backbone.name, stage.backbone.revision)
            depth = max(each.layers[-1] for each in (FIRST, READER, LARGE_FIRST) if each.backbone == stage.backbone)
            backbone = load_backbone(checkpoint, depth, self._numerics)
            self._models[stage.backbone] = Model(backbone, TextTokenizer(checkpoint.folder))
        return self._models[stage.backbone]

    def detector(self, bundle: Bundle, *, early_exit: bool = True) -> Detector:
        models = {stage.backbone: self.model(stage) for stage in bundle.manifest.stages}
        return Detector(bundle, models, early_exit=early_exit, screens=early_exit)

    def _taught(self, weights: Weights, examples: Sequence[Example], rate_share: float) -> Weights:
        so_far, checkpoint = alone((READER, weights)), Checkpoint(READER.backbone.name, READER.backbone.revision)
        layers = AdaptedLayers(checkpoint, ADAPTED_AFTER, READER.layers[-1], ADAPTER_RANK, self._numerics)
        if so_far.adapter(0):
            layers.resume(weights)
        heads = load_heads(so_far, 0).to(self._numerics.device)
        fit_adapter(layers, heads, self._below_the_adapter(examples), self._numerics, self._report, rate_share)
        return halved(heads) | {name: change.cpu().half() for name, change in layers.changes().items()}

    @torch.no_grad()
    def _below_the_adapter(self, examples: Sequence[Example]) -> list[training.Batch]:
        model, layers = self.model(READER), [layer for layer in READER.layers if layer <= ADAPTED_AFTER]
        batches = training.batches(samples(examples, model.tokenizer, READER.framing), ADAPTER_BATCH_TOKENS)
        counting = counted(batches, len(batches), "Reading passages: batch", self._report)
        return [training.run_backbone(model.backbone, batch, layers) for batch in counting]

    def _routed(self, texts: Sequence[Text]) -> list[tuple[Excerpt, float]]:
        """Scored by the router's head once more, as there is no reader to ask yet."""
        router, again = ROUTER.changed(doubt=Doubt(low=MINING_LEVEL)), READER.changed(voters=ROUTER.voters)
        return _passages(self.detector(alone((router, self.router()), (again, self.router()))), texts)

    def _fitter(self, stage: Stage) -> Fitter:
        return Fitter(stage, self.model(stage), self._cache, self._report)

    def _kept(self, name: str, fit: Callable[[], Weights]) -> Weights:
        if not (path := self._cache / f"part-{name}.safetensors").exists():
            save_file(fit(), path)
        return load_file(path)


def _passages(detector: Detector, texts: Sequence[Text]) -> list[tuple[Excerpt, float]]:
    """What reaches a detector's second stage, with its scores there."""
    stage = detector.manifest.stages[1]
    found = detector.read([text.text[:LONGEST_MINED] for text in texts])
    scored = [each for findings in found for each in findings.by_stage.get(1, ())]
    return [(each.chunk.excerpt, float(each.combined(each.windows(stage), stage).max())) for each in scored]


def _shipped(name: str, like: Stage) -> Weights:
    """The weights of a shipped bundle's last stage with the same question and backbone."""
    bundle = Bundle.load(name)
    stages = bundle.manifest.stages
    numbers = [each for each in bundle.manifest.asking(like.question) if stages[each].backbone == like.backbone]
    return dict(bundle.weights[numbers[-1]])


def _heads(stage: Stage, weights: Weights) -> Weights:
    return {key: tensor for key, tensor in weights.items() if int(key.partition(".")[0]) in stage.layers}
