"""A bundle in memory, and its folder: a manifest and the heads."""

import hashlib
import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from safetensors import SafetensorError
from safetensors.torch import load, save
from torch import Tensor, nn

from latentscan_models.bundle.manifest import MANIFEST_FILE, WEIGHTS_FILE, Manifest, locate, verify
from latentscan_models.errors import BundleError
from latentscan_models.scoring.heads import Projector, WindowHead


@dataclass(frozen=True)
class Bundle:
    manifest: Manifest
    head_weights: dict[str, Tensor]  # by "<layer>.<parameter>"

    @classmethod
    def load(cls, name_or_folder: str | os.PathLike[str]) -> Self:
        folder = locate(name_or_folder)
        manifest = verify(folder)
        try:
            return cls(manifest, load((folder / WEIGHTS_FILE).read_bytes()))
        except SafetensorError as error:
            raise BundleError(f"the bundle in {folder} has unreadable weights: {error}") from error

    def save(self, folder: Path, name: str) -> Manifest:
        """Write the bundle. Its version is the name and a digest, so that no two bundles share one."""
        weights = save(self.head_weights)
        checksums = {WEIGHTS_FILE: hashlib.sha256(weights).hexdigest()}
        manifest = self.changed(version=name, checksums=checksums).manifest
        digest = hashlib.sha256(manifest.to_json().encode()).hexdigest()
        manifest = manifest.model_copy(update={"version": f"{name}-{digest[:8]}"})
        folder.mkdir(parents=True, exist_ok=True)
        (folder / WEIGHTS_FILE).write_bytes(weights)
        (folder / MANIFEST_FILE).write_text(manifest.to_json(), encoding="utf-8")
        return manifest

    def changed(self, **manifest_fields: Any) -> Self:
        return replace(self, manifest=self.manifest.changed(**manifest_fields))

    def heads(self) -> nn.ModuleDict:
        """Fresh float32 modules, by layer."""
        try:
            heads = nn.ModuleDict({str(layer): self._empty_head(layer) for layer in self.manifest.layers})
            heads.load_state_dict(self.head_weights)
        except (KeyError, RuntimeError, ValueError) as error:
            raise BundleError(f"the heads of {self.manifest.version} do not fit its manifest: {error}") from error
        return heads.eval()

    def _empty_head(self, layer: int) -> nn.Module:
        if self.manifest.method == "paper":
            return Projector(self.head_weights[f"{layer}.direction"].float().clone())
        units, width = self.head_weights[f"{layer}.narrow.weight"].shape
        return WindowHead(width, units)
