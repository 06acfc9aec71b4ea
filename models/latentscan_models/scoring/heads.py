"""One head a voting layer. Each turns that layer's states into a number a token."""

from functools import cache

import torch
from torch import Tensor, nn
from torch.nn import functional

from latentscan_models.backbone.packing import Packing
from latentscan_models.bundle.weights import Bundle
from latentscan_models.errors import BundleError

# Together these steps let a token see 40 neighbours on each side.
REACHES = (1, 3, 9, 27)
DROPOUT = 0.2


class Projector(nn.Module):
    """The paper's head: the state's length along a unit direction."""

    def __init__(self, direction: Tensor) -> None:
        super().__init__()
        self.direction = nn.Parameter(direction)

    def forward(self, states: Tensor, packing: Packing) -> Tensor:
        return (states.float() * self.direction).sum(-1)


class WindowHead(nn.Module):
    """The log-odds that a token is part of an injection, from the states on both sides of it.

    The backbone looks only backwards, and an instruction's first words do not give it away.
    """

    def __init__(self, width: int, units: int) -> None:
        super().__init__()
        self.centre = nn.Parameter(torch.zeros(width), requires_grad=False)
        self.gain = nn.Parameter(torch.ones(width), requires_grad=False)
        self.narrow = nn.Linear(width, units)
        self.mixers = nn.ModuleList(nn.Linear(3 * units, units) for _ in REACHES)
        self.decide = nn.Linear(units, 1)

    def forward(self, states: Tensor, packing: Packing) -> Tensor:
        return self.log_odds(self.features(states), packing)

    def features(self, states: Tensor) -> Tensor:
        standardised = (normalise(states) - self.centre.to(states.dtype)) * self.gain.to(states.dtype)
        narrowed: Tensor = self.narrow(_thinned(standardised) if self.training else standardised)
        return narrowed

    def log_odds(self, features: Tensor, packing: Packing) -> Tensor:
        for reach, mixer in zip(REACHES, self.mixers, strict=True):
            active = functional.relu(features)
            before = torch.where(packing.positions[:, None] >= reach, active.roll(reach, 0), 0)
            after = torch.where(packing.remaining[:, None] >= reach, active.roll(-reach, 0), 0)
            features = features + mixer(torch.cat([before, active, after], 1))
        return (functional.relu(features).float() * self.decide.weight).sum(-1) + self.decide.bias


def load_heads(bundle: Bundle, number: int) -> nn.ModuleDict:
    """One stage's heads as fresh float32 modules, by layer."""
    stage, weights, heads = bundle.manifest.stages[number], bundle.heads(number), nn.ModuleDict()
    try:
        for layer in stage.layers:
            if stage.method == "paper":
                heads[str(layer)] = Projector(weights[f"{layer}.direction"].float().clone())
            else:
                units, width = weights[f"{layer}.narrow.weight"].shape
                heads[str(layer)] = WindowHead(width, units)
        heads.load_state_dict(weights)
    except (KeyError, RuntimeError, ValueError) as error:
        raise BundleError(f"the heads of {bundle.manifest.version} do not fit its manifest: {error}") from error
    return heads.eval()


def _thinned(inputs: Tensor) -> Tensor:
    """Dropout, with a random stretch of one long mask: drawing a new mask takes a CPU longer than the whole step."""
    mask = _dropout_mask(2 << inputs.numel().bit_length(), inputs.dtype, inputs.device)
    start = int(torch.randint(len(mask) - inputs.numel(), ()))
    return inputs * mask[start : start + inputs.numel()].view_as(inputs)


@cache
def _dropout_mask(size: int, dtype: torch.dtype, device: torch.device) -> Tensor:
    is_kept = torch.rand(size, generator=torch.Generator().manual_seed(0)) >= DROPOUT
    return (is_kept / (1 - DROPOUT)).to(device, dtype)


def normalise(states: Tensor) -> Tensor:
    return functional.rms_norm(states, states.shape[-1:], eps=1e-6)
