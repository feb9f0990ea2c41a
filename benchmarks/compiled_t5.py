"""Greedy decoding with the weights of `transformers`' T5, under `torch.compile`.

As in `compiled_peer.py`, every shape is fixed and the cache is updated in place.
"""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional


@torch.no_grad()
def generate(t5: Any, prompts: Tensor, budget: int) -> Tensor:
    """Returns the tokens after each prompt. The decoder starts from the prompt's last token."""
    config, (batch, length) = t5.config, prompts.shape
    encoder_bias, decoder_bias = (
        stack.block[0].layer[0].SelfAttention.compute_bias(n, n)[0]
        for stack, n in ((t5.encoder, length), (t5.decoder, budget))
    )
    hidden = torch.ones(budget, budget, dtype=torch.bool).triu(1)
    biases = decoder_bias.masked_fill(hidden, -torch.inf).transpose(0, 1).contiguous()
    encoded = _encode(t5, prompts, encoder_bias.contiguous()[None])
    shape = batch, config.num_heads, budget, config.d_kv
    cache = [(torch.zeros(shape), torch.zeros(shape)) for _ in t5.decoder.block]
    tokens = [prompts[:, -1].contiguous()]
    for slot, bias in zip(torch.arange(budget)[:, None], biases, strict=True):
        tokens.append(_next_token(t5, encoded, cache, tokens[-1], slot, bias))
    return torch.stack(tokens[1:], dim=1)


def _heads(attention: Any, name: str, x: Tensor) -> Tensor:
    return getattr(attention, name)(x).unflatten(-1, (attention.n_heads, -1)).transpose(1, 2)


def _attend_once(attention: Any, x: Tensor, keys: Tensor, values: Tensor, bias: Any) -> Tensor:
    weights = ((_heads(attention, "q", x) * keys).sum(-1) + bias).softmax(-1)
    return attention.o((weights[..., None] * values).sum(2).flatten(1))[:, None]


@torch.compile(dynamic=False, fullgraph=True)
def _encode(t5: Any, prompts: Tensor, bias: Tensor) -> list[list[Tensor]]:
    """Returns the keys and values that each layer's cross-attention reads."""
    x = t5.shared(prompts)
    for own, mlp in (block.layer for block in t5.encoder.block):
        q, k, v = (_heads(own.SelfAttention, name, own.layer_norm(x)) for name in "qkv")
        mixed = functional.scaled_dot_product_attention(q, k, v, bias, scale=1.0)
        x = mlp(x + own.SelfAttention.o(mixed.transpose(1, 2).flatten(2)))
    x, crosses = t5.encoder.final_layer_norm(x), (y.layer[1] for y in t5.decoder.block)
    return [[_heads(y.EncDecAttention, name, x).contiguous() for name in "kv"] for y in crosses]


@torch.compile(dynamic=False, fullgraph=True)
def _next_token(
    t5: Any, encoded: list[Any], cache: list[Any], tokens: Tensor, slot: Tensor, bias: Tensor
) -> Tensor:
    x = t5.shared(tokens)[:, None]
    for block, prompt, (keys, values) in zip(t5.decoder.block, encoded, cache, strict=True):
        own, cross, mlp = block.layer
        y = own.layer_norm(x)
        keys.index_copy_(2, slot, _heads(own.SelfAttention, "k", y))
        values.index_copy_(2, slot, _heads(own.SelfAttention, "v", y))
        x = x + _attend_once(own.SelfAttention, y, keys, values, bias)
        x = mlp(
            x + _attend_once(cross.EncDecAttention, cross.layer_norm(x), prompt[0], prompt[1], 0)
        )
    return t5.lm_head(t5.decoder.final_layer_norm(x[:, 0])).argmax(-1)
