"""Gradient descent for window heads."""

from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from typing import NamedTuple, cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.optim.lr_scheduler import LambdaLR

from latentscan_models.backbone.layers import Backbone
from latentscan_models.backbone.numerics import Numerics
from latentscan_models.backbone.packing import Packing
from latentscan_models.scoring.heads import WindowHead, normalise
from latentscan_models.text.chunks import plan_batches
from latentscan_models.training.samples import CLEAN, INJECTED, UNLABELLED, Sample

WEIGHT_DECAY = 0.05
MATRIX_RATE = 4  # times the learning rate
# How far a chunk's standardised states are moved against the heads, in lengths of one such state.
ADVERSE_SHIFT = 0.14
DRIFT_WEIGHT = 1.0  # in the loss, of the squared change in a token's log-odds
DEEP_FROM = 0.75  # of the last voting layer. Earlier heads have only faint signs, and are better without the shift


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
    states, by_layer = backbone.embed(packing.pack([sample.ids for sample in samples])), {}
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
    shift: float = ADVERSE_SHIFT,
) -> None:
    parameters = [parameter for parameter in heads.parameters() if parameter.requires_grad]
    optimisers, warm_up = _optimisers(parameters, learning_rate), max(steps // 20, 1)
    schedules = [LambdaLR(each, lambda step: min((step + 1) / warm_up, 1 - step / steps)) for each in optimisers]
    heads.train()
    for _ in range(steps):
        _add_gradients(heads, next(stream), numerics, shift)
        if penalty:
            torch.autograd.backward(penalty())
        nn.utils.clip_grad_norm_(parameters, 1.0)
        for optimiser, schedule in zip(optimisers, schedules, strict=True):
            optimiser.step()
            optimiser.zero_grad()
            schedule.step()
    heads.eval()


def drift_from_now(heads: nn.ModuleDict, stream: Iterator[Batch], numerics: Numerics) -> Callable[[], Tensor]:
    """A penalty for how far the heads' scores on the next batch have moved.

    Labels alone would not do: a few thousand examples cannot hold in place what many more have taught.
    """
    then = deepcopy(heads).eval().requires_grad_(False)

    def drift() -> Tensor:
        batch = next(stream)
        before, now = logits_of(then, batch, numerics), logits_of(heads.eval(), batch, numerics)
        heads.train()
        return DRIFT_WEIGHT * (now - before)[:, batch.labels != UNLABELLED].square().mean()

    return drift


def logits_of(heads: nn.ModuleDict, batch: Batch, numerics: Numerics) -> Tensor:
    """A row for each head."""
    with _autocast(numerics):
        return torch.stack([head(batch.states[layer], batch.packing) for layer, head in heads.items()])


def _autocast(numerics: Numerics) -> torch.autocast:
    return torch.autocast(numerics.device.type, enabled=numerics.dtype == torch.bfloat16, dtype=torch.bfloat16)


def _optimisers(parameters: Sequence[Tensor], learning_rate: float) -> list[torch.optim.Optimizer]:
    """Muon steps as far in rare directions as in common ones, which helps the languages with little text."""
    matrices = [each for each in parameters if len(each.squeeze().shape) == 2]
    vectors = [each for each in parameters if len(each.squeeze().shape) < 2]
    return [
        torch.optim.Muon(matrices, MATRIX_RATE * learning_rate, WEIGHT_DECAY, adjust_lr_fn="match_rms_adamw"),
        torch.optim.AdamW(vectors, learning_rate, betas=(0.9, 0.98), weight_decay=0, fused=True),
    ]


def _add_gradients(by_layer: nn.ModuleDict, batch: Batch, numerics: Numerics, shift: float) -> None:
    """Of the loss on the states as they are, and again on states shifted in the direction that hurts most.

    Left alone, heads lean on many faint signs that tell our sources apart, and misfire on any other source.
    """
    heads = cast(dict[str, WindowHead], by_layer)
    autocast = _autocast(numerics)

    def add_loss(features: Tensor) -> None:
        """Of the last heads, as many as there are features for."""
        with autocast:
            pairs = zip([*heads.values()][-len(features) :], features, strict=True)
            logits = torch.stack([head.log_odds(own, batch.packing) for head, own in pairs])
        torch.autograd.backward(chunk_losses(logits, batch).mean(1).sum() / len(heads))

    with autocast:
        narrowed = torch.stack([head.features(batch.states[layer]) for layer, head in heads.items()])
    features = narrowed.detach().requires_grad_()  # so that the wide first product runs once for both losses
    add_loss(features)
    deep = sum(int(layer) >= DEEP_FROM * max(map(int, heads)) for layer in heads)
    weights = torch.stack([head.narrow.weight.detach() for head in heads.values()][-deep:])
    add_loss(features[-deep:] + shift * _adverse_shift(cast(Tensor, features.grad)[-deep:], weights, batch.packing))
    torch.autograd.backward(narrowed, features.grad)


def _adverse_shift(gradients: Tensor, weights: Tensor, packing: Packing) -> Tensor:
    """What `weights` make of a step up the states' gradient, which in each chunk is as long as one state."""
    shifts, owners = gradients.float() @ (weights @ weights.mT), _owners(packing)
    squares = shifts.new_zeros(len(shifts), packing.chunk_count).index_add(1, owners, (shifts * gradients).sum(-1))
    factors: Tensor = weights.shape[-1] ** 0.5 * squares.clamp_min(1e-24).rsqrt()
    return (shifts * factors[:, owners, None]).to(gradients.dtype)


def _owners(packing: Packing) -> Tensor:
    """Each row's chunk. The filler has no labels, so it can count as part of the first."""
    return packing.pack([np.full(length, index) for index, length in enumerate(packing.lengths[: packing.chunk_count])])


def chunk_losses(logits: Tensor, batch: Batch) -> Tensor:
    """For each head and chunk: its tokens' errors, which teach spans, plus its own, which teaches verdicts.

    A verdict rests on a text's highest window, so a chunk's clean tokens count by their soft maximum.
    """
    lengths, owners = batch.packing.lengths[: batch.packing.chunk_count], _owners(batch.packing)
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
