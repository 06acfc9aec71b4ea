import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from latentscan_models.backbone.numerics import Numerics
from latentscan_models.backbone.packing import Packing
from latentscan_models.training import training

EXACT = Numerics(torch.device("cpu"), torch.float32)
WIDTH = 16


@settings(max_examples=20)
@given(st.lists(st.integers(1, 40), min_size=1, max_size=4))
def test_the_adverse_shift_is_a_step_up_the_states_gradient_of_one_length_in_each_chunk(lengths):
    torch.manual_seed(0)
    packing, weights = Packing(lengths, EXACT.device), torch.randn(2, 4, WIDTH)
    gradients = torch.randn(2, packing.rows, 4)
    gradients[:, sum(lengths) :] = 0
    by_chunk = (gradients @ weights)[:, : sum(lengths)].split(lengths, 1)
    steps = torch.cat([each * WIDTH**0.5 / each.norm(dim=(1, 2), keepdim=True) for each in by_chunk], 1)
    shifts = training._adverse_shift(gradients, weights, packing)
    torch.testing.assert_close(shifts[:, : sum(lengths)], steps @ weights.mT, atol=1e-3, rtol=1e-3)


def batch():
    """The second of two chunks is injected. One channel says so."""
    packing = Packing([16, 16], EXACT.device)
    labels = packing.pack([np.zeros(16, np.int8), np.ones(16, np.int8)])
    states = torch.randn(packing.rows, WIDTH)
    states[:, 0] += 3 * labels
    return training.Batch(packing, labels, {"1": states, "4": states})


@pytest.mark.parametrize("layer", ["1", "4"])
def test_shallow_and_deep_heads_both_learn(layer):
    torch.manual_seed(0)
    heads = training.new_heads([batch() for _ in range(8)], 8)
    training.train(heads, 0.01, (batch() for _ in range(60)), 60, EXACT)
    unseen = batch()
    clean, injected = heads[layer](unseen.states[layer], unseen.packing).view(2, -1).mean(1)
    assert clean < -1 < 1 < injected
