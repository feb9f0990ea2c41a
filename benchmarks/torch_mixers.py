"""PyTorch's LSTM and `transformers`' Gated DeltaNet, in the place of the peer's attention."""

from typing import Any

from torch import Tensor, nn


class Lstm(nn.Module):
    """Runs `nn.LSTM`, which is one fused kernel, and projects its hidden state."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.lstm, self.c_proj = nn.LSTM(width, width, batch_first=True), nn.Linear(width, width)

    def forward(self, x: Tensor, *_: Any) -> Tensor:
        return self.c_proj(self.lstm(x)[0])


class DeltaNet(nn.Module):
    """Runs Qwen3-Next's layer, which calls `torch_chunk_gated_delta_rule`."""

    def __init__(self, width: int, heads: int) -> None:
        from transformers.models.qwen3_next import modeling_qwen3_next as qwen

        super().__init__()
        sizes: dict[str, Any] = {f"linear_num_{name}_heads": heads for name in ("key", "value")}
        sizes |= {f"linear_{name}_head_dim": width // heads for name in ("key", "value")}
        self.layer = qwen.Qwen3NextGatedDeltaNet(
            qwen.Qwen3NextConfig(hidden_size=width, **sizes), 0
        )

    def forward(self, x: Tensor, *_: Any) -> Tensor:
        return self.layer(x)


MIXERS = {"lstm": Lstm, "deltanet": DeltaNet}
