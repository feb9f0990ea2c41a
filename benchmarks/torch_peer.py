"""A lean PyTorch version of the decoder: the benchmarks' peer, and the tests' reference.

It shares no code with arith_jax. Its parameters have minGPT's names, so it loads those files as
they are.
"""

import math
from pathlib import Path
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn import functional


class Attention(nn.Module):
    def __init__(self, width: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.heads, self.dropout = heads, dropout
        self.c_attn = nn.Linear(width, 3 * width)
        self.c_proj = nn.Linear(width, width)

    def forward(self, x: Tensor, cache: Tensor | None, start: int, bias: Tensor | None) -> Tensor:
        batch, length, width = x.shape
        qkv = self.c_attn(x).view(batch, length, 3, self.heads, -1).permute(2, 0, 3, 1, 4)
        queries, keys, values = qkv
        if cache is not None:
            cache[:, :, :, start : start + length] = qkv[1:]
            if start:
                keys, values = cache[:, :, :, : start + length]
        if bias is not None:
            keys, values = (x[:, :, -bias.shape[-1] :] for x in (keys, values))
        mixed = functional.scaled_dot_product_attention(
            queries, keys, values, bias, self.dropout * self.training, start == 0 and bias is None
        )
        return self.c_proj(mixed.transpose(1, 2).reshape(batch, length, width))


class Block(nn.Module):
    def __init__(self, width: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.ln_1, self.ln_2 = nn.LayerNorm(width), nn.LayerNorm(width)
        self.attn = Attention(width, heads, dropout)
        self.mlp = nn.ModuleDict(
            {"c_fc": nn.Linear(width, 4 * width), "c_proj": nn.Linear(4 * width, width)}
        )
        self.drop = nn.Dropout(dropout)

    def forward(self, x: Tensor, cache: Tensor | None, start: int, bias: Tensor | None) -> Tensor:
        x = x + self.drop(self.attn(self.ln_1(x), cache, start, bias))
        hidden = functional.gelu(self.mlp["c_fc"](self.ln_2(x)), approximate="tanh")
        return x + self.drop(self.mlp["c_proj"](hidden))


class Trunk(nn.Module):
    def __init__(
        self, layers: int, heads: int, width: int, context: int, dropout: float, vocabulary: int
    ) -> None:
        super().__init__()
        self.wte, self.wpe = nn.Embedding(vocabulary, width), nn.Embedding(context, width)
        self.drop = nn.Dropout(dropout)
        self.h = nn.ModuleList(Block(width, heads, dropout) for _ in range(layers))
        self.ln_f = nn.LayerNorm(width)


class Peer(nn.Module):
    def __init__(
        self,
        layers: int = 3,
        heads: int = 3,
        width: int = 48,
        context: int = 15,
        dropout: float = 0.0,
        vocabulary: int = 10,
        window: int = 0,
    ) -> None:
        """With a window, ALiBi takes the place of learned positions."""
        super().__init__()
        self.heads, self.width, self.context, self.window = heads, width, context, window
        self.transformer = Trunk(layers, heads, width, context, dropout, vocabulary)
        self.lm_head = nn.Linear(width, vocabulary, bias=False)
        for name, weights in self.named_parameters():
            if name.endswith("c_proj.weight"):
                nn.init.normal_(weights, std=0.02 / math.sqrt(2 * layers))
            elif weights.ndim == 2:
                nn.init.normal_(weights, std=0.02)
            elif name.endswith("bias"):
                nn.init.zeros_(weights)

    @classmethod
    def load_nano(cls, path: Path) -> Self:
        peer, state = cls(), torch.load(path, map_location="cpu", weights_only=True)
        peer.load_state_dict({name: state[name] for name in peer.state_dict()})
        return peer.eval()

    def forward(
        self, tokens: Tensor, last: int = 1, cache: Tensor | None = None, start: int = 0
    ) -> Tensor:
        """Logits after the last tokens only."""
        trunk = self.transformer
        x, end, bias = trunk.wte(tokens), start + tokens.shape[1], None
        if self.window:
            keys = torch.arange(max(start + 1 - self.window, 0), end)
            distances = torch.arange(start, end)[:, None] - keys
            slopes = 2 ** (-8 * torch.arange(1, self.heads + 1)[None, :, None, None] / self.heads)
            hidden = (distances < 0) | (distances >= self.window)
            bias = (-slopes * distances).masked_fill(hidden, -torch.inf)
        else:
            x = x + trunk.wpe.weight[start:end]
        x = trunk.drop(x)
        for layer, block in enumerate(trunk.h):
            x = block(x, None if cache is None else cache[layer], start, bias)
        return self.lm_head(trunk.ln_f(x[:, -last:]))

    def empty_cache(self, batch: int, slots: int) -> Tensor:
        layers = len(self.transformer.h)
        return torch.empty(layers, 2, batch, self.heads, slots, self.width // self.heads)

    @torch.inference_mode()
    def answer(self, a: Tensor, b: Tensor, cached: bool) -> Tensor:
        """Greedy answers, in the paper's format: five digits each, and the answer reversed."""
        powers = 10 ** torch.arange(self.context - 9)
        tokens = torch.cat([x[:, None] // powers[:5].flip(0) % 10 for x in (a, b)], dim=1)
        cache = self.empty_cache(len(a), self.context) if cached else None
        start = 0
        for _ in powers:
            logits = self(tokens[:, start:], 1, cache, start)
            start = tokens.shape[1] if cached else 0
            tokens = torch.cat([tokens, logits.argmax(dim=-1)], dim=1)
        return (tokens[:, 10:] * powers).sum(dim=1)

    def optimizer(self, learning_rate: float = 5e-4, decay: float = 0.1) -> torch.optim.Optimizer:
        linear = {module.weight for module in self.modules() if isinstance(module, nn.Linear)}
        groups = [
            {"params": [p for p in self.parameters() if p in linear], "weight_decay": decay},
            {"params": [p for p in self.parameters() if p not in linear], "weight_decay": 0.0},
        ]
        return torch.optim.AdamW(groups, learning_rate, betas=(0.9, 0.95), fused=True)

    def train_step(
        self, optimizer: torch.optim.Optimizer, text: Tensor, prompt: int = 10
    ) -> Tensor:
        """Makes one update on whole problems, with loss on the tokens after their prompts."""
        logits = self(text[:, :-1], last=text.shape[1] - prompt)
        loss = functional.cross_entropy(logits.flatten(0, 1), text[:, prompt:].flatten())
        optimizer.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(self.parameters(), 1.0, foreach=True)
        optimizer.step()
        return loss.detach()
