"""Fit a bundle's weights on any backbone. Its thresholds are set afterwards, on other documents."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from torch import Tensor, manual_seed, nn

from latentscan_models.backbone import load_backbone
from latentscan_models.bundle import Bundle
from latentscan_models.checkpoint import Checkpoint
from latentscan_models.chunks import TextTokenizer
from latentscan_models.errors import DetectorError
from latentscan_models.fitting import lda, training
from latentscan_models.fitting.corpus import Corpus, Example
from latentscan_models.fitting.planting import Planter
from latentscan_models.fitting.samples import Sample, samples
from latentscan_models.fitting.states import StateCache
from latentscan_models.manifest import Calibration, Framing, Manifest, Method, Vote, Voter
from latentscan_models.numerics import Numerics

Report = Callable[[str], None]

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
    seed: int = 0


def fit(
    recipe: Recipe,
    corpus: Corpus,
    cache_folder: Path,
    numerics: Numerics,
    report: Report,
    further: Sequence[Example] = (),
) -> Bundle:
    manual_seed(recipe.seed)
    checkpoint = Checkpoint(recipe.backbone, recipe.revision)
    manifest = blank_manifest(recipe, checkpoint)
    backbone = load_backbone(checkpoint, manifest.layers[-1], numerics)
    examples = Planter(corpus, recipe.seed, recipe.host_characters).examples(recipe.examples)
    chunks = samples([*examples, *further], TextTokenizer(checkpoint.folder), manifest.framing)
    cache = StateCache(cache_folder, backbone, manifest)
    batches = training.batches(chunks, CACHED_BATCH_TOKENS)
    if recipe.method == "paper":
        states = lda.last_states(cache.batch(batch) for batch in counted(batches, "Reading examples", report))
        return Bundle(manifest, lda.fit_projectors(*states).state_dict())
    for batch in counted(batches, "Reading examples", report):
        cache.batch(batch)
    heads = training.new_heads([cache.batch(batch) for batch in batches[:16]], HEAD_UNITS)
    steps = recipe.epochs * len(batches)
    stream = counted_stream(cache.shuffled(batches, recipe.seed), steps, report)
    training.train(heads, LEARNING_RATE_TIMES_WIDTH / backbone.width, stream, steps, numerics)
    return Bundle(manifest, _halved(heads))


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


def counted(batches: Sequence[Sequence[Sample]], activity: str, report: Report) -> Iterator[Sequence[Sample]]:
    for index, batch in enumerate(batches):
        report(f"{activity}: batch {index + 1:,} of {len(batches):,}")
        yield batch


def counted_stream(stream: Iterator[training.Batch], steps: int, report: Report) -> Iterator[training.Batch]:
    for step in range(steps):
        report(f"Fitting: step {step + 1:,} of {steps:,}")
        yield next(stream)


def _halved(module: nn.Module) -> dict[str, Tensor]:
    return {name: tensor.cpu().half() for name, tensor in module.state_dict().items()}
