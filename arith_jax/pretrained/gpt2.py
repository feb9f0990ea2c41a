"""GPT-2 (Radford et al. 2019). minGPT names its weights in the same way."""

import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from arith_jax.models.decoder import Decoder
from arith_jax.nn.shapes import ModelShape, Style
from arith_jax.positions.absolute import Absolute
from arith_jax.pretrained.family import Family, Tensors, activation_of, require_settings, torch_name

if TYPE_CHECKING:
    from tokenizers import Tokenizer

FUSED = "query", "key", "value"
_BLOCK_PARTS = {
    "attention_norm": "ln_1",
    "attention/output": "attn.c_proj",
    "mlp_norm": "ln_2",
    "mlp_up": "mlp.c_fc",
    "mlp_down": "mlp.c_proj",
    **{f"attention/{name}": "attn.c_attn" for name in FUSED},
}
_OTHER_PARTS = {
    "tokens": "transformer.wte",
    "positions/embedding": "transformer.wpe",
    "final_norm": "transformer.ln_f",
    "head": "lm_head",
}


class Gpt2(Family):
    """A decoder with learned positions."""

    architecture = Decoder
    scheme = Absolute
    prefix = "transformer."
    by_lines = True

    def __init__(self, config: Mapping[str, Any], tokenizer: "Tokenizer") -> None:
        require_settings(config, scale_attn_by_inverse_layer_idx=False)
        style = Style(
            norm_epsilon=config.get("layer_norm_epsilon", 1e-5),
            activation=activation_of(config.get("activation_function", "gelu_new")),
            mlp_width=config.get("n_inner"),
            scaled_scores=config.get("scale_attn_weights", True),
            tied_head=config.get("tie_word_embeddings", True),
            context=config["n_positions"],
        )
        sizes = config["vocab_size"], config["n_layer"], config["n_head"], config["n_embd"]
        self.shape = ModelShape(*sizes, max_distance=config["n_positions"], style=style)
        end = config.get("eos_token_id")
        self.end = -1 if end is None else end

    def weight(self, name: str, tensors: Tensors) -> np.ndarray:
        *_, module, leaf = name.split("/")
        weights = tensors[gpt2_name(name).removeprefix(self.prefix)]
        weights = weights if leaf == "rows" or module == "head" else weights.T
        return np.split(weights, len(FUSED))[FUSED.index(module)] if module in FUSED else weights


def gpt2_name(name: str) -> str:
    """Returns its name for one of our weights."""
    part, _, leaf = name.rpartition("/")
    if block := re.fullmatch(r"block_(\d+)/(.+)", part):
        return torch_name(f"transformer.h.{block[1]}.{_BLOCK_PARTS[block[2]]}", leaf)
    return torch_name(_OTHER_PARTS[part], leaf)
