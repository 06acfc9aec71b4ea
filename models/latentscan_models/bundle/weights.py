"""A bundle in memory, and its folder: a manifest and the weights."""

import hashlib
import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from safetensors import SafetensorError
from safetensors.torch import load, save
from torch import Tensor

from latentscan_models.bundle.manifest import FORMAT, MANIFEST_FILE, WEIGHTS_FILE, Manifest, locate, verify
from latentscan_models.bundle.stage import BackboneSource, Stage
from latentscan_models.errors import BundleError

ADAPTER = "layers."


@dataclass(frozen=True)
class Bundle:
    manifest: Manifest
    # For each stage, heads by `<layer>.<parameter>` and any adapter by `layers.<index>.<matrix>.<up or down>`.
    weights: tuple[Mapping[str, Tensor], ...]

    @classmethod
    def load(cls, name_or_folder: str | os.PathLike[str]) -> Self:
        folder = locate(name_or_folder)
        manifest = verify(folder)
        try:
            stored = load((folder / WEIGHTS_FILE).read_bytes())
        except SafetensorError as error:
            raise BundleError(f"the bundle in {folder} has unreadable weights: {error}") from error
        if manifest.format == 1:
            return cls(manifest, (stored,))
        return cls(manifest, tuple(_under(f"{number}.", stored) for number in range(len(manifest.stages))))

    def save(self, folder: Path, name: str) -> Manifest:
        """Write the bundle. Its version is the name and a digest, so that no two bundles share one."""
        tensors = {f"{number}.{key}": each for number, own in enumerate(self.weights) for key, each in own.items()}
        weights = save({key: tensor.contiguous().clone() for key, tensor in tensors.items()})
        checksums = {WEIGHTS_FILE: hashlib.sha256(weights).hexdigest()}
        manifest = self.manifest.changed(format=FORMAT, version=name, checksums=checksums)
        digest = hashlib.sha256(manifest.to_json().encode()).hexdigest()
        manifest = manifest.changed(version=f"{name}-{digest[:8]}")
        folder.mkdir(parents=True, exist_ok=True)
        (folder / WEIGHTS_FILE).write_bytes(weights)
        (folder / MANIFEST_FILE).write_text(manifest.to_json(), encoding="utf-8")
        return manifest

    def changed(self, **manifest_fields: Any) -> Self:
        return replace(self, manifest=self.manifest.changed(**manifest_fields))

    def with_first_question(self, stage: Stage, weights: Mapping[str, Tensor]) -> Self:
        """With one stage in place of all that ask the first question."""
        kept = self.manifest.asking("harmful")
        manifest = self.manifest.changed(stages=[stage, *(self.manifest.stages[each] for each in kept)])
        return replace(self, manifest=manifest, weights=(weights, *(self.weights[each] for each in kept)))

    def with_weights(self, stage: int, weights: Mapping[str, Tensor]) -> Self:
        return replace(self, weights=(*self.weights[:stage], weights, *self.weights[stage + 1 :]))

    def heads(self, stage: int) -> dict[str, Tensor]:
        return {key: tensor for key, tensor in self.weights[stage].items() if not key.startswith(ADAPTER)}

    def adapter(self, stage: int) -> dict[int, dict[str, Tensor]]:
        """The changes to the backbone's matrices, by the index of their layer."""
        changes = _under(ADAPTER, self.weights[stage])
        indexes = {key.partition(".")[0] for key in changes}
        if not all(index.isdecimal() for index in indexes):
            raise BundleError(f"the adapter of {self.manifest.version} names no layers")
        return {int(index): _under(f"{index}.", changes) for index in indexes}

    def unadapted_depth(self, source: BackboneSource) -> int:
        """How many of a backbone's layers some stage runs as they are."""
        stages = [(number, stage) for number, stage in enumerate(self.manifest.stages) if stage.backbone == source]
        return max(min(self.adapter(number), default=stage.layers[-1]) for number, stage in stages)


def _under(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {key.removeprefix(prefix): tensor for key, tensor in tensors.items() if key.startswith(prefix)}
