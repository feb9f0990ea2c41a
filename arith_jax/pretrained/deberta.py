"""DeBERTa (He et al. 2021), in its first version, with its head for masked words."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from arith_jax.errors import InputError
from arith_jax.models.prefix_decoder import PrefixDecoder
from arith_jax.nn.shapes import ModelShape, Style
from arith_jax.positions import deberta
from arith_jax.pretrained.family import Family, Tensors, activation_of, require_settings, torch_name
from arith_jax.pretrained.gpt2 import FUSED

if TYPE_CHECKING:
    from tokenizers import Tokenizer

_BLOCK_PARTS = {
    "attention/output": "attention.output.dense",
    "attention_norm": "attention.output.LayerNorm",
    "mlp_up": "intermediate.dense",
    "mlp_down": "output.dense",
    "mlp_norm": "output.LayerNorm",
}


class Deberta(Family):
    """An encoder, which generates as a `PrefixDecoder`."""

    architecture = PrefixDecoder
    scheme = deberta.Deberta
    prefix = "deberta."

    def __init__(self, config: Mapping[str, Any], tokenizer: "Tokenizer") -> None:
        width, terms = config["hidden_size"], config.get("pos_att_type") or []
        defaults = {"relative_attention": False, "position_biased_input": True}
        require_settings(
            {**defaults, **config}
            | {"pos_att_type": sorted(terms.split("|") if isinstance(terms, str) else terms)},
            relative_attention=True,
            position_biased_input=False,
            pos_att_type=["c2p", "p2c"],
            type_vocab_size=0,
            embedding_size=width,
            talking_head=False,
            tie_word_embeddings=True,
        )
        style = Style(
            norm_epsilon=config.get("layer_norm_eps", 1e-7),
            norm_position="after",
            activation=activation_of(config.get("hidden_act", "gelu")),
            mlp_width=config["intermediate_size"],
            tied_head=True,
        )
        span = max(config.get("max_relative_positions", 0), 0) or config["max_position_embeddings"]
        layers, heads = config["num_hidden_layers"], config["num_attention_heads"]
        self.shape = ModelShape(config["vocab_size"], layers, heads, width, span, style=style)
        first, end = map(tokenizer.token_to_id, ("[CLS]", "[SEP]"))
        if first is None or end is None:
            raise InputError("its tokenizer lacks [CLS] or [SEP]")
        self.opening, self.closing, self.end = (first,), (end,), end

    def weight(self, name: str, tensors: Tensors) -> np.ndarray:
        module, _, leaf = name.rpartition("/")
        first, _, part = module.partition("/")
        if first.startswith("block_"):
            layer = f"encoder.layer.{first.removeprefix('block_')}"
            if part in _BLOCK_PARTS:
                return tensors[torch_name(f"{layer}.{_BLOCK_PARTS[part]}", leaf)]
            return self._projection(layer, part.removeprefix("attention/"), leaf, tensors)
        if first == "positions" and part:
            _, index, role = part.split("_")
            if (role, leaf) == ("key", "bias"):
                return np.zeros(self.shape.width)
            projection = "pos_proj" if role == "key" else "pos_q_proj"
            return tensors[torch_name(f"encoder.layer.{index}.attention.self.{projection}", leaf)]
        if first == "positions":
            return tensors["encoder.rel_embeddings.weight"].T

        head = transform = "lm_predictions.lm_head"
        if f"{head}.bias" not in tensors:
            head, transform = "cls.predictions", "cls.predictions.transform"
        others = {
            "tokens": "embeddings.word_embeddings",
            "embedding_norm": "embeddings.LayerNorm",
            "transform": f"{transform}.dense",
            "final_norm": f"{transform}.LayerNorm",
        }
        return tensors[f"{head}.bias" if name == "head_bias" else torch_name(others[first], leaf)]

    def _projection(self, layer: str, role: str, leaf: str, tensors: Tensors) -> np.ndarray:
        """Returns one projection's weights.

        One matrix holds each head's queries, keys and values in turn. Keys have no bias.
        """
        width, attention = self.shape.width, f"{layer}.attention.self"
        if leaf == "bias":
            return np.zeros(width) if role == "key" else tensors[f"{attention}.{role[0]}_bias"]
        fused = tensors[f"{attention}.in_proj.weight"]
        by_head = fused.reshape(self.shape.heads, len(FUSED), -1, width)
        return by_head[:, FUSED.index(role)].reshape(-1, width)
