"""The one scoring path: undo disguises, cut into chunks, run the layers, vote."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Self

import numpy as np
import torch

from latentscan_models import vote
from latentscan_models.assessment import Assessment
from latentscan_models.backbone import Backbone, load_backbone
from latentscan_models.bundle import Bundle
from latentscan_models.checkpoint import Checkpoint
from latentscan_models.chunks import TextTokenizer, TokenIds, chunk_ranges, frame, plan_batches
from latentscan_models.disguises import Reading, readings
from latentscan_models.errors import BundleError, DetectorError
from latentscan_models.manifest import Manifest
from latentscan_models.numerics import Numerics
from latentscan_models.packing import Packing
from latentscan_models.verdict import ScoredChunk, assess
from latentscan_models.vote import Scores

Progress = Callable[[int], None]

# A CPU is quickest while a batch fits its cache; a GPU needs enough rows to fill its cores.
BATCH_TOKENS = {"cpu": 768, "cuda": 32768}


@dataclass(frozen=True, slots=True)
class Chunk:
    text_index: int
    reading: Reading
    start: int
    ids: TokenIds


class Detector:
    def __init__(
        self, bundle: Bundle, backbone: Backbone, tokenizer: TextTokenizer, *, early_exit: bool = True
    ) -> None:
        self.bundle = bundle
        self.manifest = bundle.manifest
        self._rules = self.manifest if early_exit else self.manifest.without_exits()
        self.backbone = backbone
        self.tokenizer = tokenizer
        numerics = backbone.numerics
        self.device = str(numerics.device)
        self.batch_tokens = BATCH_TOKENS[numerics.device.type]
        is_linear = self.manifest.method == "paper"
        self._heads = bundle.heads().to(numerics.device, torch.float32 if is_linear else numerics.dtype)
        if any(len(next(head.parameters())) != backbone.width for head in self._heads.values()):
            raise BundleError(f"the heads of {self.manifest.version} do not fit {self.manifest.backbone.name}")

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
        return self._score([self], texts, progress)[0]

    def shares_forward_pass(self, other: "Detector") -> bool:
        """A chunk runs until both are done with it, so the other must be able to exit wherever this one can."""
        same_tokens = self.manifest.framing == other.manifest.framing
        return same_tokens and self._can_serve(other.manifest) and self._rules.exit_layers <= other._rules.exit_layers

    def score_beside(
        self, other: "Detector", texts: Sequence[str], progress: Progress | None = None
    ) -> tuple[list[Assessment], list[Assessment]]:
        """This bundle's assessments and the other's, from one forward pass."""
        if not self.shares_forward_pass(other):
            raise DetectorError(f"{other.manifest.version} cannot share a forward pass with {self.manifest.version}")
        ours, theirs = self._score([self, other], texts, progress)
        return ours, theirs

    def _can_serve(self, other: Manifest) -> bool:
        return self.manifest.backbone == other.backbone and len(self.backbone.layers) >= other.layers[-1]

    def chunks(self, texts: Sequence[str]) -> list[Chunk]:
        views = [(index, reading) for index, text in enumerate(texts) for reading in readings(text)]
        encoded = self.tokenizer.encode([reading.text for _, reading in views])
        return [
            Chunk(index, reading, start, ids[start:end])
            for (index, reading), ids in zip(views, encoded, strict=True)
            for start, end in chunk_ranges(len(ids), self.manifest.framing)
        ]

    def read(self, texts: Sequence[str], progress: Progress | None = None) -> list[list[ScoredChunk]]:
        """Each text's head outputs, for calibration to try thresholds on without running the model again."""
        return self._read([self], texts, progress)[0]

    def _score(
        self, judges: Sequence["Detector"], texts: Sequence[str], progress: Progress | None
    ) -> list[list[Assessment]]:
        return [
            [assess(of_text, judge._rules, self.tokenizer) for of_text in by_text]
            for judge, by_text in zip(judges, self._read(judges, texts, progress), strict=True)
        ]

    def _read(
        self, judges: Sequence["Detector"], texts: Sequence[str], progress: Progress | None
    ) -> list[list[list[ScoredChunk]]]:
        chunks = self.chunks(texts)
        scored: list[list[list[ScoredChunk]]] = [[[] for _ in texts] for _ in judges]
        unread = iter(chunks)
        characters, reported, done = sum(map(len, texts)), 0, 0
        for batch_scores in self._run(judges, [frame(chunk.ids, self.manifest.framing) for chunk in chunks]):
            for chunk, by_judge in zip(islice(unread, len(batch_scores)), batch_scores, strict=True):
                for by_text, scores in zip(scored, by_judge, strict=True):
                    by_text[chunk.text_index].append(ScoredChunk(chunk.reading, chunk.start, len(chunk.ids), scores))
            done += len(batch_scores)
            if progress:
                progress(characters * done // len(chunks) - reported)
                reported = characters * done // len(chunks)
        return scored

    def _run(self, judges: Sequence["Detector"], framed: Sequence[TokenIds]) -> Iterator[list[list[Scores]]]:
        for batch in plan_batches([len(ids) for ids in framed], self.batch_tokens):
            ids = framed[batch.start : batch.stop]
            try:
                scores = self._forward(judges, ids)
            except torch.OutOfMemoryError:
                if len(ids) == 1:
                    raise
            else:
                yield scores
                continue
            # Out here, since the exception keeps the failed batch's tensors alive.
            self.batch_tokens = min(self.batch_tokens, sum(map(len, ids)) // 2)
            yield from self._run(judges, ids)

    @torch.inference_mode()
    def _forward(self, judges: Sequence["Detector"], framed: Sequence[TokenIds]) -> list[list[Scores]]:
        """Each chunk's layer scores under each judge."""
        packing = Packing([len(ids) for ids in framed], self.backbone.numerics.device)
        states = self.backbone.embeddings[packing.pack(framed)]
        scores: list[list[Scores]] = [[np.empty((0, 0), np.float32) for _ in judges] for _ in framed]
        running, depth = list(range(len(framed))), 0
        for stage in self._stages(judges):
            outputs: list[list[torch.Tensor]] = [[] for _ in judges]
            for layer in stage:
                states, depth = self.backbone.advance(states, packing, depth, layer), layer
                for judge, of_judge in zip(judges, outputs, strict=True):
                    if layer in judge.manifest.layers:
                        of_judge.append(judge._heads[str(layer)](states, packing))
            for index, (judge, of_judge) in enumerate(zip(judges, outputs, strict=True)):
                if of_judge:
                    rows = torch.stack(of_judge).float().cpu().numpy()
                    for place, chunk in enumerate(running):
                        fresh = judge._read_positions(rows[:, packing.starts[place] : packing.starts[place + 1]])
                        earlier = scores[chunk][index]
                        scores[chunk][index] = np.concatenate([earlier, fresh]) if earlier.size else fresh
            if depth == max(judge.manifest.layers[-1] for judge in judges):
                break
            staying = [
                place
                for place, chunk in enumerate(running)
                if not all(judge._is_done(each) for judge, each in zip(judges, scores[chunk], strict=True))
            ]
            if not staying:
                break
            running = [running[place] for place in staying]
            packing, states = packing.keep(staying, states)
        return scores

    def _stages(self, judges: Sequence["Detector"]) -> list[list[int]]:
        """Voting layers, grouped between exits. A GPU runs on through them: waiting for an answer would idle it."""
        exits = self._rules.exit_layers if self.device == "cpu" else set()
        stages: list[list[int]] = [[]]
        for layer in sorted({layer for judge in judges for layer in judge.manifest.layers}):
            stages[-1].append(layer)
            if layer in exits:
                stages.append([])
        return stages

    def _read_positions(self, outputs: Scores) -> Scores:
        framing = self.manifest.framing
        if self.manifest.method == "paper":
            return outputs[:, -1:].copy()
        return outputs[:, len(framing.prefix_ids) : outputs.shape[1] - len(framing.suffix_ids)]

    def _is_done(self, outputs: Scores) -> bool:
        if len(outputs) in (0, len(self.manifest.voters)):
            return bool(len(outputs))
        windows = vote.window_means(vote.layer_scores(outputs, self._rules), self._rules.window_tokens)
        return vote.layers_before_exit(windows, self._rules) is not None
