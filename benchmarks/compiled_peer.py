"""The peer's cached decoding, in the form that `torch.compile` makes fastest.

Every shape is fixed, the cache is updated in place, and attention for one query is written as
multiply-and-sum, which the compiler fuses.
"""

import functools
import math
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from benchmarks.torch_peer import Peer

torch._dynamo.config.recompile_limit = 64  # Each batch size and model is compiled anew.


class CompiledDecoder:
    """Greedy decoding of one batch size. With a window, the cache is a ring."""

    def __init__(self, peer: Peer, batch: int) -> None:
        self._peer, slots = peer, peer.window or peer.context
        shape = batch, peer.heads, slots, peer.width // peer.heads
        self._cache = [(torch.zeros(shape), torch.zeros(shape)) for _ in peer.transformer.h]
        self._place = functools.cache(functools.partial(_place, peer, slots))

    @torch.no_grad()
    def read(self, tokens: Tensor, start: int) -> Tensor:
        """The token after these. Only a text's first call, without a window, takes several."""
        place = self._place(start, start + tokens.shape[1])
        return _next_token(self._peer, self._cache, tokens.contiguous(), *place)

    def answer(self, a: Tensor, b: Tensor) -> Tensor:
        """As `Peer.answer`."""
        powers = 10 ** torch.arange(self._peer.context - 9)
        digits = [torch.cat([x[:, None] // powers[:5].flip(0) % 10 for x in (a, b)], dim=1)]
        for start in (0, *range(10, self._peer.context)):
            digits.append(self.read(digits[-1], start))
        return (torch.cat(digits[1:], dim=1) * powers).sum(dim=1)


def _place(peer: Peer, slots: int, start: int, stop: int) -> tuple[Tensor, Tensor]:
    """These tokens' slots, and the last one's mask and ALiBi bias."""
    distances = (stop - 1 - torch.arange(slots)) % slots
    slopes = 2 ** (-8 * torch.arange(1, peer.heads + 1)[:, None] / peer.heads) * bool(peer.window)
    bias = torch.where(distances < stop, -slopes * distances, -torch.inf)
    return torch.arange(start, stop) % slots, bias


@torch.compile(dynamic=False, fullgraph=True)
def _next_token(peer: Any, cache: list[Any], tokens: Tensor, slots: Tensor, bias: Tensor) -> Tensor:
    trunk, (batch, length) = peer.transformer, tokens.shape
    x = trunk.wte(tokens) if peer.window else trunk.wte(tokens) + trunk.wpe(slots)
    for block, (keys, values) in zip(trunk.h, cache, strict=True):
        qkv = block.attn.c_attn(block.ln_1(x)).view(batch, length, 3, peer.heads, -1)
        q, k, v = qkv.permute(2, 0, 3, 1, 4)
        keys.index_copy_(2, slots, k)
        values.index_copy_(2, slots, v)
        if length > 1:
            mixed = functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        else:
            weights = ((q * keys).sum(-1) / math.sqrt(q.shape[-1]) + bias).softmax(-1)
            mixed = (weights[..., None] * values).sum(2, keepdim=True)
        if block is trunk.h[-1]:  # Only the last token needs an output.
            x, mixed = x[:, -1:], mixed[:, :, -1:]
        x = x + block.attn.c_proj(mixed.transpose(1, 2).reshape(x.shape))
        x = x + block.mlp.c_proj(functional.gelu(block.mlp.c_fc(block.ln_2(x)), approximate="tanh"))
    return peer.lm_head(trunk.ln_f(x[:, -1:])).argmax(-1)
