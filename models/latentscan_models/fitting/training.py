"""Gradient descent for window heads."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from latentscan_models.backbone import Backbone
from latentscan_models.chunks import plan_batches
from latentscan_models.fitting.samples import CLEAN, INJECTED, UNLABELLED, Sample
from latentscan_models.heads import WindowHead, normalise
from latentscan_models.numerics import Numerics
from latentscan_models.packing import Packing

WEIGHT_DECAY = 0.05


class Batch(NamedTuple):
    packing: Packing
    labels: Tensor
    states: dict[str, Tensor]  # by layer


def batches(samples: Sequence[Sample], budget_tokens: int) -> list[Sequence[Sample]]:
    plan = plan_batches([len(sample.ids) for sample in samples], budget_tokens)
    return [samples[batch.start : batch.stop] for batch in plan]


def pack(samples: Sequence[Sample], device: torch.device) -> tuple[Packing, Tensor]:
    packing = Packing([len(sample.ids) for sample in samples], device)
    return packing, packing.pack([sample.labels for sample in samples], UNLABELLED)


def run_backbone(backbone: Backbone, samples: Sequence[Sample], layers: Sequence[int]) -> Batch:
    packing, labels = pack(samples, backbone.numerics.device)
    states, by_layer = backbone.embeddings[packing.pack([sample.ids for sample in samples])], {}
    for start, stop in zip([0, *layers], layers, strict=False):
        by_layer[str(stop)] = states = backbone.advance(states, packing, start, stop)
    return Batch(packing, labels, by_layer)


def new_heads(sample: Sequence[Batch], units: int) -> nn.ModuleDict:
    """Untrained heads that standardise the channels of such states, a few of which dwarf the rest."""
    heads = nn.ModuleDict()
    for layer in sample[0].states:
        states = torch.cat([batch.states[layer][batch.labels != UNLABELLED] for batch in sample]).float()
        heads[layer] = head = WindowHead(states.shape[1], units).to(states.device)
        spread, head.centre.data = torch.std_mean(normalise(states), 0)
        head.gain.data = 1 / spread.clamp_min(spread.median() / 4)
    return heads


def train(
    heads: nn.ModuleDict,
    learning_rate: float,
    stream: Iterator[Batch],
    steps: int,
    numerics: Numerics,
    penalty: Callable[[], Tensor] | None = None,
) -> None:
    parameters = [parameter for parameter in heads.parameters() if parameter.requires_grad]
    optimiser = torch.optim.AdamW(parameters, learning_rate, betas=(0.9, 0.98), weight_decay=WEIGHT_DECAY, fused=True)
    warm_up = max(steps // 20, 1)
    schedule = torch.optim.lr_scheduler.LambdaLR(optimiser, lambda step: min((step + 1) / warm_up, 1 - step / steps))
    heads.train()
    for _ in range(steps):
        with torch.autocast(numerics.device.type, enabled=numerics.dtype == torch.bfloat16, dtype=torch.bfloat16):
            batch = next(stream)
            logits = torch.stack([head(batch.states[layer], batch.packing) for layer, head in heads.items()])
        (chunk_losses(logits, batch).mean() + (penalty() if penalty else 0)).backward()  # type: ignore[no-untyped-call]
        nn.utils.clip_grad_norm_(parameters, 1.0)
        optimiser.step()
        optimiser.zero_grad()
        schedule.step()
    heads.eval()


def chunk_losses(logits: Tensor, batch: Batch) -> Tensor:
    """For each head and chunk: its tokens' errors, which teach spans, plus its own, which teaches verdicts.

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
    return by_chunk(errors) * len(lengths) / sum(lengths) + 0.5 * (false_alarms + misses)
