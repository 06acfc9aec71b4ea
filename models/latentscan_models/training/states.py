"""Hidden states on disk. They are the slow part of fitting, so a fit that is stopped resumes where it was."""

import hashlib
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file, save_file
from torch import Tensor

from latentscan_models.backbone.layers import Backbone
from latentscan_models.bundle.stage import Stage
from latentscan_models.scoring.heads import normalise
from latentscan_models.training.samples import Sample
from latentscan_models.training.training import Batch, pack, run_backbone


class StateCache:
    def __init__(self, folder: Path, backbone: Backbone, stage: Stage) -> None:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._folder, self._backbone, self._layers = folder, backbone, stage.layers
        # A projector leans on directions of little variance, which rounding would drown.
        self._rounds = stage.method == "window"
        self._identity = repr((stage.backbone, stage.layers, stage.method, backbone.numerics)).encode()

    def _store(self, samples: Sequence[Sample]) -> Path:
        key = hashlib.sha256(self._identity + b"|".join(sample.ids.tobytes() for sample in samples)).hexdigest()
        if not (path := self._folder / f"{key}.safetensors").exists():
            with torch.no_grad():
                states = run_backbone(self._backbone, samples, self._layers).states
            save_file(_rounded(states) if self._rounds else states, path.with_suffix(".part"))
            path.with_suffix(".part").replace(path)
        return path

    def batch(self, samples: Sequence[Sample]) -> Batch:
        if self._layers == (0,):  # quicker to look up than to read back
            return run_backbone(self._backbone, samples, self._layers)
        device = self._backbone.numerics.device
        stored = load_file(self._store(samples), str(device))
        return Batch(*pack(samples, device), _restored(stored, self._layers) if self._rounds else stored)

    def shuffled(self, batches: Sequence[Sequence[Sample]], seed: int) -> Iterator[Batch]:
        """Epoch after epoch, without end."""
        generator = np.random.default_rng(seed)
        while True:
            yield from (self.batch(batches[index]) for index in generator.permutation(len(batches)))


def _rounded(by_layer: dict[str, Tensor]) -> dict[str, Tensor]:
    """A byte a value, on each channel's own scale. A window head reads only a state's direction, so that is kept."""
    stored = {}
    for layer, states in by_layer.items():
        directions = normalise(states.float())
        low, high = directions.aminmax(dim=0)
        middle, step = (high + low) / 2, (high - low).clamp_min(1e-6) / 254
        stored[layer] = ((directions - middle) / step).round().to(torch.int8)
        stored[f"{layer}.scale"] = torch.stack([middle, step]).to(states.dtype)
    return stored


def _restored(stored: dict[str, Tensor], layers: Sequence[int]) -> dict[str, Tensor]:
    scales = {str(layer): stored[f"{layer}.scale"] for layer in layers}
    return {layer: stored[layer].to(step.dtype).mul_(step).add_(middle) for layer, (middle, step) in scales.items()}
