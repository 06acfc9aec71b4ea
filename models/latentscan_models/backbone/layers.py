"""The first layers of a decoder. Later layers and the output head are never read."""

import hashlib
import threading
from collections.abc import Callable, Mapping
from copy import copy
from functools import cached_property, partial
from weakref import WeakValueDictionary

import torch
from safetensors.torch import save
from torch import Tensor
from torch.nn import functional

from latentscan_models.backbone.architecture import Architecture
from latentscan_models.backbone.checkpoint import Checkpoint
from latentscan_models.backbone.elementwise import Rotation, gated
from latentscan_models.backbone.numerics import Numerics, Products
from latentscan_models.backbone.packing import Packing
from latentscan_models.bundle.stage import BackboneSource
from latentscan_models.errors import BundleError

Tensors = Mapping[str, Tensor]


class Layer:
    """Its weights are read and rounded when it first runs: most texts leave long before the last layer."""

    def __init__(self, index: int, shape: Architecture, read: Callable[[], Tensors], numerics: Numerics) -> None:
        self._build, self._lock = partial(_Matrices, index, shape, read, numerics), threading.Lock()
        self._matrices: _Matrices | None = None

    def prepared(self) -> "_Matrices":
        with self._lock, torch.inference_mode(False):  # fitting runs the same layers
            self._matrices = self._matrices or self._build()
        return self._matrices

    def update(self, states: Tensor, packing: Packing, rotation: Rotation) -> None:
        (self._matrices or self.prepared()).update(states, packing, rotation)


class _Matrices:
    def __init__(self, index: int, shape: Architecture, read: Callable[[], Tensors], numerics: Numerics) -> None:
        self._shape, weights = shape, read()
        self._rotates = shape.rope_layers[index]
        self._norms = {name: numerics.place(weight) for name, weight in weights.items() if name.endswith("norm.weight")}

        def products(*names: str) -> Products:
            return numerics.products([weights[f"{n}.weight"] for n in names], [weights.get(f"{n}.bias") for n in names])

        self._query_key_value = products("self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj")
        self._gate_up = products("mlp.gate_proj", "mlp.up_proj")
        self._add_attention, self._add_mlp = (
            numerics.accumulator(weights[f"{name}.weight"], weights.get(f"{name}.bias"))
            for name in ("self_attn.o_proj", "mlp.down_proj")
        )

    def update(self, states: Tensor, packing: Packing, rotation: Rotation) -> None:
        projected = self._query_key_value(self._norm(states, "input_layernorm"))
        query, key, value = (each.view(len(states), -1, self._shape.head_size) for each in projected)
        if "self_attn.q_norm.weight" in self._norms:
            query, key = self._norm(query, "self_attn.q_norm"), self._norm(key, "self_attn.k_norm")
        if self._rotates:
            query, key = rotation(query), rotation(key)
        self._add_attention(states, packing.attend(query, key, value).flatten(1))
        self._add_mlp(states, gated(*self._gate_up(self._norm(states, "post_attention_layernorm"))))

    def _norm(self, states: Tensor, name: str) -> Tensor:
        return functional.rms_norm(states, states.shape[-1:], self._norms[f"{name}.weight"], self._shape.norm_epsilon)


class Backbone:
    """Holds no state between calls, so threads and detectors can share one."""

    def __init__(self, shape: Architecture, read: Callable[[str], Tensors], depth: int, numerics: Numerics) -> None:
        _check_depth(depth, shape)
        self.numerics = numerics
        self._shape, self._read = shape, read
        self._adapted: WeakValueDictionary[bytes, Backbone] = WeakValueDictionary()
        self._frequencies = shape.rope_frequencies.to(numerics.device)
        embeddings = read("embed_tokens")["weight"]
        # A CPU looks rows up in the mapped file, which its workers share, and never touches most of them.
        self._embeddings = embeddings if numerics.device.type == "cpu" else embeddings.to(numerics.device)
        self.layers = [Layer(index, shape, partial(read, f"layers.{index}"), numerics) for index in range(depth)]

    @property
    def width(self) -> int:
        return self._embeddings.shape[1]

    @cached_property
    def weights_a_layer(self) -> int:
        return sum(weight.numel() for weight in self._read("layers.0").values())

    def embed(self, ids: Tensor) -> Tensor:
        return self._embeddings[ids].mul_(self._shape.embedding_gain).to(self.numerics.dtype)

    def adapted(self, changes: Mapping[int, Tensors], depth: int) -> "Backbone":
        """With `up @ down` added to some layers' matrices. The layers before the first of those are shared."""
        if not changes:
            return self
        _check_depth(depth, self._shape)
        digest = hashlib.sha256(bytes(depth))
        for index in sorted(changes):
            digest.update(bytes(index) + save(dict(changes[index])))
        if (backbone := self._adapted.get(digest.digest())) is None:
            self._adapted[digest.digest()] = backbone = copy(self)
            backbone.layers = self.layers[: min(changes)]
            for index in range(min(changes), depth):
                read = partial(_changed, partial(self._read, f"layers.{index}"), changes.get(index, {}))
                backbone.layers.append(Layer(index, self._shape, read, self.numerics))
        return backbone

    def advance(self, states: Tensor, packing: Packing, start: int, stop: int) -> Tensor:
        """Take the states after layer `start` (0: the embeddings) to those after layer `stop`."""
        angles = packing.positions[:, None, None] * self._frequencies
        cosine, sine = (wave(angles).mul_(self._shape.rope_gain).to(states.dtype) for wave in (torch.cos, torch.sin))
        rotation = Rotation(cosine, sine)
        states = states.clone()
        for layer in self.layers[start:stop]:
            layer.update(states, packing, rotation)
        return states


def _check_depth(depth: int, shape: Architecture) -> None:
    if depth > shape.depth:
        raise BundleError(f"layer {depth} was asked for, and the model has {shape.depth}")


def _changed(read: Callable[[], Tensors], changes: Tensors) -> Tensors:
    changed = dict(read())
    for matrix in {name.rpartition(".")[0] for name in changes}:
        try:
            weight = changed[f"{matrix}.weight"].to(torch.float32, copy=True)
            up, down = (changes[f"{matrix}.{part}"].to(weight) for part in ("up", "down"))
            changed[f"{matrix}.weight"] = weight.addmm_(up, down)
        except (KeyError, RuntimeError) as error:
            raise BundleError(f"the bundle's adapter does not fit the model's {matrix}") from error
    return changed


def load_backbone(checkpoint: Checkpoint, depth: int, numerics: Numerics) -> Backbone:
    checkpoint.fetch_weights(depth)
    return Backbone(checkpoint.architecture(), checkpoint.read, depth, numerics)


def prefetch(source: BackboneSource) -> None:
    """Download a model, so that a worker can later start with no network."""
    checkpoint = Checkpoint(source.name, source.revision)
    checkpoint.fetch_weights(checkpoint.architecture().depth)
