"""Abacus embeddings (McLeish et al. 2024): a learned vector for each place within a number.

Places count in writing order, so they are columns only if numbers are written units first.
"""

from flax import linen as nn

from arith_jax.positions.absolute import LearnedTable
from arith_jax.positions.counting import ItemCounter


class Abacus(LearnedTable):
    """Adds a vector for each place in a number.

    A random offset lets short numbers train them all.
    """

    shares_ids = counts_items = True

    @nn.nowrap
    def locator(self) -> ItemCounter:
        return ItemCounter.offset_by(self.shape.style, self.layout, by_column=False)

    @nn.nowrap
    def capacity(self) -> int:
        return self.locator().capacity()
