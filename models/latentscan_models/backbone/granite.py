"""A dense Granite is a Llama with constant factors, most of which fold into weights, and perhaps other tensor names."""

from typing import Any

import torch
from torch import Tensor

HYBRID_TYPE = "granitemoehybrid"
MODEL_TYPES = ("granite", HYBRID_TYPE)


def is_dense(config: dict[str, Any]) -> bool:
    """The hybrid model type also covers state-space layers and mixtures of experts."""
    kinds = set(config.get("layer_types") or ["unknown"])
    has_rope = config.get("position_embedding_type") == "rope"
    return kinds <= {"attention", "full_attention"} and has_rope and not config.get("num_local_experts")


def as_llama(module: str, tensors: dict[str, Tensor], config: dict[str, Any]) -> dict[str, Tensor]:
    if module == "embed_tokens":
        return tensors
    tensors = dict(tensors)
    if config["model_type"] == HYBRID_TYPE:
        gate, up = tensors.pop("shared_mlp.input_linear.weight").chunk(2)
        down = tensors.pop("shared_mlp.output_linear.weight")
        tensors |= {"mlp.gate_proj.weight": gate, "mlp.up_proj.weight": up, "mlp.down_proj.weight": down}
    head_size = config["hidden_size"] // config["num_attention_heads"]
    factors = {
        "self_attn.q_proj": config["attention_multiplier"] * head_size**0.5,
        "self_attn.o_proj": config["residual_multiplier"],
        "mlp.down_proj": config["residual_multiplier"],
    }
    return {
        name: tensor.to(torch.float32, copy=True).mul_(factors[owner])
        if (owner := name.rpartition(".")[0]) in factors
        else tensor
        for name, tensor in tensors.items()
    }
