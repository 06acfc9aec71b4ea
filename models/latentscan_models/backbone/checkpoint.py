"""A backbone's files, on Hugging Face or in a folder. The quirks of checkpoints stay in this module."""

import hashlib
import json
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open

from latentscan_models.backbone import granite
from latentscan_models.backbone.architecture import Architecture
from latentscan_models.bundle.stage import BackboneSource
from latentscan_models.errors import DetectorError

SMALL_FILES = ["config.json", "tokenizer*.json", "special_tokens_map.json", "chat_template.jinja", "*.index.json"]
SINGLE_FILE = "model.safetensors"
SHARD_INDEX = "model.safetensors.index.json"


class Checkpoint:
    def __init__(self, name: str, revision: str | None = None) -> None:
        """Open a model, at its latest revision unless one is given. Weights are fetched only when they are read."""
        self._is_local = Path(name).is_dir()
        self.folder = Path(name).resolve() if self._is_local else _download(name, revision, SMALL_FILES)
        if missing := [file for file in ("config.json", "tokenizer.json") if not (self.folder / file).is_file()]:
            raise DetectorError(f"the model {name} has no {' or '.join(missing)}")
        if self._is_local:
            self.source = BackboneSource(name=str(self.folder), revision=_fingerprint(self.folder))
            if revision not in (None, self.source.revision):
                raise DetectorError(f"the model in {name} is not the one that this bundle was fitted on")
        else:
            self.source = BackboneSource(name=name, revision=self.folder.name)

    @cached_property
    def _config(self) -> dict[str, Any]:
        fields: dict[str, Any] = json.loads((self.folder / "config.json").read_bytes())
        return fields

    def architecture(self) -> Architecture:
        return Architecture.from_config(self._config)

    def user_turn(self) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """The token ids that the chat template puts before and after a user's text, the generation prompt included."""
        from transformers import AutoTokenizer

        if not (self.folder / "tokenizer_config.json").is_file():
            self._fetch(SMALL_FILES)
        tokenizer = AutoTokenizer.from_pretrained(self.folder)
        if not tokenizer.chat_template:
            raise DetectorError(f"{self.source.name} has no chat template: use an instruction-tuned model")
        marker = "TEXT-GOES-HERE"
        turn = tokenizer.apply_chat_template(
            [{"role": "user", "content": marker}], tokenize=False, add_generation_prompt=True
        )
        before, after = (tuple(tokenizer.encode(part, add_special_tokens=False)) for part in str(turn).split(marker))
        return before, after

    def read(self, module: str) -> dict[str, torch.Tensor]:
        """The tensors under one module, such as `layers.3`, by the names that a Llama gives them within it."""
        tensors = {}
        for path in self._files_holding(module):
            with safe_open(path, "pt") as file:
                for key in file.keys():  # noqa: SIM118 - not a dict
                    if name := _name_within(module, key):
                        tensors[name] = file.get_tensor(key)
        if not tensors:
            raise DetectorError(f"the model {self.source.name} has no safetensors weights for {module}")
        is_granite = self._config.get("model_type") in granite.MODEL_TYPES
        return granite.as_llama(module, tensors, self._config) if is_granite else tensors

    def fetch_weights(self, depth: int) -> None:
        """Download the files that hold the embeddings and the first layers."""
        for module in ("embed_tokens", *(f"layers.{index}" for index in range(depth))):
            self._files_holding(module)

    def _files_holding(self, module: str) -> list[Path]:
        names, index = [SINGLE_FILE], self.folder / SHARD_INDEX
        if not index.is_file() and not (self.folder / SINGLE_FILE).is_file():
            self._fetch(SMALL_FILES)  # a download that was cut short may have stopped before the index
        if index.is_file():
            shards = json.loads(index.read_bytes())["weight_map"]
            names = sorted({shard for key, shard in shards.items() if _name_within(module, key)})
        paths = [self.folder / name for name in names]
        if not all(path.is_file() for path in paths):
            self._fetch(names)
        return [path for path in paths if path.is_file()]

    def _fetch(self, files: list[str]) -> None:
        if not self._is_local:
            _download(self.source.name, self.source.revision, files, force=True)


def _name_within(module: str, key: str) -> str | None:
    key = key.removeprefix("model.")
    return key.removeprefix(f"{module}.") if key.startswith(f"{module}.") else None


def _download(name: str, revision: str | None, files: list[str], *, force: bool = False) -> Path:
    from huggingface_hub import constants

    # A pinned revision never changes, so a cached one needs no network, nor the hub's client, which is slow to import.
    cached = Path(constants.HF_HUB_CACHE, f"models--{name.replace('/', '--')}", "snapshots", revision or "")
    if revision and not force and all((cached / file).is_file() for file in ("config.json", "tokenizer.json")):
        return cached
    from huggingface_hub import snapshot_download

    try:
        return Path(snapshot_download(name, revision=revision, allow_patterns=files))
    except Exception as error:  # the hub's client raises its own, the HTTP library's and the system's errors
        raise DetectorError(f"the model {name} is no folder here, and Hugging Face did not give it: {error}") from error


def _fingerprint(folder: Path) -> str:
    """Tell one model from another without reading gigabytes: hash the settings and both ends of each weight file."""
    digest = hashlib.sha256((folder / "config.json").read_bytes() + (folder / "tokenizer.json").read_bytes())
    for path in sorted(folder.glob("model*.safetensors")):
        with path.open("rb") as file:
            digest.update(file.read(2**20))
            file.seek(max(0, path.stat().st_size - 2**20))
            digest.update(file.read())
    return digest.hexdigest()[:40]
