"""A model's dimensions, and the letters that name array axes throughout the code.

B batch        D width            H heads     E width of a head     V vocabulary
L tokens       P prompt tokens    T tokens after the prompt         Q queries     K keys
N examples     R rounds of a tile
"""

import dataclasses
import math

from arith_jax.config.keys import StyleKeys

INIT_STD = 0.02


@dataclasses.dataclass(frozen=True, kw_only=True)
class Style(StyleKeys):
    """Holds the choices within a block: the config's, and some that only pretrained models make."""

    gated: bool = False
    """Whether the MLP multiplies its `activation` by a second projection."""
    scaled_scores: bool = True
    tied_head: bool = False
    head_scale: float = 1.0
    inner_dropout: bool = False
    """Within the MLP, and after each stack's last norm."""
    start_token: bool = False
    """Whether the prompt's last token only starts the decoder, and the encoder does not see it."""


@dataclasses.dataclass(frozen=True)
class ModelShape:
    """Holds all that decides the shapes of a model's weights and what is computed with them."""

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
    style: Style = Style()

    @property
    def head_width(self) -> int:
        return self.style.head_width or self.width // self.heads

    @property
    def mlp_width(self) -> int:
        return self.style.mlp_width or 4 * self.width

    @property
    def depth(self) -> int:
        """Returns how many blocks a token passes in one stack."""
        return self.layers * self.style.loops

    @property
    def residual_std(self) -> float:
        """Returns the initial deviation of layers that write to the stream, which is GPT-2's."""
        return self.style.init_std / math.sqrt(2 * self.depth)
