"""Hidden states on disk. They are the slow part of fitting, so a fit that is stopped resumes where it was."""

import hashlib
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file, save_file

from latentscan_models.backbone import Backbone
from latentscan_models.fitting.samples import Sample
from latentscan_models.fitting.training import Batch, pack, run_backbone
from latentscan_models.manifest import Manifest


class StateCache:
    def __init__(self, folder: Path, backbone: Backbone, manifest: Manifest) -> None:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._folder, self._backbone, self._layers = folder, backbone, manifest.layers
        self._identity = repr((manifest.backbone, manifest.layers, backbone.numerics)).encode()

    def batch(self, samples: Sequence[Sample]) -> Batch:
        key = hashlib.sha256(self._identity + b"|".join(sample.ids.tobytes() for sample in samples)).hexdigest()
        path, device = self._folder / f"{key}.safetensors", self._backbone.numerics.device
        if not path.exists():
            with torch.no_grad():
                save_file(run_backbone(self._backbone, samples, self._layers).states, path.with_suffix(".part"))
            path.with_suffix(".part").replace(path)
        return Batch(*pack(samples, device), load_file(path, str(device)))

    def shuffled(self, batches: Sequence[Sequence[Sample]], seed: int) -> Iterator[Batch]:
        """Epoch after epoch, without end."""
        generator = np.random.default_rng(seed)
        while True:
            yield from (self.batch(batches[index]) for index in generator.permutation(len(batches)))
