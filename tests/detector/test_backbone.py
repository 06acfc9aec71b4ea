import json
import shutil

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file
from transformers import AutoConfig, AutoModelForCausalLM

from latentscan_models.backbone import lanes
from latentscan_models.backbone.architecture import Architecture
from latentscan_models.backbone.checkpoint import Checkpoint
from latentscan_models.backbone.layers import load_backbone
from latentscan_models.backbone.numerics import Int8Linear, Numerics
from latentscan_models.backbone.packing import Packing
from latentscan_models.errors import DetectorError
from tiny import CONFIG, save_tokenizer, tiny_backbone

EXACT = Numerics(torch.device("cpu"), torch.float32)
LLAMA_3_ROPE = {
    "rope_type": "llama3",
    "rope_theta": 500000.0,
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 32,
}
GRANITE = {
    "model_type": "granitemoehybrid",
    "layer_types": ["attention"] * CONFIG["num_hidden_layers"],
    "position_embedding_type": "rope",
    "num_local_experts": 0,
    "shared_intermediate_size": 48,
    "mamba_n_heads": 4,
    "embedding_multiplier": 12.0,
    "attention_multiplier": 0.1,
    "residual_multiplier": 0.263,
}
FAMILIES = {
    "granite": GRANITE,
    "dense granite": {"model_type": "granite"} | {name: GRANITE[name] for name in GRANITE if "multiplier" in name},
    "smollm2": {"tie_word_embeddings": True},
    "llama 3.1": {"rope_parameters": LLAMA_3_ROPE},
    "llama with biases": {"attention_bias": True, "mlp_bias": True},
    "qwen3": {"model_type": "qwen3", "head_dim": 24},
    "qwen3 with yarn": {"model_type": "qwen3", "rope_parameters": {"rope_type": "yarn", "factor": 4.0}},
    "smollm3": {"model_type": "smollm3", "no_rope_layer_interval": 2},
}
CHUNKS = [np.random.default_rng(length).integers(0, 256, length) for length in (37, 1, 64, 5)]


def full_model(folder, fields, **saving):
    torch.manual_seed(0)
    no_special_tokens = dict.fromkeys(["pad_token_id", "bos_token_id", "eos_token_id"])
    model = AutoModelForCausalLM.from_config(AutoConfig.for_model(**CONFIG | no_special_tokens | fields)).eval()
    for parameter in model.parameters():  # fresh norms and biases are ones and zeros, which would hide mistakes
        parameter.data += 0.2 * torch.randn_like(parameter)
    model.save_pretrained(folder, **saving)
    save_tokenizer(folder)
    return model


@torch.no_grad()
def states_of(backbone):
    packing = Packing([len(ids) for ids in CHUNKS], backbone.numerics.device)
    states = backbone.advance(backbone.embed(packing.pack(CHUNKS)), packing, 0, len(backbone.layers))
    return states[: sum(map(len, CHUNKS))]


@pytest.mark.parametrize("family", FAMILIES)
def test_packed_states_equal_those_of_the_full_model(tmp_path, family):
    model = full_model(tmp_path, FAMILIES[family])
    with torch.no_grad():
        expected = [model(torch.tensor(ids)[None], output_hidden_states=True).hidden_states[3][0] for ids in CHUNKS]
    found = states_of(load_backbone(Checkpoint(str(tmp_path)), 3, EXACT))
    torch.testing.assert_close(found, torch.cat(expected), atol=1e-4, rtol=1e-4)


def test_later_layers_and_the_output_head_are_never_read(tmp_path):
    full_model(tmp_path, {}, max_shard_size="10KB")
    expected = states_of(load_backbone(Checkpoint(str(tmp_path)), 2, EXACT))
    shards = json.loads((tmp_path / "model.safetensors.index.json").read_text())["weight_map"]
    needed = {shard for key, shard in shards.items() if any(part in key for part in ("embed", ".0.", ".1."))}
    assert shards["lm_head.weight"] not in needed
    for shard in set(shards.values()) - needed:
        (tmp_path / shard).unlink()
    assert torch.equal(states_of(load_backbone(Checkpoint(str(tmp_path)), 2, EXACT)), expected)


@pytest.mark.skipif(not Numerics.fastest("cpu").int8, reason="this processor has no fast int8")
def test_int8_products_stay_close_despite_a_huge_channel_and_ignore_batch_mates():
    torch.manual_seed(0)
    weight, bias, inputs = torch.randn(96, 128), torch.randn(96), torch.randn(32, 128)
    inputs[:, 5] *= 30
    weight[:, 5] /= 30
    product, exact = Int8Linear(weight, bias, torch.float32), inputs @ weight.T + bias
    assert (product(inputs) - exact).norm() < 0.03 * exact.norm()
    torch.testing.assert_close(product(torch.cat([inputs, 1000 * inputs]))[:32], product(inputs))


def test_other_weights_in_a_pinned_folder_are_refused(tmp_path):
    folder = tiny_backbone(tmp_path / "model")
    source = Checkpoint(str(folder)).source
    weights = {name: tensor + 1 for name, tensor in load_file(folder / "model.safetensors").items()}
    save_file(weights, folder / "model.safetensors")
    with pytest.raises(DetectorError, match="not the one that this bundle was fitted on"):
        Checkpoint(source.name, source.revision)


def test_another_family_is_refused_by_name(tmp_path):
    folder = tiny_backbone(tmp_path / "model")
    (folder / "config.json").write_text(json.dumps(CONFIG | {"model_type": "gpt2"}))
    with pytest.raises(DetectorError, match="gpt2 model is not supported"):
        Checkpoint(str(folder)).architecture()


@pytest.mark.parametrize("change", [{"num_local_experts": 8}, {"layer_types": ["attention", "mamba"] * 2}])
def test_a_granite_model_that_is_not_dense_is_refused(tmp_path, change):
    folder = tiny_backbone(tmp_path / "model")
    (folder / "config.json").write_text(json.dumps(CONFIG | GRANITE | change))
    with pytest.raises(DetectorError, match="use a dense one"):
        Checkpoint(str(folder)).architecture()


@pytest.mark.parametrize("device", ["cuda:99", "tpu", ""])
def test_a_missing_device_is_refused(device):
    with pytest.raises(DetectorError, match="there is no device"):
        Numerics.fastest(device)


def test_a_gpu_with_no_kernels_is_not_chosen_and_is_refused_by_name(monkeypatch):
    def no_kernel(*_, **__):
        raise RuntimeError("CUDA error: no kernel image is available for execution on the device")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch, "ones", no_kernel)
    assert Numerics.fastest().device.type == "cpu"
    with pytest.raises(DetectorError, match="no kernels for cuda:0"):
        Numerics.fastest("cuda:0")


def test_a_download_that_stopped_before_the_shard_index_is_finished(tmp_path, monkeypatch):
    hub, revision = tmp_path / "hub", "a" * 40
    full_model(hub, {}, max_shard_size="10KB")
    (cached := tmp_path / "models--maker--model" / "snapshots" / revision).mkdir(parents=True)
    for name in ("config.json", "tokenizer.json"):
        shutil.copy(hub / name, cached)

    def download(name, revision, allow_patterns):
        for pattern in allow_patterns:
            for path in hub.glob(pattern):
                shutil.copy(path, cached)
        return cached

    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr("huggingface_hub.snapshot_download", download)
    found = states_of(load_backbone(Checkpoint("maker/model", revision), 2, EXACT))
    assert torch.equal(found, states_of(load_backbone(Checkpoint(str(hub)), 2, EXACT)))


@pytest.mark.parametrize("family", [GRANITE, {}, {"model_type": "smollm3", "no_rope_layers": [1, 0, 1, 1]}])
def test_a_config_that_spells_everything_out_is_read_as_transformers_reads_it(family):
    fields = CONFIG | family | {"rope_theta": 5e5, "rms_norm_eps": 1e-4}
    ours, theirs = Architecture.from_config(fields), Architecture._through_transformers(fields)
    assert repr(ours) == repr(theirs)


@pytest.mark.parametrize(("limit", "threads"), [("250000 100000", [2]), ("50000 100000", [1]), ("max 100000", [])])
def test_threads_keep_to_the_containers_quota(tmp_path, monkeypatch, limit, threads):
    (tmp_path / "cpu.max").write_text(limit)
    chosen = []
    monkeypatch.delenv("OMP_NUM_THREADS")
    monkeypatch.setattr(torch, "get_num_threads", lambda: 64)
    monkeypatch.setattr(torch, "set_num_threads", chosen.append)
    lanes.keep_to_cpu_quota(tmp_path / "cpu.max")
    assert chosen == threads
