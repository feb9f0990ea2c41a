"""A learned vector for each position, added to the token's embedding (GPT-2)."""

from flax import linen as nn

from arith_jax.positions.learned import LearnedTable


class Absolute(LearnedTable):
    """Its table holds the longest text that the format allows."""

    @nn.nowrap
    def capacity(self) -> int:
        return self.shape.style.context or int(self.layout.extents.tokens[-1])
