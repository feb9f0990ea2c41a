"""A model's dimensions, and the letters that name array axes throughout the code.

B batch        D width            H heads     E width of a head     V vocabulary
L tokens       P prompt tokens    T tokens after the prompt         Q queries     K keys
N examples     R rounds of a tile
"""

import dataclasses

SIZES: dict[str, dict[str, int]] = {
    "nano": {"layers": 3, "heads": 3, "width": 48},
    "micro": {"layers": 4, "heads": 4, "width": 128},
    "mini": {"layers": 6, "heads": 6, "width": 192},
}


@dataclasses.dataclass(frozen=True)
class ModelShape:
    vocabulary: int
    layers: int
    heads: int
    width: int
    max_distance: int
    """The farthest that relative schemes tell tokens apart."""
    dtype: str = "float32"
    """Of activations. Parameters, normalisation, softmax and logits stay in float32."""
    window: int = 0
    """How many tokens the decoder's attention sees, its own included. With 0, it sees all."""

    @property
    def head_width(self) -> int:
        return self.width // self.heads
