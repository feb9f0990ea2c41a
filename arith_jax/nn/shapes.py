"""A model's dimensions, and the letters that name array axes throughout the code.

B batch        D width            H heads     E width of a head     V vocabulary
L tokens       P prompt tokens    T tokens after the prompt         Q queries     K keys
N examples     R rounds of a tile
"""

import dataclasses


@dataclasses.dataclass(frozen=True, kw_only=True)
class Style:
    """Where a pretrained family departs from minGPT, which the defaults describe."""

    rms_norm: bool = False
    epsilon: float = 1e-5
    norm_after: bool = False
    """Whether a block normalises each residual sum, and not each branch's input."""
    biases: bool = True
    activation: str = "gelu_new"
    gated: bool = False
    mlp_width: int = 0
    head_width: int = 0
    """With 0, both follow from the width."""
    scaled_scores: bool = True
    tied_head: bool = False
    head_scale: float = 1.0
    inner_dropout: bool = False
    """Within the MLP, and after each stack's last norm."""
    start_token: bool = False
    """Whether the prompt's last token only starts the decoder, and the encoder does not see it."""
    context: int = 0
    """The size of the table of positions, if the weights fix it."""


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
    style: Style = Style()

    @property
    def head_width(self) -> int:
        return self.style.head_width or self.width // self.heads
