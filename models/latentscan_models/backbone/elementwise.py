"""A layer's element-wise steps. They are bound by memory, so a GPU does each in one pass."""

from collections.abc import Callable
from functools import cache

import torch
from torch import Tensor
from torch.cuda.jiterator import _create_jit_fn
from torch.nn import functional


class Rotation:
    """Rotary positions, for heads of shape (rows, heads, head size)."""

    def __init__(self, cosine: Tensor, sine: Tensor) -> None:
        self._cosine, self._sine = torch.cat([cosine, cosine], -1), sine
        if sine.is_cuda:
            self._matrix = torch.stack([cosine, sine], -2), torch.stack([-sine, cosine], -2)

    def __call__(self, heads: Tensor) -> Tensor:
        first, second = heads.chunk(2, -1)
        if heads.is_cuda:
            rotate = _kernel("rotate(T x, T y, T a, T b) { return x * a + y * b; }")
            return rotate(first[:, :, None], second[:, :, None], *self._matrix).flatten(2)
        rotated = heads * self._cosine
        new_first, new_second = rotated.chunk(2, -1)
        new_first.addcmul_(second, self._sine, value=-1)
        new_second.addcmul_(first, self._sine)
        return rotated


def gated(gate: Tensor, up: Tensor) -> Tensor:
    if gate.is_cuda:
        return _kernel("gated(T gate, T up) { return gate / (1 + ::exp(-gate)) * up; }")(gate, up)
    return functional.silu(gate).mul_(up)


@cache
def _kernel(source: str) -> Callable[..., Tensor]:
    """CUDA's own runtime compiles it on first use, so the machine needs no compiler."""
    return _create_jit_fn(f"template <typename T> T {source}")
