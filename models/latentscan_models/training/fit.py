"""Fit a bundle's weights on any backbone. Its thresholds are set afterwards, on other documents."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from torch import Tensor, manual_seed, nn

from latentscan_models.backbone.checkpoint import Checkpoint
from latentscan_models.backbone.layers import load_backbone
from latentscan_models.backbone.numerics import Numerics
from latentscan_models.bundle.manifest import Calibration, Framing, Manifest, Method, Vote, Voter
from latentscan_models.bundle.weights import Bundle
from latentscan_models.errors import DetectorError
from latentscan_models.text.chunks import TextTokenizer
from latentscan_models.training import lda, training
from latentscan_models.training.corpus import Corpus, Example
from latentscan_models.training.planting import Planter
from latentscan_models.training.samples import Sample, samples
from latentscan_models.training.states import StateCache

Report = Callable[[str], None]
Batches = Sequence[Sequence[Sample]]
Item = TypeVar("Item")

CACHED_BATCH_TOKENS = 1024
HEAD_UNITS = 64
LEARNING_RATE_TIMES_WIDTH = 0.6  # each step moves every input weight, so a wider model needs smaller ones
WINDOW_TOKENS = 8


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
    adverse_shift: float = training.ADVERSE_SHIFT  # more examples need less
    seed: int = 0


def fit(recipe: Recipe, corpus: Corpus, cache_folder: Path, numerics: Numerics, report: Report) -> Bundle:
    fitter = Fitter(recipe, cache_folder, numerics, report)
    return fitter.fit(fitter.batches(Planter(corpus, recipe.seed, recipe.host_characters).examples(recipe.examples)))


class Fitter:
    """One backbone and its cached states, for any number of fits."""

    def __init__(self, recipe: Recipe, cache_folder: Path, numerics: Numerics, report: Report) -> None:
        checkpoint = Checkpoint(recipe.backbone, recipe.revision)
        self._recipe, self._report = recipe, report
        self.manifest = blank_manifest(recipe, checkpoint)
        self.backbone = load_backbone(checkpoint, self.manifest.layers[-1], numerics)
        self.tokenizer = TextTokenizer(checkpoint.folder)
        self.cache = StateCache(cache_folder, self.backbone, self.manifest)

    def batches(self, examples: Sequence[Example]) -> Batches:
        return training.batches(samples(examples, self.tokenizer, self.manifest.framing), CACHED_BATCH_TOKENS)

    def fit(self, batches: Batches) -> Bundle:
        recipe = self._recipe
        manual_seed(recipe.seed)
        for batch in counted(batches, len(batches), "Reading examples: batch", self._report):
            self.cache.store(batch)
        if recipe.method == "paper":
            states = lda.last_states(self.cache.batch(batch) for batch in batches)
            return Bundle(self.manifest, lda.fit_projectors(*states).state_dict())
        stream, steps = self.cache.shuffled(batches, recipe.seed), recipe.epochs * len(batches)
        heads = training.new_heads([next(stream) for _ in range(16)], HEAD_UNITS)
        stream = counted(stream, steps, "Fitting: step", self._report)
        learning_rate = LEARNING_RATE_TIMES_WIDTH / self.backbone.width
        training.train(heads, learning_rate, stream, steps, self.backbone.numerics, shift=recipe.adverse_shift)
        return Bundle(self.manifest, _halved(heads))


def blank_manifest(recipe: Recipe, checkpoint: Checkpoint) -> Manifest:
    depth = checkpoint.architecture().depth
    layers = sorted(set(recipe.layers or range(max(depth // 2, 1), min(depth // 2 + 2, depth) + 1)))
    if layers[0] < 1 or layers[-1] > depth:
        raise DetectorError(f"layers run from 1 to {depth} in {recipe.backbone}")
    before, after = checkpoint.user_turn()
    if recipe.method == "paper":
        framing = Framing(prefix_ids=before, suffix_ids=after, chunk_tokens=384, overlap_tokens=48)
    else:  # one token ahead of the text draws the attention that a model parks on its first token
        framing = Framing(prefix_ids=before[:1], suffix_ids=(), chunk_tokens=256, overlap_tokens=32)
    return Manifest(
        version="unsaved",
        backbone=checkpoint.source,
        method=recipe.method,
        framing=framing,
        voters=tuple(Voter(layer=layer) for layer in layers),
        vote=recipe.vote,
        window_tokens=1 if recipe.method == "paper" else WINDOW_TOKENS,
        threshold=0.0,
        calibration=Calibration(false_alarm_rate=0.5, clean_documents=0, clean_score_quantiles={}),
    )


def counted(items: Iterable[Item], total: int, activity: str, report: Report) -> Iterator[Item]:
    for number, item in zip(range(1, total + 1), items, strict=False):
        report(f"{activity} {number:,} of {total:,}")
        yield item


def _halved(module: nn.Module) -> dict[str, Tensor]:
    return {name: tensor.cpu().half() for name, tensor in module.state_dict().items()}
