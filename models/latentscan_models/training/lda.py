"""The paper's projector: asymmetric linear discriminant analysis of the last token's state."""

from collections.abc import Iterable

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.covariance import ledoit_wolf
from torch import nn

from latentscan_models.scoring.heads import Projector
from latentscan_models.training.samples import INJECTED
from latentscan_models.training.training import Batch

States = NDArray[np.float64]


def asymmetric_lda(injected: States, clean: States) -> States:
    """`inverse(covariance of the injected class alone) @ (difference of the means)`, at unit length."""
    covariance, _ = ledoit_wolf(injected)
    direction = np.linalg.solve(covariance, injected.mean(0) - clean.mean(0))
    return np.asarray(direction / np.linalg.norm(direction), np.float64)


def last_states(batches: Iterable[Batch]) -> tuple[dict[str, States], NDArray[np.bool_]]:
    """Each chunk's last state by layer, and whether the chunk holds an injection."""
    states: dict[str, list[States]] = {}
    labels = []
    for batch in batches:
        count = batch.packing.chunk_count
        ends = batch.packing.starts[1 : count + 1] - 1
        labels += [
            bool((each == INJECTED).any()) for each in torch.split(batch.labels.cpu(), batch.packing.lengths)[:count]
        ]
        for layer, rows in batch.states.items():
            states.setdefault(layer, []).append(rows[ends].double().cpu().numpy())
    return {layer: np.concatenate(parts) for layer, parts in states.items()}, np.array(labels)


def fit_projectors(states: dict[str, States], is_injected: NDArray[np.bool_]) -> nn.ModuleDict:
    directions = {layer: asymmetric_lda(rows[is_injected], rows[~is_injected]) for layer, rows in states.items()}
    return nn.ModuleDict({layer: Projector(torch.from_numpy(each).float()) for layer, each in directions.items()})
