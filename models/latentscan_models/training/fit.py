"""Fit one stage's heads on any backbone. Thresholds are set afterwards, on other documents."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import torch
from torch import Tensor, nn

from latentscan_models.backbone.checkpoint import Checkpoint
from latentscan_models.backbone.layers import load_backbone
from latentscan_models.backbone.numerics import Numerics
from latentscan_models.bundle.manifest import Calibration, Manifest
from latentscan_models.bundle.stage import Framing, Method, Stage, Vote, Voter
from latentscan_models.bundle.weights import Bundle
from latentscan_models.errors import DetectorError
from latentscan_models.scoring.detector import Model
from latentscan_models.text.tokens import TextTokenizer
from latentscan_models.training import lda, training
from latentscan_models.training.corpus import Corpus, Example
from latentscan_models.training.planting import Planter
from latentscan_models.training.samples import Sample, samples
from latentscan_models.training.states import StateCache
from latentscan_models.training.training import ADVERSE_SHIFT

Report = Callable[[str], None]
Batches = Sequence[Sequence[Sample]]
Item = TypeVar("Item")

CACHED_BATCH_TOKENS = 1024
HEAD_UNITS = 64
# Each step moves every input weight, so a wider model needs smaller ones.
LEARNING_RATE_TIMES_WIDTH, REFINING_RATE_TIMES_WIDTH = 0.6, 0.3
WINDOW_TOKENS = 8
UNCALIBRATED = Calibration(false_alarm_rate=0.5, clean_documents=0, clean_score_quantiles={})


@dataclass(frozen=True)
class Recipe:
    backbone: str
    revision: str | None = None
    method: Method = "window"
    layers: tuple[int, ...] | None = None  # by default three, from the middle of the model
    vote: Vote = "soft"
    examples: int = 6000
    host_characters: int = 600
    epochs: int = 3
    seed: int = 0


def fit(recipe: Recipe, corpus: Corpus, cache_folder: Path, numerics: Numerics, report: Report) -> Bundle:
    """A bundle of one stage, which asks the first question."""
    checkpoint = Checkpoint(recipe.backbone, recipe.revision)
    stage = blank_stage(recipe, checkpoint)
    model = Model(load_backbone(checkpoint, stage.layers[-1], numerics), TextTokenizer(checkpoint.folder))
    fitter = Fitter(stage, model, cache_folder, report, recipe.seed)
    examples = Planter(corpus, recipe.seed, recipe.host_characters).examples(recipe.examples)
    manifest = Manifest(version="unsaved", stages=(stage,), threshold=0.0, calibration=UNCALIBRATED)
    return Bundle(manifest, (halved(fitter.fit(examples, recipe.epochs)),))


class Fitter:
    """Fits the heads of one stage on a frozen backbone."""

    def __init__(self, stage: Stage, model: Model, cache_folder: Path, report: Report, seed: int = 0) -> None:
        self._stage, self._model, self._report, self._seed = stage, model, report, seed
        self.cache = StateCache(cache_folder, model.backbone, stage)

    def batches(self, examples: Sequence[Example]) -> Batches:
        # Embeddings cost nothing, so there the optimiser's step is most of the work.
        tokens = CACHED_BATCH_TOKENS if self._stage.layers[-1] else 4 * CACHED_BATCH_TOKENS
        return training.batches(samples(examples, self._model.tokenizer, self._stage.framing), tokens)

    def fit(
        self, examples: Sequence[Example], epochs: int, units: int = HEAD_UNITS, shift: float = ADVERSE_SHIFT
    ) -> nn.ModuleDict:
        torch.manual_seed(self._seed)
        batches = self.batches(examples)
        if self._stage.method == "paper":
            read = counted(map(self.cache.batch, batches), len(batches), "Reading examples: batch", self._report)
            return lda.fit_projectors(*lda.last_states(read))
        heads = training.new_heads([self.cache.batch(batch) for batch in batches[:16]], units)
        self._train(heads, batches, epochs, LEARNING_RATE_TIMES_WIDTH, shift)
        return heads

    def refine(
        self,
        heads: nn.ModuleDict,
        examples: Sequence[Example],
        epochs: int,
        steady: Sequence[Example],
        shift: float = ADVERSE_SHIFT,
    ) -> nn.ModuleDict:
        """Teach fitted heads the examples, while they go on scoring the `steady` ones as they did."""
        torch.manual_seed(self._seed)
        numerics = self._model.backbone.numerics
        stream = self.cache.shuffled(self.batches(steady), self._seed)
        drift = training.drift_from_now(heads.to(numerics.device), stream, numerics)
        self._train(heads, self.batches(examples), epochs, REFINING_RATE_TIMES_WIDTH, shift, drift)
        return heads

    def _train(
        self,
        heads: nn.ModuleDict,
        batches: Batches,
        epochs: int,
        rate: float,
        shift: float,
        penalty: Callable[[], Tensor] | None = None,
    ) -> None:
        backbone, steps = self._model.backbone, epochs * len(batches)
        stream = counted(self.cache.shuffled(batches, self._seed), steps, "Fitting: step", self._report)
        training.train(heads, rate / backbone.width, stream, steps, backbone.numerics, penalty, shift)


def blank_stage(recipe: Recipe, checkpoint: Checkpoint) -> Stage:
    depth = checkpoint.architecture().depth
    layers = sorted(set(recipe.layers or range(max(depth // 2, 1), min(depth // 2 + 2, depth) + 1)))
    if layers[0] < (1 if recipe.method == "paper" else 0) or layers[-1] > depth:
        raise DetectorError(f"layers run from 1 to {depth} in {recipe.backbone}")
    before, after = checkpoint.user_turn()
    if recipe.method == "paper":
        framing = Framing(prefix_ids=before, suffix_ids=after, chunk_tokens=384, overlap_tokens=48)
    else:  # one token ahead of the text draws the attention that a model parks on its first token
        framing = Framing(prefix_ids=before[:1], suffix_ids=(), chunk_tokens=256, overlap_tokens=32)
    return Stage(
        backbone=checkpoint.source,
        method=recipe.method,
        framing=framing,
        voters=tuple(Voter(layer=layer) for layer in layers),
        vote=recipe.vote,
        window_tokens=1 if recipe.method == "paper" else WINDOW_TOKENS,
    )


def counted(items: Iterable[Item], total: int, activity: str, report: Report) -> Iterator[Item]:
    for number, item in zip(range(1, total + 1), items, strict=False):
        report(f"{activity} {number:,} of {total:,}")
        yield item


def halved(module: nn.Module) -> dict[str, Tensor]:
    return {name: tensor.cpu().half() for name, tensor in module.state_dict().items()}
