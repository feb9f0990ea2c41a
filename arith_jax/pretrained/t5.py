"""T5 (Raffel et al. 2020), and the gated form that Flan-T5 has."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from arith_jax.models.encoder_decoder import EncoderDecoder
from arith_jax.nn.shapes import ModelShape, Style
from arith_jax.positions import t5
from arith_jax.pretrained.family import Family, Tensors, activation_of, require_settings, torch_name

if TYPE_CHECKING:
    from tokenizers import Tokenizer

_ATTENTIONS = {"attention": "SelfAttention", "cross": "EncDecAttention"}


class T5(Family):
    """An encoder-decoder with relative position biases."""

    architecture = EncoderDecoder
    scheme = t5.T5

    def __init__(self, config: Mapping[str, Any], tokenizer: "Tokenizer") -> None:
        layers, width = config["num_layers"], config["d_model"]
        require_settings(config, num_decoder_layers=layers, relative_attention_num_buckets=32)
        mlp = config.get("feed_forward_proj", "relu")
        activation = "gelu_new" if mlp == "gated-gelu" else mlp.removeprefix("gated-")
        # Later configs call every head tied, and tell the two kinds apart by their scaling.
        tied = config.get("scale_decoder_outputs", config.get("tie_word_embeddings", True))
        style = Style(
            norm="rms",
            norm_epsilon=config.get("layer_norm_epsilon", 1e-6),
            biases=False,
            activation=activation_of(activation),
            gated=mlp.startswith("gated-"),
            mlp_width=config["d_ff"],
            head_width=config["d_kv"],
            scaled_scores=False,
            tied_head=tied,
            head_scale=width**-0.5,
            inner_dropout=True,
            start_token=True,
        )
        distance = config.get("relative_attention_max_distance", 128)
        sizes = config["vocab_size"], layers, config["num_heads"], width, distance
        self.shape = ModelShape(*sizes, style=style)
        self.end = config.get("eos_token_id", 1)
        self.closing = self.end, config.get("decoder_start_token_id") or 0

    def weight(self, name: str, tensors: Tensors) -> np.ndarray:
        first, *rest = name.split("/")
        if first == "tokens":
            return tensors["shared.weight"] if rest == ["rows"] else tensors["shared.weight"].T
        if first == "head":
            return tensors["lm_head.weight" if "lm_head.weight" in tensors else "shared.weight"]
        if first == "positions":
            attention = f"{rest[0]}.block.0.layer.0.SelfAttention"
            return tensors[f"{attention}.relative_attention_bias.weight"].T
        stack = "encoder" if first.startswith("encoder") else "decoder"
        if first.endswith("_norm"):
            return tensors[f"{stack}.final_layer_norm.weight"]

        branch, _, part = rest[0].partition("_")
        index = {"attention": 0, "cross": 1, "mlp": 1 if stack == "encoder" else 2}[branch]
        if part == "norm":
            module = "layer_norm"
        elif branch == "mlp":
            up = "wi_0" if self.shape.style.gated else "wi"
            module = "DenseReluDense." + {"up": up, "gate": "wi_1", "down": "wo"}[part]
        else:
            module = f"{_ATTENTIONS[branch]}.{rest[1][0]}"  # q, k, v or o
        block = f"{stack}.block.{first.rpartition('_')[2]}"
        return tensors[torch_name(f"{block}.layer.{index}.{module}", rest[-1])]
