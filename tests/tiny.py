"""Tiny random-weight backbones and bundles. They go through the real code, and their scores mean nothing."""

import json

import torch
from safetensors.torch import save_file
from tokenizers import Tokenizer, models, pre_tokenizers

from latentscan_models.backbone.checkpoint import Checkpoint
from latentscan_models.backbone.random_weights import random_weights
from latentscan_models.bundle.manifest import Calibration, Manifest
from latentscan_models.bundle.stage import Framing, Stage, Voter
from latentscan_models.bundle.weights import Bundle
from latentscan_models.scoring.heads import WindowHead

WIDTH = 32
START, END = 256, 257
CONFIG = {
    "model_type": "llama",
    "vocab_size": 258,
    "hidden_size": WIDTH,
    "intermediate_size": 64,
    "num_hidden_layers": 4,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
}
CHAT_TEMPLATE = "{% for message in messages %}<|start|>{{ message.content }}<|end|>{% endfor %}"


def save_tokenizer(folder):
    """A token a byte."""
    vocabulary = {symbol: index for index, symbol in enumerate(sorted(pre_tokenizers.ByteLevel.alphabet()))}
    tokenizer = Tokenizer(models.BPE(vocabulary, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.add_special_tokens(["<|start|>", "<|end|>"])
    tokenizer.save(str(folder / "tokenizer.json"))
    settings = {"tokenizer_class": "PreTrainedTokenizerFast", "chat_template": CHAT_TEMPLATE}
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))


def tiny_backbone(folder, seed=0):
    if not folder.exists():
        folder.mkdir(parents=True)
        (folder / "config.json").write_text(json.dumps(CONFIG))
        save_tokenizer(folder)
        torch.manual_seed(seed)
        modules = ["embed_tokens", *(f"layers.{index}" for index in range(CONFIG["num_hidden_layers"]))]
        weights = {
            f"model.{module}.{name}": tensor
            for module in modules
            for name, tensor in random_weights(CONFIG, module, torch.device("cpu")).items()
        }
        save_file(weights, folder / "model.safetensors")
    return folder


def tiny_stage(folder, *, backbone_seed=0, **fields):
    """Stages in one folder with one `backbone_seed` share a backbone."""
    backbone = tiny_backbone(folder / f"tiny-backbone-{backbone_seed}", backbone_seed)
    defaults = {
        "backbone": Checkpoint(str(backbone)).source,
        "method": "window",
        "framing": Framing(prefix_ids=(START,), suffix_ids=(), chunk_tokens=128, overlap_tokens=16),
        "voters": (Voter(layer=1), Voter(layer=2)),
        "window_tokens": 4,
    }
    return Stage(**defaults | fields)


def tiny_bundle(folder, *, version="tiny", threshold=None, seed=0, later_stages=(), **fields):
    """`fields` are the first stage's."""
    stages = [tiny_stage(folder.parent, **fields), *later_stages]
    quantiles = {0.5: -0.2, 0.9: -0.1, 0.99: 0.0}
    limits = {
        "threshold": 0.0 if threshold is None else threshold,
        "calibration": Calibration(false_alarm_rate=0.01, clean_documents=100, clean_score_quantiles=quantiles),
    }
    if any(stage.question == "harmful" for stage in stages):
        limits |= {f"instructions_{name}": value for name, value in limits.items()}
    torch.manual_seed(seed)
    heads = [torch.nn.ModuleDict({str(layer): WindowHead(WIDTH, 8) for layer in stage.layers}) for stage in stages]
    bundle = Bundle(Manifest(version=version, stages=stages, **limits), tuple(each.state_dict() for each in heads))
    saved = bundle.save(folder, version)
    (folder / "manifest.json").write_text(saved.changed(version=version).to_json())
    return folder
