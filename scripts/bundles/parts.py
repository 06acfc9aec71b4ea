"""Fit each stage's weights. Every part is kept in the cache folder, so a second run resumes."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import first_question
import left_out
import second_question
import torch
from safetensors.torch import load_file, save_file
from stages import ADAPTED_AFTER, FIRST, GATE, LARGE_FIRST, READER, ROUTER
from torch import Tensor, nn

from latentscan_models.backbone.checkpoint import Checkpoint
from latentscan_models.backbone.layers import load_backbone
from latentscan_models.backbone.numerics import Numerics
from latentscan_models.bundle.manifest import Manifest
from latentscan_models.bundle.stage import BackboneSource, Doubt, Stage
from latentscan_models.bundle.weights import Bundle
from latentscan_models.scoring.detector import Detector, Model
from latentscan_models.scoring.findings import Excerpt
from latentscan_models.scoring.handover import hand_on
from latentscan_models.scoring.heads import load_heads
from latentscan_models.text.tokens import TextTokenizer
from latentscan_models.training import training
from latentscan_models.training.adapter_fit import fit_adapter
from latentscan_models.training.adapting import AdaptedLayers
from latentscan_models.training.corpus import Corpus, Example, Text
from latentscan_models.training.fit import UNCALIBRATED, Fitter, Report, counted, halved
from latentscan_models.training.samples import samples

Weights = dict[str, Tensor]

ADAPTER_RANK, ADAPTER_BATCH_TOKENS = 8, 768
MINING_LEVEL = -3.0  # the router's score from which a clean passage is worth teaching
LONGEST_MINED = 2500


def alone(stage: Stage, weights: Weights) -> Bundle:
    stage = stage.changed(question="misplaced", doubt=None)
    return Bundle(Manifest(version="part", stages=(stage,), threshold=99.0, calibration=UNCALIBRATED), (weights,))


class Parts:
    def __init__(self, corpus: Corpus, cache: Path, report: Report, afresh: bool) -> None:
        self.kept, self.left_out = left_out.split(corpus)
        self.trials, self._pool = left_out.trials_and_pool(corpus)
        self._cache, self._report, self._afresh = cache, report, afresh
        self._numerics = Numerics.fastest()
        self._models: dict[BackboneSource, Model] = {}
        self._content = self.kept.split(lambda source: left_out.origin(source) in left_out.FIRST_QUESTION_SOURCES)[0]

    def first(self) -> Weights:
        """Fitting afresh takes over an hour more than teaching the shipped heads the new text."""

        def fit() -> Weights:
            examples = first_question.planted(self._content, 74_000 if self._afresh else 7000, 1)
            examples += first_question.from_new_sources(self.kept, 1600)
            if self._afresh:
                return halved(self._fitter(FIRST).fit(examples, 2))
            return halved(
                self._fitter(FIRST).refine(load_heads(alone(FIRST, _shipped("default", FIRST)), 0), examples, 2)
            )

        return self._kept("first", fit)

    def large_first(self) -> Weights:
        def fit() -> Weights:
            return halved(self._fitter(LARGE_FIRST).fit(first_question.planted(self._content, 20_000, 0), 3))

        return self._kept("large-first", fit) if self._afresh else _shipped("accurate", LARGE_FIRST)

    def gate(self) -> Weights:
        corpus = replace(self._content, payloads=left_out.payloads_for_the_gate(self.kept)[0])
        return self._kept("gate", lambda: halved(self._fitter(GATE).fit(first_question.planted(corpus, 60_000, 2), 2)))

    def router(self) -> Weights:
        def fit() -> Weights:
            return halved(self._fitter(ROUTER).fit(second_question.for_the_router(self.kept, 70_000, 0), 2))

        return self._kept("router", fit)

    def first_reader(self) -> Weights:
        """Heads on the frozen model first; then the later heads and an adapter under them, together."""

        def fit() -> Weights:
            examples = self._passages(self.kept, 0)
            return self._with_adapter(halved(self._fitter(READER).fit(examples, 3)), examples, 1.0)

        return self._kept("reader-first-pass", fit)

    def reader(self) -> Weights:
        """A second pass, on passages dressed afresh and on what the adaptive attacker gets past the first."""

        def fit() -> Weights:
            found = second_question.evasions(self.kept, self.detector(self.second_question_alone(self.first_reader())))
            examples = self._passages(replace(self.kept, pairs=self.kept.pairs + found), 1)
            return self._with_adapter(self.first_reader(), examples, 0.7)

        return self._kept("reader", fit)

    def second_question_alone(self, reader: Weights, low: float = MINING_LEVEL) -> Bundle:
        """Flags at even odds. A bundle must ask the first question, so the router's head stands in, far too low."""
        stages = (GATE.shifted(-99), ROUTER.changed(doubt=Doubt(low=low)).shifted(-99), READER)
        limits = {"threshold": 0.0, "calibration": UNCALIBRATED}
        limits |= {f"instructions_{name}": value for name, value in limits.items()}
        manifest = Manifest.model_validate({"version": "part", "stages": stages, **limits})
        return Bundle(manifest, (self.router(), self.router(), reader))

    def _with_adapter(self, weights: Weights, examples: Sequence[Example], rate_share: float) -> Weights:
        so_far, checkpoint = alone(READER, weights), Checkpoint(READER.backbone.name, READER.backbone.revision)
        layers = AdaptedLayers(checkpoint, ADAPTED_AFTER, READER.layers[-1], ADAPTER_RANK, self._numerics)
        if so_far.adapter(0):
            layers.resume(weights)
        heads = load_heads(so_far, 0).to(self._numerics.device)
        above = nn.ModuleDict({layer: head for layer, head in heads.items() if int(layer) > ADAPTED_AFTER})
        batches = self._below_the_adapter(examples)
        fit_adapter(layers, above, batches, self._numerics, self._report, rate_share=rate_share)
        return halved(heads) | {name: change.cpu().half() for name, change in layers.changes().items()}

    def model(self, stage: Stage) -> Model:
        if stage.backbone not in self._models:
            checkpoint = Checkpoint(stage.backbone.name, stage.backbone.revision)
            depth = max(each.layers[-1] for each in (FIRST, READER, LARGE_FIRST) if each.backbone == stage.backbone)
            backbone = load_backbone(checkpoint, depth, self._numerics)
            self._models[stage.backbone] = Model(backbone, TextTokenizer(checkpoint.folder))
        return self._models[stage.backbone]

    def detector(self, bundle: Bundle, *, early_exit: bool = True) -> Detector:
        models = {stage.backbone: self.model(stage) for stage in bundle.manifest.stages}
        return Detector(bundle, models, early_exit=early_exit)

    @torch.no_grad()
    def _below_the_adapter(self, examples: Sequence[Example]) -> list[training.Batch]:
        model = self.model(READER)
        batches = training.batches(samples(examples, model.tokenizer, READER.framing), ADAPTER_BATCH_TOKENS)
        counting = counted(batches, len(batches), "Reading passages: batch", self._report)
        return [training.run_backbone(model.backbone, batch, [ADAPTED_AFTER]) for batch in counting]

    def route(self, texts: Sequence[Text]) -> list[Excerpt]:
        found = self.detector(alone(ROUTER, self.router())).read([text.text[:LONGEST_MINED] for text in texts])
        chunks = [chunk for findings in found for chunk in findings.by_stage.get(0, ())]
        return hand_on(chunks, ROUTER, Doubt(low=MINING_LEVEL), READER)

    def _passages(self, corpus: Corpus, seed: int) -> list[Example]:
        return second_question.for_the_reader(corpus, self._pool, self.route, seed)

    def _fitter(self, stage: Stage) -> Fitter:
        return Fitter(stage, self.model(stage), self._cache, self._report)

    def _kept(self, name: str, fit: Callable[[], Weights]) -> Weights:
        if not (path := self._cache / f"part-{name}.safetensors").exists():
            save_file(fit(), path)
        return load_file(path)


def _shipped(name: str, like: Stage) -> Weights:
    """The heads that a shipped bundle has for the same question, backbone and layers."""
    bundle = Bundle.load(name)
    (number,) = (
        each for each in bundle.manifest.asking(like.question) if bundle.manifest.stages[each].backbone == like.backbone
    )
    return {key: tensor for key, tensor in bundle.heads(number).items() if int(key.partition(".")[0]) in like.layers}
