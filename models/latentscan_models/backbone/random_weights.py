"""Random weights of a given shape. They take the same time as trained ones, and need no download."""

from typing import Any

import torch
from torch import Tensor


def random_weights(config: dict[str, Any], module: str, device: torch.device) -> dict[str, Tensor]:
    """What `Checkpoint.read` would give for a model with this `config.json`."""
    width, inner = config["hidden_size"], config["intermediate_size"]
    if module == "embed_tokens":
        return {"weight": torch.randn(config["vocab_size"], width, device=device)}
    head_size = config.get("head_dim", width // config["num_attention_heads"])
    queries, keys = head_size * config["num_attention_heads"], head_size * config["num_key_value_heads"]
    matrices = {
        "self_attn.q_proj": (queries, width),
        "self_attn.k_proj": (keys, width),
        "self_attn.v_proj": (keys, width),
        "self_attn.o_proj": (width, queries),
        "mlp.gate_proj": (inner, width),
        "mlp.up_proj": (inner, width),
        "mlp.down_proj": (width, inner),
    }
    norms = {"input_layernorm": width, "post_attention_layernorm": width}
    if config["model_type"] == "qwen3":
        norms |= {"self_attn.q_norm": head_size, "self_attn.k_norm": head_size}
    return {
        **{f"{name}.weight": torch.randn(size, device=device) / size[1] ** 0.5 for name, size in matrices.items()},
        **{f"{name}.weight": torch.ones(size, device=device) for name, size in norms.items()},
    }
