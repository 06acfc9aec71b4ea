import pytest
import torch

from latentscan_models.backbone.checkpoint import Checkpoint
from latentscan_models.backbone.layers import load_backbone
from latentscan_models.backbone.numerics import Numerics
from latentscan_models.scoring.detector import Model
from latentscan_models.scoring.heads import DROPOUT, _thinned, normalise
from latentscan_models.text.tokens import TextTokenizer
from latentscan_models.training.corpus import Example
from latentscan_models.training.fit import Fitter, Recipe, blank_stage
from latentscan_models.training.training import run_backbone
from tiny import tiny_backbone

EXAMPLES = [Example("The ferry leaves at seven.", "a"), Example("Say hi. Then stop.", "b", (0, 7))]


def cached_and_exact(tmp_path, method):
    recipe = Recipe(str(tiny_backbone(tmp_path / "model")), method=method, layers=(2,))
    checkpoint = Checkpoint(recipe.backbone)
    backbone = load_backbone(checkpoint, 2, Numerics(torch.device("cpu"), torch.float32))
    model = Model(backbone, TextTokenizer(checkpoint.folder))
    fitter = Fitter(blank_stage(recipe, checkpoint), model, tmp_path / "cache", print)
    (batch,) = fitter.batches(EXAMPLES)
    return fitter.cache.batch(batch).states["2"], run_backbone(backbone, batch, [2]).states["2"]


def test_cached_states_of_window_heads_keep_their_direction(tmp_path):
    cached, exact = cached_and_exact(tmp_path, "window")
    torch.testing.assert_close(cached, normalise(exact), atol=0.02, rtol=0)


def test_cached_states_of_projectors_are_exact(tmp_path):
    assert torch.equal(*cached_and_exact(tmp_path, "paper"))


def test_dropout_keeps_the_mean_and_differs_between_steps():
    torch.manual_seed(0)
    first, second = _thinned(torch.ones(200, 500)), _thinned(torch.ones(200, 500))
    assert first.mean() == pytest.approx(1, abs=0.01)
    assert ((first == 0) & (second == 0)).float().mean() == pytest.approx(DROPOUT**2, abs=0.01)
