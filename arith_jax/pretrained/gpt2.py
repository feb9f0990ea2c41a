"""GPT-2 (Radford et al. 2019): the one map between its tensors and ours, in both directions.

minGPT and nanoGPT use the same names. Fine-tuning, `import` and `export` all go through this map.
"""

import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from arith_jax.errors import InputError, quoted
from arith_jax.models.decoder import Decoder
from arith_jax.nn.shapes import ModelShape, Style
from arith_jax.positions.absolute import Absolute
from arith_jax.pretrained.family import (
    Family,
    TensorMap,
    Tensors,
    activation_of,
    require_settings,
    torch_name,
)

if TYPE_CHECKING:
    from tokenizers import Tokenizer

HEAD, TOKENS, POSITIONS = "lm_head.weight", "transformer.wte.weight", "transformer.wpe.weight"
ATTENTION, MLP = "transformer.h.0.attn.c_attn.weight", "transformer.h.0.mlp.c_fc.weight"
_WRAPPERS = re.compile(r"^(_orig_mod\.|module\.|model\.)*(transformer\.)?")
_CAUSAL_MASK = re.compile(r".*\.attn\.(masked_)?bias")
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


class Gpt2Map(TensorMap):
    """Maps tensors that `in_one_layout` has returned."""

    def weight(self, name: str, tensors: Tensors) -> np.ndarray:
        *_, module, leaf = name.split("/")
        weights = tensors[gpt2_name(name)]
        if module in FUSED:
            return np.split(weights, len(FUSED))[FUSED.index(module)]
        return weights.T if leaf == "table" else weights


class Gpt2(Gpt2Map, Family):
    """A decoder with learned positions."""

    architecture = Decoder
    scheme = Absolute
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

    def named(self, tensors: Tensors) -> Tensors:
        return in_one_layout(tensors)[0]


def in_one_layout(tensors: Tensors) -> tuple[dict[str, np.ndarray], bool]:
    """Returns the tensors of any of the three libraries under minGPT's names and in its layout.

    The second result tells whether their matrices were in the layout of `transformers`, which is
    inputs by outputs. An `InputError` has a clause as its message.
    """
    named = {
        name if name == HEAD else f"transformer.{name}": x
        for whole, x in tensors.items()
        if not _CAUSAL_MASK.fullmatch(whole)
        for name in [_WRAPPERS.sub("", whole)]
    }
    if HEAD in named:  # Of two tied tensors, safetensors keeps either.
        named.setdefault(TOKENS, named[HEAD])
    for name in (TOKENS, POSITIONS, ATTENTION, MLP):
        if name not in named or named[name].ndim != 2:
            raise InputError(
                f"it has no matrix {name}, so it is no minGPT, nanoGPT or GPT-2. Its tensors "
                f"are {quoted(', '.join(tensors), 120)}"
            )
    if turned := len(named[ATTENTION]) == named[TOKENS].shape[1]:
        named = {k: x.T if k.startswith("transformer.h.") else x for k, x in named.items()}
    return named, turned


def as_gpt2(weights: Tensors) -> dict[str, np.ndarray]:
    """Returns our weights as `transformers` holds a GPT-2's. A model without biases gets zeros."""
    tensors = {}
    for name, x in weights.items():
        part, _, leaf = name.rpartition("/")
        stack, _, module = part.rpartition("/")
        if module in FUSED:
            x = np.concatenate([weights[f"{stack}/{fused}/{leaf}"] for fused in FUSED])
        tensors[gpt2_name(name)] = x if leaf == "rows" or part == "head" else x.T
        if leaf in ("kernel", "scale") and part != "head" and f"{part}/bias" not in weights:
            tensors[gpt2_name(f"{part}/bias")] = np.zeros(len(x), x.dtype)
    return tensors


def gpt2_name(name: str) -> str:
    """Returns its name for one of our weights."""
    part, _, leaf = name.rpartition("/")
    block = re.fullmatch(r"block_(\d+)/(.+)", part)
    if block and block[2] in _BLOCK_PARTS:
        return torch_name(f"transformer.h.{block[1]}.{_BLOCK_PARTS[block[2]]}", leaf)
    if part not in _OTHER_PARTS:
        raise InputError(f"this config's model has {name}, and a GPT-2 has none")
    return torch_name(_OTHER_PARTS[part], leaf)
