"""Fit an adapter and a stage's heads together, from the states of the layers below the adapter."""

import random
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.optim.lr_scheduler import LambdaLR

from latentscan_models.backbone.numerics import Numerics
from latentscan_models.training import training
from latentscan_models.training.adapting import AdaptedLayers
from latentscan_models.training.fit import Report, counted

UP_RATE, DOWN_RATE, HEAD_RATE = 2e-3, 2.5e-4, 2e-4
WARM_UP_STEPS = 20
EARLIER_HEADS_WEIGHT = 0.3  # in the loss, beside the last head's 1


def fit_adapter(
    layers: AdaptedLayers,
    heads: nn.ModuleDict,
    batches: Sequence[training.Batch],
    numerics: Numerics,
    report: Report,
    rate_share: float,
) -> None:
    """One pass over the batches. The heads should already be fitted, or their first errors would bend the layers."""
    groups = [
        {"params": [product.up for product in layers.products], "lr": rate_share * UP_RATE},
        {"params": [product.down for product in layers.products], "lr": rate_share * DOWN_RATE},
        {"params": [each for each in heads.parameters() if each.requires_grad], "lr": rate_share * HEAD_RATE},
    ]
    optimiser, steps = torch.optim.AdamW(groups, betas=(0.9, 0.98), weight_decay=0, fused=True), len(batches)
    schedule = LambdaLR(optimiser, lambda step: min((step + 1) / WARM_UP_STEPS, 1 - step / steps))
    heads.train()
    for batch in counted(random.Random(0).sample(list(batches), steps), steps, "Fitting the adapter: step", report):
        losses = _losses(layers, heads, batch, numerics)
        torch.autograd.backward(EARLIER_HEADS_WEIGHT * losses[:-1].sum() + losses[-1])
        nn.utils.clip_grad_norm_([*layers.parameters(), *heads.parameters()], 1.0)
        optimiser.step()
        optimiser.zero_grad()
        schedule.step()
    heads.eval()


def _losses(layers: AdaptedLayers, heads: nn.ModuleDict, batch: training.Batch, numerics: Numerics) -> Tensor:
    states = batch.states | layers(batch.states[str(layers.start)], batch.packing)
    return training.chunk_losses(training.logits_of(heads, batch._replace(states=states), numerics), batch).mean(1)
