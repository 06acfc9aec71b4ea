"""Which device and number format to run on, and matrix products in that format."""

import logging
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor
from torch.nn import functional

from latentscan_models.errors import DetectorError

Products = Callable[[Tensor], Sequence[Tensor]]

ROUNDED_ROWS = 128  # at a time: a whole matrix would not fit the cache, and fresh memory is slow


@dataclass(frozen=True)
class Numerics:
    device: torch.device
    dtype: torch.dtype
    int8: bool = False

    @classmethod
    def fastest(cls, device: str = "auto") -> Self:
        """Never float16: the residual stream of these models overflows it."""
        if device == "auto":
            device = "cuda" if torch.cuda.is_available() and _has_kernels("cuda") else "cpu"
        kind, _, index = device.partition(":")
        if kind == "cuda" and (index or "0") in map(str, range(torch.cuda.device_count())):
            if not _has_kernels(device):
                raise DetectorError(f"torch has no kernels for {device}: install a build that has, or use cpu")
            has_bfloat16 = torch.cuda.get_device_capability(device) >= (8, 0)
            return cls(torch.device(device), torch.bfloat16 if has_bfloat16 else torch.float32)
        if device != "cpu":
            raise DetectorError(f"there is no device {device!r} here: use auto, cpu, or cuda:N with a CUDA build")
        features = torch.cpu.get_capabilities()
        has_bfloat16 = bool(features.get("avx512_bf16") or features.get("amx_bf16"))
        # Older integer instructions overflow their 16-bit sums, and so give other scores.
        has_int8 = features.get("avx512_vnni") or features.get("avx_vnni")
        return cls(torch.device("cpu"), torch.bfloat16 if has_bfloat16 else torch.float32, bool(has_int8))

    def place(self, tensor: Tensor) -> Tensor:
        return tensor.to(self.device, self.dtype, copy=True)

    def products(self, weights: Sequence[Tensor], biases: Sequence[Tensor | None]) -> Products:
        """Several matrices that take the same input."""
        if self.int8:  # stacked, so that the input is rounded once
            bias = None if biases[0] is None else torch.cat([bias for bias in biases if bias is not None])
            stacked, sizes = Int8Linear(torch.cat(list(weights)), bias, self.dtype), [len(each) for each in weights]
            return lambda inputs: torch.split(stacked(inputs), sizes, 1)
        placed = [(self.place(w), None if b is None else self.place(b)) for w, b in zip(weights, biases, strict=True)]
        return lambda inputs: [functional.linear(inputs, weight, bias) for weight, bias in placed]

    def accumulator(self, weight: Tensor, bias: Tensor | None) -> Callable[[Tensor, Tensor], Tensor]:
        """A product that is added to the states in place, where it can be within the product's own kernel."""
        if self.int8 or bias is not None:
            product = self.products([weight], [bias])
            return lambda states, inputs: states.add_(product(inputs)[0])
        placed = self.place(weight).T
        return lambda states, inputs: states.addmm_(inputs, placed)


def _has_kernels(device: str) -> bool:
    """torch lists a GPU that is too old or too new for its build, and fails only when something runs on it."""
    try:
        torch.ones(1, device=device).add(1).item()
    except RuntimeError as error:
        if "no kernel image" not in str(error):
            raise
        logging.getLogger(__name__).warning("This build of torch has no kernels for the GPU, so it cannot be used.")
        return False
    return True


class Int8Linear:
    """Weights scaled by row and inputs by token, so that no token's rounding depends on its batch-mates.

    A few channels are a hundred times the rest and would use up all the levels. Rotating inputs and weights alike
    spreads them out and leaves the product as it was.
    """

    def __init__(self, weight: Tensor, bias: Tensor | None, dtype: torch.dtype) -> None:
        outputs, inputs = weight.shape
        # Signs alone are exact in every dtype; the weights make up for their length.
        signs = _hadamard(math.gcd(inputs, 64 if inputs < 2048 else 128))
        self._rotation = signs.to(dtype)
        levels, steps = torch.empty(outputs, inputs, dtype=torch.int8), torch.empty(outputs, 1)
        for rows in (slice(start, start + ROUNDED_ROWS) for start in range(0, outputs, ROUNDED_ROWS)):
            rotated = (weight[rows].to(dtype).reshape(-1, len(signs)) @ self._rotation).view(-1, inputs).float()
            steps[rows] = rotated.abs().amax(1, keepdim=True).clamp_min(1e-12) / 127
            levels[rows] = rotated.div_(steps[rows]).round_()
        self._weight = torch.ops.onednn.qlinear_prepack(levels, None)
        self._steps = steps.flatten() / len(signs)
        self._zeros = torch.zeros(outputs, dtype=torch.long)
        self._bias = bias

    def __call__(self, inputs: Tensor) -> Tensor:
        rotated = (inputs.reshape(-1, len(self._rotation)) @ self._rotation).view(inputs.shape)
        # Positive floats sort as their bits do, and integers compare several times faster.
        bits = rotated.abs().view(torch.int16 if inputs.dtype == torch.bfloat16 else torch.int32)
        step = bits.amax(1, keepdim=True).view(inputs.dtype).clamp_min_(1e-12).div_(126)
        # Unsigned, because oneDNN has no fast kernel for signed inputs on most processors.
        levels = rotated.div_(step).round_().to(torch.int8).view(torch.uint8).bitwise_xor_(128)
        outputs: Tensor = torch.ops.onednn.qlinear_pointwise(
            levels, 1.0, 128, self._weight, self._steps, self._zeros, None, 1.0, 0, inputs.dtype, "none", [], ""
        )
        outputs *= step
        return outputs if self._bias is None else outputs.add_(self._bias)


def _hadamard(size: int) -> Tensor:
    signs = torch.ones(1, 1)
    while len(signs) < size:
        signs = torch.kron(signs, torch.tensor([[1.0, 1.0], [1.0, -1.0]]))
    return signs
