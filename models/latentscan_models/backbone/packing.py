"""Chunks laid end to end in one matrix, a row a token, and attention that keeps them apart."""

from collections.abc import Sequence
from functools import cache

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

# The CPU's library builds a kernel for each shape that it meets, so shapes are rounded up to keep them few.
ROW_MULTIPLE = 32
ATTENTION_MULTIPLE = 16


class Packing:
    """Where each chunk lies. The rows after the last chunk are filler, and belong to no text."""

    def __init__(self, lengths: Sequence[int], device: torch.device) -> None:
        filler = -sum(lengths) % ROW_MULTIPLE
        self.chunk_count = len(lengths)
        self.lengths = [*lengths, filler] if filler else list(lengths)
        self.starts = np.cumsum([0, *self.lengths])
        self.rows = int(self.starts[-1])
        positions = np.arange(self.rows) - np.repeat(self.starts[:-1], self.lengths)
        remaining = np.repeat(self.lengths, self.lengths) - 1 - positions
        self.positions, self.remaining = _send(np.stack([positions, remaining]), device)
        self.boundaries = _send(self.starts.astype(np.int32), device)

    def pack(self, values: Sequence[NDArray[np.generic]], filler: int = 0) -> Tensor:
        """One value a token, for each chunk, as one value a row."""
        joined = np.concatenate(values)
        padded = np.pad(joined, (0, self.rows - len(joined)), constant_values=filler)
        return _send(padded, self.positions.device)

    def stack(self, states: Sequence[Tensor]) -> Tensor:
        """Each chunk's states, as one matrix."""
        filler = self.rows - int(self.starts[self.chunk_count])
        return torch.cat([*states, states[0].new_zeros(filler, states[0].shape[1])])

    def attend(self, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        """Causal attention within each chunk, on tensors of shape (rows, heads, head size)."""
        if query.is_cuda and query.dtype == torch.bfloat16:
            longest = max(self.lengths) + -max(self.lengths) % ROW_MULTIPLE  # so a recorded pass fits all its lengths
            attended: Tensor = torch.ops.aten._flash_attention_forward(
                query, key, value, self.boundaries, self.boundaries, longest, longest, 0.0, True, False
            )[0]
            return attended
        chunks = zip(*(torch.split(each, self.lengths) for each in (query, key, value)), strict=True)
        return torch.cat([_attend_alone(*chunk) for chunk in chunks])


def _send(values: NDArray[np.generic], device: torch.device) -> Tensor:
    """Through pinned memory, since a plain copy would wait for the GPU to finish the batch before."""
    tensor = torch.from_numpy(values)
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor


def _attend_alone(query: Tensor, key: Tensor, value: Tensor) -> Tensor:
    """Two plain products: at these lengths they take a third of the time of torch's fused CPU attention."""
    length, heads, size = query.shape
    padding = -length % ATTENTION_MULTIPLE
    query, key, value = (functional.pad(each.transpose(0, 1), (0, 0, 0, padding)) for each in (query, key, value))
    mask = _causal_mask(length + padding, heads // len(key), query.dtype, query.device)
    weights = torch.baddbmm(mask, query.reshape(len(key), -1, size), key.mT, alpha=size**-0.5).softmax(-1)
    return (weights @ value).view(heads, -1, size)[:, :length].transpose(0, 1)


@cache
def _causal_mask(length: int, repeats: int, dtype: torch.dtype, device: torch.device) -> Tensor:
    with torch.inference_mode(False):  # fitting uses the same masks
        return torch.full((length, length), -torch.inf, dtype=dtype, device=device).triu(1).repeat(repeats, 1)
