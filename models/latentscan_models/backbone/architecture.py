"""A backbone's shape, from its `config.json`."""

import json
from dataclasses import dataclass, replace
from typing import Any

import torch

from latentscan_models.backbone import granite
from latentscan_models.errors import DetectorError

FAMILIES = ("llama", "qwen3", "smollm3", *granite.MODEL_TYPES)  # SmolLM and SmolLM2 are of the Llama family


@dataclass(frozen=True)
class Architecture:
    depth: int
    head_size: int
    embedding_gain: float
    norm_epsilon: float
    rope_frequencies: torch.Tensor
    rope_gain: float
    rope_layers: tuple[bool, ...]

    @classmethod
    def from_config(cls, fields: dict[str, Any]) -> "Architecture":
        if fields.get("model_type") not in FAMILIES:
            kind = fields.get("model_type")
            raise DetectorError(f"a {kind} model is not supported: use Granite, Llama, Qwen3 or SmolLM")
        if fields["model_type"] == granite.HYBRID_TYPE and not granite.is_dense(fields):
            raise DetectorError("this Granite model has state-space layers or experts: use a dense one")
        if fields.get("quantization_config") or fields.get("hidden_act", "silu") != "silu":
            raise DetectorError("this checkpoint is quantised or altered: use the model's original weights")
        # Importing transformers takes longer than loading the model, so it is left to settings that need it.
        return cls._spelled_out(fields) if _is_spelled_out(fields) else cls._through_transformers(fields)

    @classmethod
    def _spelled_out(cls, fields: dict[str, Any]) -> "Architecture":
        depth = fields["num_hidden_layers"]
        head_size = fields.get("head_dim") or fields["hidden_size"] // fields["num_attention_heads"]
        return cls(
            depth=depth,
            head_size=head_size,
            embedding_gain=fields.get("embedding_multiplier") or 1.0,
            norm_epsilon=fields["rms_norm_eps"],
            rope_frequencies=1 / fields["rope_theta"] ** (torch.arange(0, head_size, 2) / head_size),
            rope_gain=1.0,
            # Despite its name, SmolLM3's list holds 1 where a layer does use rotary positions.
            rope_layers=tuple(map(bool, fields.get("no_rope_layers") or [1] * depth)),
        )

    @classmethod
    def _through_transformers(cls, fields: dict[str, Any]) -> "Architecture":
        """It knows each family's defaults, and the ways of stretching rotary positions."""
        from transformers import AutoConfig
        from transformers.modeling_rope_utils import ROPE_INIT_FUNCTIONS

        # It saves an infinity as an object, and fills in nested fields in place.
        config = AutoConfig.for_model(**json.loads(json.dumps(fields), object_hook=_decoded_float))
        rope = config.rope_parameters
        names = ("model_type", "num_hidden_layers", "hidden_size", "num_attention_heads", "rms_norm_eps")
        known = {
            name: getattr(config, name, None) for name in (*names, "head_dim", "no_rope_layers", "embedding_multiplier")
        }
        plain = cls._spelled_out(known | {"rope_theta": rope["rope_theta"]})
        if rope["rope_type"] == "default":
            return plain
        frequencies, gain = ROPE_INIT_FUNCTIONS[rope["rope_type"]](config)
        return replace(plain, rope_frequencies=frequencies, rope_gain=gain)


def _is_spelled_out(fields: dict[str, Any]) -> bool:
    by_family = {"qwen3": ["head_dim"], "smollm3": ["no_rope_layers"]}.get(fields["model_type"], [])
    is_stretched = fields.get("rope_scaling") or fields.get("rope_parameters")
    return not is_stretched and all(fields.get(name) for name in ("rope_theta", "rms_norm_eps", *by_family))


def _decoded_float(fields: dict[str, Any]) -> Any:
    return float(fields["__float__"]) if fields.keys() == {"__float__"} else fields
