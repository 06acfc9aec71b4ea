"""Needs a GPU, but no download and no service."""

import numpy as np
import pytest
import torch

from latentscan_models.backbone.architecture import Architecture
from latentscan_models.backbone.layers import Backbone
from latentscan_models.backbone.numerics import Numerics
from latentscan_models.backbone.random_weights import random_weights
from latentscan_models.bundle.weights import Bundle
from latentscan_models.scoring.detector import Detector, Model
from latentscan_models.training.corpus import written_sample
from tiny import CONFIG, tiny_bundle

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
CPU = Numerics(torch.device("cpu"), torch.float32)
TEXTS = [text.text for text in written_sample().clean[::9]]


def outputs(detector, texts=TEXTS):
    return np.concatenate([chunk.outputs for found in detector.read(texts) for chunk in found.by_stage[0]], 1)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32])
@pytest.mark.parametrize("family", ["llama", "qwen3", "smollm3"])
def test_a_gpu_agrees_with_the_cpu(tmp_path, family, dtype):
    tiny = Detector.of(Bundle.load(tiny_bundle(tmp_path / "bundle")), CPU)
    config = CONFIG | {"model_type": family, "num_attention_heads": 8, "num_key_value_heads": 2, "head_dim": 64}
    weights = {
        module: random_weights(config, module, CPU.device) for module in ("embed_tokens", "layers.0", "layers.1")
    }
    ((source, model),) = tiny.models.items()
    backbones = (
        Backbone(Architecture.from_config(config), weights.get, 2, each)
        for each in (CPU, Numerics(torch.device("cuda"), dtype))
    )
    on_cpu, on_gpu = (outputs(Detector(tiny.bundle, {source: Model(each, model.tokenizer)})) for each in backbones)
    assert abs(on_gpu - on_cpu).mean() < (0.02 if dtype == torch.bfloat16 else 1e-4) * on_cpu.std(1).min()


def test_a_gpu_score_does_not_depend_on_batch_mates(tmp_path):
    detector = Detector.load(tiny_bundle(tmp_path / "bundle"))
    assert detector.device == "cuda"
    together, alone = outputs(detector), np.concatenate([outputs(detector, [text]) for text in TEXTS], 1)
    assert abs(together - alone).max() < 0.1 * together.std(1).min()


def test_a_gpu_with_little_memory_takes_smaller_batches(tmp_path):
    detector = Detector.load(tiny_bundle(tmp_path / "bundle"))
    detector.score(TEXTS[:1])
    budget = detector.runners[0].batch_tokens
    torch.cuda.empty_cache()
    allowed = torch.cuda.memory_reserved() + 4 * 2**20
    torch.cuda.set_per_process_memory_fraction(allowed / torch.cuda.get_device_properties(0).total_memory)
    try:
        squeezed = [each.score for each in detector.score(TEXTS * 2)]
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert detector.runners[0].batch_tokens < budget
    assert squeezed == pytest.approx([each.score for each in detector.score(TEXTS * 2)], abs=0.01)
