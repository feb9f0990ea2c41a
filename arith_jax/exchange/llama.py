"""Maps the weights of transformers' Llama and Qwen3 onto ours. Qwen3 adds `qk_norm`."""

import dataclasses
import re
from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np

from arith_jax.errors import InputError
from arith_jax.exchange.found import Found
from arith_jax.pretrained.family import Tensors, require_settings, torch_name
from arith_jax.pretrained.gpt2 import HEAD
from arith_jax.storage.paths import Path

_TOKENS = "model.embed_tokens.weight"
_BLOCK_PARTS = {
    "attention_norm": "input_layernorm",
    "attention/query": "self_attn.q_proj",
    "attention/key": "self_attn.k_proj",
    "attention/value": "self_attn.v_proj",
    "attention/output": "self_attn.o_proj",
    "attention/query_norm": "self_attn.q_norm",
    "attention/key_norm": "self_attn.k_norm",
    "mlp_norm": "post_attention_layernorm",
    # Our activation acts on `mlp_up`, and theirs on `gate_proj`.
    "mlp_up": "mlp.gate_proj",
    "mlp_gate": "mlp.up_proj",
    "mlp_down": "mlp.down_proj",
}
_OTHER_PARTS = {"tokens": "model.embed_tokens", "final_norm": "model.norm", "head": "lm_head"}
_ACTIVATIONS = {"silu": "swiglu", "swish": "swiglu", "gelu_pytorch_tanh": "geglu"}


def has_llama_names(tensors: Tensors) -> bool:
    return any(name.endswith("layers.0.self_attn.q_proj.weight") for name in tensors)


@dataclasses.dataclass(frozen=True)
class FoundLlama(Found):
    """Holds tensors under transformers' names. Its `config.json` states the whole model."""

    key_heads: int = 1
    """How many heads its keys and values have. Each is copied for the queries that share it."""

    token_table: ClassVar = _TOKENS

    @classmethod
    def of_folder(
        cls, path: Path, tensors: Tensors, sha256: str, config: Mapping[str, Any]
    ) -> Self:
        """Takes a folder's tensors and `config.json`. Raises `InputError` with a clause."""
        stated = _model_keys(config)
        key_heads = _size(config, "num_key_value_heads", stated["heads"])
        if stated["heads"] % key_heads:
            raise InputError(f"its {stated['heads']} heads cannot share {key_heads} keys evenly")
        named = {k: x for k, x in tensors.items() if not k.endswith("rotary_emb.inv_freq")}
        if stated["tied_head"] and HEAD in named:  # Of two tied tensors, safetensors keeps either.
            # A stored head that differs counts, as in transformers, whatever the config says.
            stated["tied_head"] = np.array_equal(
                named.setdefault(_TOKENS, named[HEAD]), named[HEAD]
            )
            if stated["tied_head"]:
                del named[HEAD]
        if np.ndim(named.get(_TOKENS, 0)) != 2:
            raise InputError(f"it lacks the matrix {_TOKENS}")
        # Our layers all have biases or all have none, so those that it has switched off are zeros.
        for part, key in (("self_attn", "attention_bias"), ("mlp", "mlp_bias")):
            for name in [x for x in named if re.search(rf"\.{part}\.\w+_proj\.weight$", x)]:
                if stated["biases"] and not config.get(key):
                    named[name.removesuffix("weight") + "bias"] = np.zeros(named[name].shape[:1])
        return cls(path, named, sha256, stated, key_heads=key_heads)

    def shape(self) -> dict[str, Any]:
        return dict(self.stated)

    def weight(self, name: str, tensors: Tensors) -> np.ndarray:
        part, _, leaf = name.rpartition("/")
        block = re.fullmatch(r"block_(\d+)/(.+)", part)
        theirs = (
            f"model.layers.{block[1]}.{_BLOCK_PARTS[block[2]]}" if block else _OTHER_PARTS[part]
        )
        weights = tensors[torch_name(theirs, leaf)]
        if part.endswith(("/key", "/value")):
            group = self.stated["heads"] // self.key_heads
            return np.concatenate(np.repeat(np.split(weights, self.key_heads), group, axis=0))
        return weights.T if leaf == "table" else weights


def _model_keys(config: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the keys under `model` that give the same function as this `config.json`."""
    is_qwen = config["model_type"] == "qwen3"
    # transformers 4 has rope_theta beside rope_scaling, and 5 has both in rope_parameters.
    own = config.get("rope_scaling") or config.get("rope_parameters") or {}
    if not isinstance(own, dict):
        raise InputError("its rope_parameters are no dictionary")
    rope = {"rope_type": own.get("type", "default"), **config, **own}
    require_settings(rope, rope_type="default", partial_rotary_factor=1)
    require_settings(config, use_sliding_window=False, quantization_config=None)
    if (activation := str(config.get("hidden_act", "silu"))) not in _ACTIVATIONS:
        raise InputError(f"its hidden_act is {activation!r}, and none of {', '.join(_ACTIVATIONS)}")
    width, heads = _size(config, "hidden_size"), _size(config, "num_attention_heads")
    return {
        "position": "rope",
        "rope_base": rope.get("rope_theta", 10_000.0),
        "layers": _size(config, "num_hidden_layers"),
        "heads": heads,
        "width": width,
        "head_width": _size(config, "head_dim", 128 if is_qwen else width // heads),
        "mlp_width": _size(config, "intermediate_size"),
        "activation": _ACTIVATIONS[activation],
        "norm": "rms",
        "norm_epsilon": config.get("rms_norm_eps", 1e-6),
        "qk_norm": is_qwen,
        "biases": bool(config.get("attention_bias") or config.get("mlp_bias")),
        "tied_head": bool(config.get("tie_word_embeddings")),
    }


def _size(config: Mapping[str, Any], key: str, default: int | None = None) -> int:
    size = default if config.get(key) is None else config[key]
    if type(size) is not int or size < 1:
        raise InputError(f"its config.json gives no whole number above 0 for {key}")
    return size
