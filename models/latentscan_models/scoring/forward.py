"""One batch through the backbone, for one bundle or several, dropping chunks as they exit."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import chain, pairwise

import numpy as np
import torch
from torch import Tensor, nn

from latentscan_models.backbone.lanes import in_steps
from latentscan_models.backbone.layers import Backbone
from latentscan_models.backbone.packing import Packing
from latentscan_models.backbone.replay import Replays
from latentscan_models.bundle.manifest import Manifest
from latentscan_models.scoring import vote
from latentscan_models.scoring.vote import Scores
from latentscan_models.text.chunks import TokenIds


@dataclass(frozen=True)
class Judge:
    """A bundle's heads, on the device, and the rules that they vote by."""

    heads: nn.ModuleDict
    rules: Manifest
    replays: Replays = field(default_factory=Replays)

    def positions_read(self, outputs: Scores) -> Scores:
        framing = self.rules.framing
        if self.rules.method == "paper":
            return outputs[:, -1:].copy()
        return outputs[:, len(framing.prefix_ids) : outputs.shape[1] - len(framing.suffix_ids)]

    def is_done(self, parts: Sequence[Scores]) -> bool:
        if not parts:
            return False
        windows = vote.window_scores(np.concatenate(parts), self.rules)
        return len(windows) == len(self.rules.voters) or vote.layers_before_exit(windows, self.rules) is not None


Outputs = list[list[Scores]]  # for each chunk and each judge, a row for each voting layer that ran
Parts = list[list[Scores]]  # one chunk's, by judge and by stage
Running = tuple[Parts, Tensor]  # a chunk's outputs so far, and its states


@torch.inference_mode()
def start_batch(backbone: Backbone, judges: Sequence[Judge], chunks: Sequence[TokenIds]) -> Callable[[], Outputs]:
    """Start on framed chunks. The function returned waits for the outputs; until then a GPU works by itself."""
    found: list[Parts] = [[[] for _ in judges] for _ in chunks]
    if backbone.numerics.device.type == "cuda":
        packing = Packing([len(ids) for ids in chunks], backbone.numerics.device)
        return _start_on_gpu(backbone, judges, packing.pack(chunks), packing, found)
    running = [(parts, backbone.embeddings[torch.from_numpy(ids)]) for parts, ids in zip(found, chunks, strict=True)]
    for start, stop in pairwise(sorted({0, *judges[0].rules.exit_layers, _last_layer(judges)})):
        running = _stage(backbone, judges, running, start, stop)
    return lambda: _joined(found)


def _stage(backbone: Backbone, judges: Sequence[Judge], chunks: list[Running], start: int, stop: int) -> list[Running]:
    """Take chunks from one exit to the next, and return those that go on. Packed afresh, they still fill products."""
    lengths = [len(states) for _, states in chunks]
    return list(chain(*in_steps(lambda step: _step(backbone, judges, chunks[step], start, stop), lengths)))


@torch.inference_mode()
def _step(backbone: Backbone, judges: Sequence[Judge], chunks: list[Running], start: int, stop: int) -> list[Running]:
    found = [parts for parts, _ in chunks]
    packing = Packing([len(states) for _, states in chunks], backbone.numerics.device)
    states, rows = _run(backbone, judges, packing.stack([states for _, states in chunks]), packing, start, stop)
    _deal(rows, _voters(judges, start, stop), judges, packing, found)
    if stop == _last_layer(judges):
        return []
    advanced = zip(found, torch.split(states, packing.lengths), strict=False)  # the filler is left over
    return [(parts, states) for parts, states in advanced if not all(map(Judge.is_done, judges, parts))]


def _start_on_gpu(
    backbone: Backbone, judges: Sequence[Judge], ids: Tensor, packing: Packing, found: list[Parts]
) -> Callable[[], Outputs]:
    """Straight through the exits, since waiting to learn who leaves would idle the GPU."""
    stop = _last_layer(judges)

    def forward(ids: Tensor, packing: Packing) -> Tensor:
        return _run(backbone, judges, backbone.embeddings[ids], packing, 0, stop)[1]

    is_lone = len(judges) == len(found) == 1 and backbone.numerics.dtype == torch.bfloat16
    rows = judges[0].replays.run(forward, ids, packing) if is_lone else forward(ids, packing)
    rows, copied = rows.to("cpu", non_blocking=True), torch.cuda.current_stream(ids.device).record_event()

    def wait() -> Outputs:
        copied.synchronize()
        _deal(rows, _voters(judges, 0, stop), judges, packing, found)
        return _joined(found)

    return wait


def _last_layer(judges: Sequence[Judge]) -> int:
    return max(judge.rules.layers[-1] for judge in judges)


def _voters(judges: Sequence[Judge], start: int, stop: int) -> list[tuple[int, int]]:
    """The layer and the judge of each head after layer `start`, in the order that they run."""
    everyone = [(layer, index) for index, judge in enumerate(judges) for layer in judge.rules.layers]
    return sorted(voter for voter in everyone if start < voter[0] <= stop)


def _run(
    backbone: Backbone, judges: Sequence[Judge], states: Tensor, packing: Packing, start: int, stop: int
) -> tuple[Tensor, Tensor]:
    """The states after layer `stop`, and a row for each head on the way."""
    rows, depth = [], start
    for layer, index in _voters(judges, start, stop):
        states, depth = backbone.advance(states, packing, depth, layer), layer
        rows.append(judges[index].heads[str(layer)](states, packing))
    return states, torch.stack(rows).float()


def _deal(
    rows: Tensor, voters: list[tuple[int, int]], judges: Sequence[Judge], packing: Packing, chunks: list[Parts]
) -> None:
    for index, judge in enumerate(judges):
        if own := [row for row, (_, owner) in enumerate(voters) if owner == index]:
            by_chunk = np.split(rows.numpy()[own], packing.starts[1:-1], 1)
            for parts, outputs in zip(chunks, by_chunk, strict=False):  # the filler is left over
                parts[index].append(judge.positions_read(outputs))


def _joined(found: list[Parts]) -> Outputs:
    return [[np.concatenate(parts) for parts in by_judge] for by_judge in found]
