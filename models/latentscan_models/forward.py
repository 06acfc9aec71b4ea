"""One batch through the backbone, for one bundle or several, dropping chunks as they exit."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor, nn

from latentscan_models import vote
from latentscan_models.backbone import Backbone
from latentscan_models.chunks import TokenIds
from latentscan_models.manifest import Manifest
from latentscan_models.packing import Packing
from latentscan_models.replay import Replays
from latentscan_models.vote import Scores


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


@torch.inference_mode()
def start_batch(backbone: Backbone, judges: Sequence[Judge], chunks: Sequence[TokenIds]) -> Callable[[], Outputs]:
    """Start on framed chunks. The function returned waits for the outputs; until then a GPU works by itself."""
    packing = Packing([len(ids) for ids in chunks], backbone.numerics.device)
    ids = packing.pack(chunks)
    found: list[Parts] = [[[] for _ in judges] for _ in chunks]
    if ids.is_cuda:
        return _start_on_gpu(backbone, judges, ids, packing, found)
    states, depth, running = backbone.embeddings[ids], 0, found
    for stop in sorted({*judges[0].rules.exit_layers, _last_layer(judges)}):
        states, rows = _run(backbone, judges, states, packing, depth, stop)
        _deal(rows, _voters(judges, depth, stop), judges, packing, running)
        if stop == _last_layer(judges):
            break
        staying = [place for place, parts in enumerate(running) if not all(map(Judge.is_done, judges, parts))]
        if not staying:
            break
        running, depth = [running[place] for place in staying], stop
        packing, states = packing.keep(staying, states)
    return lambda: _joined(found)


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
