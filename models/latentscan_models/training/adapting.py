"""A low-rank adapter on a backbone's later layers, as a forward pass that gradients can flow through."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from latentscan_models.backbone.checkpoint import Checkpoint
from latentscan_models.backbone.numerics import Numerics
from latentscan_models.backbone.packing import Packing

ATTENTION_INPUTS = ("self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj")
MLP_INPUTS = ("mlp.gate_proj", "mlp.up_proj")


class _FrozenProduct(torch.autograd.Function):
    """Both directions run in the backbone's quickest number format, since the matrix itself needs no gradient."""

    @staticmethod
    def forward(context: Any, inputs: Tensor, owner: "AdaptedProduct") -> Tensor:
        context.owner = owner
        return owner.onward(inputs)[0].clone()

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        size = gradient.abs().max().clamp_min(1e-30)  # a gradient can be too small for the rounding's floor
        return context.owner.backward(gradient.contiguous() / size)[0] * size, None


class AdaptedProduct(nn.Module):
    """Frozen matrices that take the same input, plus `up @ down`."""

    def __init__(self, weights: Mapping[str, Tensor], names: Sequence[str], rank: int, numerics: Numerics) -> None:
        super().__init__()
        stacked = torch.cat([weights[f"{name}.weight"].float() for name in names])
        self.sizes = {name: len(weights[f"{name}.weight"]) for name in names}
        self.onward = numerics.products([stacked], [None])
        self.backward = numerics.products([stacked.T.contiguous()], [None])
        self.down = nn.Parameter(torch.randn(rank, stacked.shape[1]) / stacked.shape[1] ** 0.5)
        self.up = nn.Parameter(torch.zeros(len(stacked), rank))
        # In units of each matrix's own size, so that one learning rate suits them all.
        sizes = [weights[f"{name}.weight"].float().norm(dim=1).mean().expand(size) for name, size in self.sizes.items()]
        self.units = nn.Buffer(torch.cat(sizes)[:, None], persistent=False)

    def forward(self, inputs: Tensor) -> Sequence[Tensor]:
        frozen = _FrozenProduct.apply(inputs, self)  # type: ignore[no-untyped-call]
        narrow = functional.linear(inputs, self.down.to(inputs.dtype))
        outputs = torch.addmm(frozen, narrow, (self.up * self.units).to(inputs.dtype).T)
        return torch.split(outputs, list(self.sizes.values()), 1)

    def changes(self) -> dict[str, Tensor]:
        ups = torch.split((self.up * self.units).detach(), list(self.sizes.values()))
        found = {f"{name}.up": up.clone() for name, up in zip(self.sizes, ups, strict=True)}
        return found | {f"{name}.down": self.down.detach().clone() for name in self.sizes}


class AdaptedLayers(nn.Module):
    """The layers after `start` and up to `stop`, of a model with no biases and no norms on queries and keys."""

    def __init__(self, checkpoint: Checkpoint, start: int, stop: int, rank: int, numerics: Numerics) -> None:
        super().__init__()
        self._shape, self.start = checkpoint.architecture(), start
        self._norms: list[tuple[Tensor, Tensor]] = []
        self._layers: list[list[AdaptedProduct]] = []
        for index in range(start, stop):
            weights = checkpoint.read(f"layers.{index}")
            groups = (ATTENTION_INPUTS, ["self_attn.o_proj"], MLP_INPUTS, ["mlp.down_proj"])
            self._layers.append([AdaptedProduct(weights, names, rank, numerics) for names in groups])
            norms = weights["input_layernorm.weight"], weights["post_attention_layernorm.weight"]
            self._norms.append((numerics.place(norms[0]), numerics.place(norms[1])))
        self.products = nn.ModuleList(product for layer in self._layers for product in layer).to(numerics.device)

    def forward(self, states: Tensor, packing: Packing) -> dict[str, Tensor]:
        """The states after each layer."""
        angles = packing.positions[:, None, None] * self._shape.rope_frequencies.to(states.device)
        cosine, sine = ((wave(angles) * self._shape.rope_gain).to(states.dtype) for wave in (torch.cos, torch.sin))

        def rotated(heads: Tensor) -> Tensor:
            first, second = heads.chunk(2, -1)
            return torch.cat([first * cosine - second * sine, second * cosine + first * sine], -1)

        by_layer = {}
        for index, (products, norms) in enumerate(zip(self._layers, self._norms, strict=True), self.start):
            attention_inputs, attention_output, mlp_inputs, mlp_output = products
            projected = attention_inputs(self._norm(states, norms[0]))
            query, key, value = (each.unflatten(1, (-1, self._shape.head_size)) for each in projected)
            if self._shape.rope_layers[index]:
                query, key = rotated(query), rotated(key)
            states = states + attention_output(packing.attend(query, key, value).flatten(1))[0]
            gate, up = mlp_inputs(self._norm(states, norms[1]))
            by_layer[str(index + 1)] = states = states + mlp_output(functional.silu(gate) * up)[0]
        return by_layer

    def changes(self) -> dict[str, Tensor]:
        """As a bundle keeps them: `layers.<index>.<matrix>.up` and `.down`."""
        return {
            f"layers.{index}.{name}": tensor
            for index, products in enumerate(self._layers, self.start)
            for product in products
            for name, tensor in product.changes().items()
        }

    def resume(self, changes: Mapping[str, Tensor]) -> None:
        for index, products in enumerate(self._layers, self.start):
            for product in products:
                names = [f"layers.{index}.{name}" for name in product.sizes]
                product.up.data = torch.cat([changes[f"{name}.up"] for name in names]).to(product.up) / product.units
                product.down.data = changes[f"{names[0]}.down"].to(product.down)

    def _norm(self, states: Tensor, weight: Tensor) -> Tensor:
        return functional.rms_norm(states, states.shape[-1:], weight, self._shape.norm_epsilon)
