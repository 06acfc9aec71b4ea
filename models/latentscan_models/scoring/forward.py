"""One batch of chunks through one stage's layers, dropping chunks as they exit."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor, nn

from latentscan_models.backbone.lanes import cpu_batch_tokens, in_steps
from latentscan_models.backbone.layers import Backbone, Layer
from latentscan_models.backbone.packing import Packing
from latentscan_models.backbone.replay import Replays
from latentscan_models.bundle.stage import Stage
from latentscan_models.scoring import vote
from latentscan_models.scoring.vote import Scores
from latentscan_models.text.tokens import TokenIds

GPU_BATCH_TOKENS = 32768  # enough rows to fill its cores

# States by a chunk's tokens and the layer that they came out of, so that a second bundle need not compute them again.
SharedStates = dict[tuple[bytes, Layer], Tensor]


@dataclass(slots=True)
class _Running:
    ids: TokenIds
    states: Tensor | None = None
    outputs: list[Scores] = field(default_factory=list)  # a row for each voting layer so far


class Runner:
    """A stage's layers and heads, on their device."""

    def __init__(self, stage: Stage, backbone: Backbone, heads: nn.ModuleDict) -> None:
        self.stage, self.backbone = stage, backbone
        numerics = backbone.numerics
        self.on_gpu = numerics.device.type == "cuda"
        self._heads = heads.to(numerics.device, torch.float32 if stage.method == "paper" else numerics.dtype)
        self._replays = Replays()
        weights = backbone.weights_a_layer * stage.layers[-1]
        self.batch_tokens = GPU_BATCH_TOKENS if self.on_gpu else cpu_batch_tokens(max(weights, 1))

        if self.on_gpu:  # a recorded pass cannot stop to read weights
            self.prepare()

    def prepare(self) -> None:
        for layer in self.backbone.layers[: self.stage.layers[-1]]:
            layer.prepared()

    @torch.inference_mode()
    def start(self, framed: Sequence[TokenIds], shared: SharedStates | None = None) -> Callable[[], list[Scores]]:
        """The function returned waits for each chunk's outputs; until then a GPU works by itself."""
        chunks = [_Running(ids) for ids in framed]
        if self.on_gpu:
            return self._start_on_gpu(chunks, shared)
        running, depth, layers = chunks, 0, self.stage.layers
        for stop in sorted({*self.stage.exits, layers[-1]}):
            voting = [layer for layer in layers if layer <= stop]
            self._advance(running, depth, voting, shared)
            depth, layers = stop, layers[len(voting) :]
            running = [chunk for chunk in running if layers and not self._exits(chunk)]
        return lambda: [np.stack(chunk.outputs) for chunk in chunks]

    def _advance(self, chunks: list[_Running], depth: int, voting: Sequence[int], shared: SharedStates | None) -> None:
        """Take chunks from one exit to the next. Packed afresh, those that are left still fill the products."""

        @torch.inference_mode()
        def run(step: slice) -> None:
            own = chunks[step]
            packing = Packing([len(chunk.ids) for chunk in own], self.backbone.numerics.device)
            if so_far := [chunk.states for chunk in own if chunk.states is not None]:
                states = packing.stack(so_far)
            else:
                states = self.backbone.embed(packing.pack([chunk.ids for chunk in own]))
            states, rows = self._vote(own, states, packing, depth, voting, shared)
            self._deal(rows, own, packing)
            for chunk, own_states in zip(
                own, torch.split(states, packing.lengths), strict=False
            ):  # filler is left over
                chunk.states = own_states

        if shared and voting[-1]:  # so that a step's states are either all known or all new
            chunks.sort(key=lambda chunk: (chunk.ids.tobytes(), self.backbone.layers[voting[-1] - 1]) in shared)
        if chunks:
            in_steps(run, [len(chunk.ids) for chunk in chunks])

    def _start_on_gpu(self, chunks: list[_Running], shared: SharedStates | None) -> Callable[[], list[Scores]]:
        """Straight through the exits, since waiting to learn who leaves would idle the GPU."""
        numerics = self.backbone.numerics
        packing = Packing([len(chunk.ids) for chunk in chunks], numerics.device)
        ids = packing.pack([chunk.ids for chunk in chunks])

        def forward(ids: Tensor, packing: Packing) -> Tensor:
            return self._vote(chunks, self.backbone.embed(ids), packing, 0, self.stage.layers, shared)[1]

        is_lone = len(chunks) == 1 and shared is None and numerics.dtype == torch.bfloat16
        rows = self._replays.run(forward, ids, packing) if is_lone else forward(ids, packing)
        rows, copied = rows.to("cpu", non_blocking=True), torch.cuda.current_stream(ids.device).record_event()

        def wait() -> list[Scores]:
            copied.synchronize()
            self._deal(rows, chunks, packing)
            return [np.stack(chunk.outputs) for chunk in chunks]

        return wait

    def _vote(
        self,
        chunks: Sequence[_Running],
        states: Tensor,
        packing: Packing,
        depth: int,
        voting: Sequence[int],
        shared: SharedStates | None,
    ) -> tuple[Tensor, Tensor]:
        """The states after the last of the voting layers, and a row of head outputs for each."""
        rows = []
        for layer in voting:
            if layer > depth:
                states = self._states_after(layer, chunks, states, packing, depth, shared)
            depth = layer
            rows.append(self._heads[str(layer)](states, packing))
        return states, torch.stack(rows).float()

    def _states_after(
        self,
        layer: int,
        chunks: Sequence[_Running],
        states: Tensor,
        packing: Packing,
        depth: int,
        shared: SharedStates | None,
    ) -> Tensor:
        if shared is None:
            return self.backbone.advance(states, packing, depth, layer)
        keys = [(chunk.ids.tobytes(), self.backbone.layers[layer - 1]) for chunk in chunks]
        if all(key in shared for key in keys):
            return packing.stack([shared[key] for key in keys])
        states = self.backbone.advance(states, packing, depth, layer)
        shared.update(zip(keys, torch.split(states, packing.lengths), strict=False))
        return states

    def _deal(self, rows: Tensor, chunks: Sequence[_Running], packing: Packing) -> None:
        framing = self.stage.framing
        for chunk, outputs in zip(chunks, np.split(rows.numpy(), packing.starts[1:-1], 1), strict=False):
            if self.stage.method == "paper":
                chunk.outputs.extend(outputs[:, -1:])
            else:
                chunk.outputs.extend(outputs[:, len(framing.prefix_ids) : len(chunk.ids) - len(framing.suffix_ids)])

    def _exits(self, chunk: _Running) -> bool:
        windows = vote.window_scores(np.stack(chunk.outputs), self.stage)
        return vote.layers_before_exit(windows, self.stage) is not None
