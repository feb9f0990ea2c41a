"""A marker and the item after it share a learned vector, in the prompt and in the answer.

The id is the marker's identity, from 1 in the alphabet's order. Every other token gets 0.
"""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
from flax import linen as nn

from arith_jax.positions.absolute import LearnedTable
from arith_jax.positions.base import Locator
from arith_jax.positions.layout import Layout, Role


@dataclasses.dataclass(frozen=True)
class _Identity(Locator):
    """The state is the id of the token before, if that was a marker."""

    layout: Layout

    def advance(self, state: jax.Array, token: jax.Array) -> tuple[jax.Array, jax.Array]:
        markers = np.equal(self.layout.roles, Role.MARKER)
        own = jnp.array(markers.cumsum() * markers, jnp.int32)[token]
        return own, jnp.where(self.layout.role(token) == Role.ITEM, state, own)


class Marker(LearnedTable):
    """Adds a learned vector for each marker. It needs a format with markers."""

    shares_ids = counts_items = True

    @nn.nowrap
    def refusal(self) -> str | None:
        if Role.MARKER not in self.layout.roles:
            return "it reads positions from markers, and there are none (see format.markers)"
        return None

    @nn.nowrap
    def locator(self) -> Locator:
        return _Identity(self.layout)

    @nn.nowrap
    def capacity(self) -> int:
        return 1 + self.layout.roles.count(Role.MARKER)
