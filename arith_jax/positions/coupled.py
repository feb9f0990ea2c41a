"""Position coupling (Cho et al. 2024): the tokens of one column share a learned vector."""

from flax import linen as nn

from arith_jax.positions.absolute import LearnedTable
from arith_jax.positions.counting import NO_COLUMNS, ItemCounter


class Coupled(LearnedTable):
    """Adds a vector for each column. A random offset lets short numbers train them all."""

    shares_ids = counts_items = True

    @nn.nowrap
    def refusal(self) -> str | None:
        return None if self.layout.columns else NO_COLUMNS

    @nn.nowrap
    def locator(self) -> ItemCounter:
        return ItemCounter.offset_by(self.shape.style, self.layout, by_column=True)

    @nn.nowrap
    def capacity(self) -> int:
        return self.locator().capacity()
