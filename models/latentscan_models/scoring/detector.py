"""The one scoring path: undo disguises, cut into chunks, run the layers, vote."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, pairwise
from typing import Self

import torch

from latentscan_models.assessment import Assessment
from latentscan_models.backbone.checkpoint import Checkpoint
from latentscan_models.backbone.lanes import cpu_batch_tokens
from latentscan_models.backbone.layers import Backbone, load_backbone
from latentscan_models.backbone.numerics import Numerics
from latentscan_models.bundle.manifest import Manifest
from latentscan_models.bundle.weights import Bundle
from latentscan_models.disguises import Reading, readings
from latentscan_models.errors import BundleError, DetectorError
from latentscan_models.scorer import Step
from latentscan_models.scoring.forward import Judge, Outputs, start_batch
from latentscan_models.scoring.verdict import ScoredChunk, assess
from latentscan_models.text.chunks import TextTokenizer, TokenIds, chunk_ranges, frame, plan_batches

Progress = Callable[[int], None]

GPU_BATCH_TOKENS = 32768  # enough rows to fill its cores
GROUP_CHARACTERS = 2**16  # prepared at a time


@dataclass(frozen=True, slots=True)
class Chunk:
    text_index: int
    reading: Reading
    start: int
    ids: TokenIds
    characters: int  # its share of the text, for progress


Started = tuple[list[Chunk], Callable[[], Outputs]]  # a batch, and what waits for its outputs
_NOTHING: Started = ([], list)


class Detector:
    def __init__(
        self, bundle: Bundle, backbone: Backbone, tokenizer: TextTokenizer, *, early_exit: bool = True
    ) -> None:
        self.bundle = bundle
        self.manifest = bundle.manifest
        self.backbone = backbone
        self.tokenizer = tokenizer
        numerics = backbone.numerics
        self.device = str(numerics.device)
        weights = sum(layer.weight_count for layer in backbone.layers)
        self.batch_tokens = GPU_BATCH_TOKENS if numerics.device.type == "cuda" else cpu_batch_tokens(weights)
        is_linear = self.manifest.method == "paper"
        heads = bundle.heads().to(numerics.device, torch.float32 if is_linear else numerics.dtype)
        if any(len(next(head.parameters())) != backbone.width for head in heads.values()):
            raise BundleError(f"the heads of {self.manifest.version} do not fit {self.manifest.backbone.name}")
        self._judge = Judge(heads, self.manifest if early_exit else self.manifest.without_exits())

    @classmethod
    def load(
        cls,
        name_or_folder: str | os.PathLike[str] = "default",
        *,
        device: str = "auto",
        early_exit: bool = True,
        reuse: "Detector | None" = None,
    ) -> Self:
        """Load a bundle and its backbone, or take the backbone of `reuse` where that is the same one."""
        bundle = Bundle.load(name_or_folder)
        manifest, numerics = bundle.manifest, Numerics.fastest(device)
        if reuse and reuse.backbone.numerics == numerics and reuse._can_serve(manifest):
            return cls(bundle, reuse.backbone, reuse.tokenizer, early_exit=early_exit)
        return cls.of(bundle, numerics, early_exit=early_exit)

    @classmethod
    def of(cls, bundle: Bundle, numerics: Numerics, *, early_exit: bool = True) -> Self:
        checkpoint = Checkpoint(bundle.manifest.backbone.name, bundle.manifest.backbone.revision)
        backbone = load_backbone(checkpoint, bundle.manifest.layers[-1], numerics)
        return cls(bundle, backbone, TextTokenizer(checkpoint.folder), early_exit=early_exit)

    def score(self, texts: Sequence[str], progress: Progress | None = None) -> list[Assessment]:
        """Read each text whole. `progress` is told after each batch how many more characters were read."""
        return self._score([self._judge], texts, progress)[0]

    def scan(self, texts: Sequence[str], beside: "Detector | None" = None) -> Iterator[Step]:
        for group in plan_batches([len(text) for text in texts], GROUP_CHARACTERS):
            own = [texts[index] for index in group]
            ours, theirs = self.score_beside(beside, own) if beside else (self.score(own), [])
            yield Step(sum(map(len, own)), dict(zip(group, ours, strict=True)), dict(zip(group, theirs, strict=False)))

    def shares_forward_pass(self, other: "Detector") -> bool:
        """A chunk runs until both are done with it, so the other must be able to exit wherever this one can."""
        same_tokens = self.manifest.framing == other.manifest.framing
        same_exits = self._judge.rules.exit_layers <= other._judge.rules.exit_layers
        return same_tokens and self._can_serve(other.manifest) and same_exits

    def score_beside(
        self, other: "Detector", texts: Sequence[str], progress: Progress | None = None
    ) -> tuple[list[Assessment], list[Assessment]]:
        """This bundle's assessments and the other's, from one forward pass."""
        if not self.shares_forward_pass(other):
            raise DetectorError(f"{other.manifest.version} cannot share a forward pass with {self.manifest.version}")
        ours, theirs = self._score([self._judge, other._judge], texts, progress)
        return ours, theirs

    def _can_serve(self, other: Manifest) -> bool:
        return self.manifest.backbone == other.backbone and len(self.backbone.layers) >= other.layers[-1]

    def read(self, texts: Sequence[str], progress: Progress | None = None) -> list[list[ScoredChunk]]:
        """Each text's head outputs, for calibration to try thresholds on without running the model again."""
        return [chunks for (chunks,) in self._read([self._judge], texts, progress)]

    def _score(
        self, judges: Sequence[Judge], texts: Sequence[str], progress: Progress | None
    ) -> list[list[Assessment]]:
        found: list[list[Assessment]] = [[] for _ in judges]
        for by_judge in self._read(judges, texts, progress):
            for judge, chunks, assessments in zip(judges, by_judge, found, strict=True):
                assessments.append(assess(chunks, judge.rules, self.tokenizer))
        return found

    def _read(
        self, judges: Sequence[Judge], texts: Sequence[str], progress: Progress | None
    ) -> Iterator[list[list[ScoredChunk]]]:
        """Each text's chunks under each judge, as soon as all of them have been scored."""
        started = (each for chunks in self._chunk_groups(texts) for each in self._start(judges, chunks))
        scored: list[list[ScoredChunk]] = [[] for _ in judges]
        current = 0
        if self.backbone.numerics.device.type == "cuda":  # a batch ahead, so that it works while texts are assessed
            started = (each for each, _ in pairwise(chain(started, [_NOTHING])))
        for batch, wait in started:
            for chunk, by_judge in zip(batch, wait(), strict=True):
                while current < chunk.text_index:
                    yield scored
                    current, scored = current + 1, [[] for _ in judges]
                for chunks, outputs in zip(scored, by_judge, strict=True):
                    chunks.append(ScoredChunk(chunk.reading, chunk.start, len(chunk.ids), outputs))
            if progress:
                progress(sum(chunk.characters for chunk in batch))
        for _ in range(current, len(texts)):
            yield scored
            scored = [[] for _ in judges]

    def _chunk_groups(self, texts: Sequence[str]) -> Iterator[list[Chunk]]:
        for group in plan_batches([len(text) for text in texts], GROUP_CHARACTERS):
            views = [(index, order, view) for index in group for order, view in enumerate(readings(texts[index]))]
            encoded, chunks = self.tokenizer.encode([view.text for *_, view in views]), []
            for (index, order, view), ids in zip(views, encoded, strict=True):
                ranges, size = chunk_ranges(len(ids), self.manifest.framing), 0 if order else len(texts[index])
                for number, (start, end) in enumerate(ranges):
                    chunks.append(Chunk(index, view, start, ids[start:end], (size + number) // len(ranges)))
            yield chunks

    def _start(self, judges: Sequence[Judge], chunks: list[Chunk]) -> Iterator[Started]:
        framed = [frame(chunk.ids, self.manifest.framing) for chunk in chunks]
        for planned in plan_batches([len(ids) for ids in framed], self.batch_tokens):
            batch, ids = chunks[planned.start : planned.stop], framed[planned.start : planned.stop]
            try:
                wait = start_batch(self.backbone, judges, ids)
            except torch.OutOfMemoryError:
                if len(ids) == 1:
                    raise
            else:
                yield batch, wait
                continue
            # Out here, since the exception keeps the failed batch's tensors alive.
            self.batch_tokens = min(self.batch_tokens, sum(map(len, ids)) // 2)
            yield from self._start(judges, batch)
