"""CUDA graphs for a lone chunk, whose kernels take far longer to launch than to run."""

import threading
from collections.abc import Callable
from functools import cache

import torch
from torch import Tensor

from latentscan_models.backbone.packing import Packing

_ONE_AT_A_TIME = threading.Lock()


@cache
def _recording_stream(device: torch.device) -> torch.cuda.Stream:
    """Shared, since each stream keeps a workspace of its own."""
    return torch.cuda.Stream(device)  # type: ignore[no-untyped-call]


class Replays:
    """Records a forward pass once for each padded length."""

    def __init__(self) -> None:
        self._recorded: dict[tuple[int, int], tuple[torch.cuda.CUDAGraph, Tensor, Packing, Tensor]] = {}

    def run(self, forward: Callable[[Tensor, Packing], Tensor], ids: Tensor, packing: Packing) -> Tensor:
        shape = packing.rows, len(packing.lengths)
        with _ONE_AT_A_TIME, torch.cuda.device(ids.device):
            if shape not in self._recorded:
                eager = forward(ids, packing)  # libraries set themselves up on first use, which cannot be recorded
                graph, stream = torch.cuda.CUDAGraph(), _recording_stream(ids.device)
                try:
                    with torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
                        outputs = forward(ids, packing)
                except torch.OutOfMemoryError:
                    return eager
                self._recorded[shape] = graph, ids, packing, outputs
            graph, recorded_ids, recorded_packing, outputs = self._recorded[shape]
            recorded_ids.copy_(ids)
            for name in ("positions", "remaining", "boundaries"):
                getattr(recorded_packing, name).copy_(getattr(packing, name))
            graph.replay()
            return outputs.clone()
