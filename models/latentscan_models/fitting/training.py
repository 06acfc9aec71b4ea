"""Gradient descent for window heads and, with them, a low-rank adapter of the backbone."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from latentscan_models.backbone import Backbone
from latentscan_models.chunks import plan_batches
from latentscan_models.fitting.samples import CLEAN, INJECTED, UNLABELLED, Sample
from latentscan_models.numerics import Linear, Numerics
from latentscan_models.packing import Packing


class Batch(NamedTuple):
    packing: Packing
    labels: Tensor
    states: dict[str, Tensor]  # by layer


class LowRank(nn.Module):
    """A frozen product plus a trainable change, which loading later adds to the weights at no cost in speed."""

    def __init__(self, frozen: Linear, outputs: int, inputs: int, rank: int) -> None:
        super().__init__()
        self.frozen = frozen
        self.a = nn.Parameter(torch.randn(rank, inputs) / inputs**0.5)
        self.b = nn.Parameter(torch.zeros(outputs, rank))

    def forward(self, inputs: Tensor) -> Tensor:
        return torch.addmm(self.frozen(inputs), functional.linear(inputs, self.a), self.b.T)


def attach_adapter(backbone: Backbone, rank: int) -> nn.Module:
    adapter = nn.ModuleDict()
    for index, layer in enumerate(backbone.layers):
        changes = {name: LowRank(product, *layer.sizes[name], rank) for name, product in layer.products.items()}
        layer.products.update(changes)
        adapter[str(index)] = nn.ModuleDict(changes)
    return adapter.to(backbone.numerics.device)


def batches(samples: Sequence[Sample], budget_tokens: int) -> list[Sequence[Sample]]:
    plan = plan_batches([len(sample.ids) for sample in samples], budget_tokens)
    return [samples[batch.start : batch.stop] for batch in plan]


def run_backbone(backbone: Backbone, samples: Sequence[Sample], layers: Sequence[int]) -> Batch:
    packing = Packing([len(sample.ids) for sample in samples], backbone.numerics.device)
    states, by_layer = backbone.embeddings[packing.pack([sample.ids for sample in samples])], {}
    for start, stop in zip([0, *layers], layers, strict=False):
        by_layer[str(stop)] = states = backbone.advance(states, packing, start, stop)
    return Batch(packing, packing.pack([sample.labels for sample in samples], UNLABELLED), by_layer)


def train(
    heads: nn.ModuleDict,
    groups: Iterable[dict[str, Any]],
    stream: Iterator[Batch],
    steps: int,
    numerics: Numerics,
    penalty: Callable[[], Tensor] | None = None,
) -> None:
    """Take `steps` batches. `groups` are the optimiser's parameter groups, each with its learning rate."""
    optimiser = torch.optim.AdamW(groups, betas=(0.9, 0.98), weight_decay=0.05, fused=True)
    parameters = [parameter for group in optimiser.param_groups for parameter in group["params"]]
    warm_up = max(steps // 20, 1)
    schedule = torch.optim.lr_scheduler.LambdaLR(optimiser, lambda step: min((step + 1) / warm_up, 1 - step / steps))
    heads.train()
    for _ in range(steps):
        with torch.autocast(numerics.device.type, enabled=numerics.dtype == torch.bfloat16, dtype=torch.bfloat16):
            batch = next(stream)
            logits = torch.stack([head(batch.states[layer], batch.packing) for layer, head in heads.items()])
        (loss(logits, batch) + (penalty() if penalty else 0)).backward()  # type: ignore[no-untyped-call]
        nn.utils.clip_grad_norm_(parameters, 1.0)
        optimiser.step()
        optimiser.zero_grad()
        schedule.step()
    heads.eval()


def loss(logits: Tensor, batch: Batch) -> Tensor:
    """Each token's error, which teaches spans, plus each chunk's, which teaches verdicts.

    A verdict rests on a text's highest window, so a chunk's clean tokens count by their soft maximum.
    """
    lengths = batch.packing.lengths[: batch.packing.chunk_count]
    owners = batch.packing.pack([np.full(length, index) for index, length in enumerate(lengths)])
    is_clean, is_injected = batch.labels == CLEAN, batch.labels == INJECTED

    def by_chunk(values: Tensor) -> Tensor:
        return values.new_zeros(len(values), len(lengths)).index_add(1, owners, values)

    errors = functional.softplus(torch.where(is_injected, -logits, logits)) * (is_clean + 2 * is_injected)
    # Tokens beside a payload are left to the token loss: an edge that is one token off is no false alarm.
    is_near = functional.max_pool1d(is_injected[None].float(), 17, 1, 8)[0] > 0
    false_alarms = by_chunk(logits.clamp_max(30).exp() * (is_clean & ~is_near)).div(8).log1p()
    counts = by_chunk(is_injected[None].float())
    misses = functional.softplus(-by_chunk(logits * is_injected) / counts.clamp_min(1)) * (counts > 0)
    return errors.mean() + 0.5 * (false_alarms + misses).mean()
