"""The first layers of a decoder. Later layers and the output head are never read."""

from collections.abc import Callable, Mapping

import torch
from torch import Tensor
from torch.nn import functional

from latentscan_models.checkpoint import Architecture, Checkpoint
from latentscan_models.elementwise import Rotation, gated
from latentscan_models.errors import BundleError
from latentscan_models.manifest import BackboneSource
from latentscan_models.numerics import Numerics
from latentscan_models.packing import Packing

# A layer's matrices, grouped by the input that they share.
PRODUCTS = {
    "qkv": ("self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"),
    "out": ("self_attn.o_proj",),
    "gate_up": ("mlp.gate_proj", "mlp.up_proj"),
    "down": ("mlp.down_proj",),
}
Tensors = Mapping[str, Tensor]


class Layer:
    def __init__(self, index: int, shape: Architecture, weights: Tensors, numerics: Numerics) -> None:
        self._shape = shape
        self._rotates = shape.rope_layers[index]
        self._norms = {name: numerics.place(weight) for name, weight in weights.items() if name.endswith("norm.weight")}
        self._products = {
            name: numerics.products(
                [weights[f"{part}.weight"] for part in parts], [weights.get(f"{part}.bias") for part in parts]
            )
            for name, parts in PRODUCTS.items()
        }
        self.weight_count = sum(weight.numel() for weight in weights.values())

    def __call__(self, states: Tensor, packing: Packing, rotation: Rotation) -> Tensor:
        product, normed = self._products, self._norm(states, "input_layernorm")
        query, key, value = (each.view(len(states), -1, self._shape.head_size) for each in product["qkv"](normed))
        if "self_attn.q_norm.weight" in self._norms:
            query, key = self._norm(query, "self_attn.q_norm"), self._norm(key, "self_attn.k_norm")
        if self._rotates:
            query, key = rotation(query), rotation(key)
        states = product["out"](packing.attend(query, key, value).flatten(1))[0].add_(states)
        gate, up = product["gate_up"](self._norm(states, "post_attention_layernorm"))
        return product["down"](gated(gate, up))[0].add_(states)

    def _norm(self, states: Tensor, name: str) -> Tensor:
        return functional.rms_norm(states, states.shape[-1:], self._norms[f"{name}.weight"], self._shape.norm_epsilon)


class Backbone:
    """Holds no state between calls, so threads and detectors can share one."""

    def __init__(self, shape: Architecture, read: Callable[[str], Tensors], depth: int, numerics: Numerics) -> None:
        if depth > shape.depth:
            raise BundleError(f"layer {depth} was asked for, and the model has {shape.depth}")
        self.numerics = numerics
        self._shape = shape
        self._frequencies = shape.rope_frequencies.to(numerics.device)
        self.embeddings = numerics.place(read("embed_tokens")["weight"])
        self.layers = [Layer(index, shape, read(f"layers.{index}"), numerics) for index in range(depth)]

    @property
    def width(self) -> int:
        return self.embeddings.shape[1]

    def advance(self, states: Tensor, packing: Packing, start: int, stop: int) -> Tensor:
        """Take the states after layer `start` (0: the embeddings) to those after layer `stop`."""
        angles = packing.positions[:, None, None] * self._frequencies
        cosine, sine = (wave(angles).mul_(self._shape.rope_gain).to(states.dtype) for wave in (torch.cos, torch.sin))
        rotation = Rotation(cosine, sine)
        for layer in self.layers[start:stop]:
            states = layer(states, packing, rotation)
        return states


def load_backbone(checkpoint: Checkpoint, depth: int, numerics: Numerics) -> Backbone:
    return Backbone(checkpoint.architecture(), checkpoint.read, depth, numerics)


def prefetch(source: BackboneSource) -> None:
    """Download a model, so that a worker can later start with no network."""
    checkpoint = Checkpoint(source.name, source.revision)
    for module in ("embed_tokens", *(f"layers.{index}" for index in range(checkpoint.architecture().depth))):
        checkpoint.read(module)
