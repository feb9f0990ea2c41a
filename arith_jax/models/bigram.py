"""A table of which token follows which: the least that a policy can be. It is a baseline."""

import dataclasses
from typing import Self

import jax
from flax import linen as nn

from arith_jax.models.cache import Cache
from arith_jax.models.decoder import Decoder
from arith_jax.nn.layers import NO_DROPOUT, Dropout
from arith_jax.positions.none import NoPositions


class Bigram(Decoder):
    """Its one weight, `counts`, is indexed by the next token and then by the last."""

    @classmethod
    def beside(cls, model: Decoder) -> Self:
        shape = dataclasses.replace(model.shape, layers=0)
        return cls(shape, NoPositions, model.layout, model.kernel)

    def setup(self) -> None:
        self.counts = self.param("counts", nn.initializers.zeros, (self.shape.vocabulary,) * 2)

    def start(self, prompts_PxB: jax.Array, positions_PxB: jax.Array, budget: int) -> Cache:
        return self.empty_cache(1, prompts_PxB.shape[1])

    def extend(
        self,
        cache: Cache,
        tokens_LxB: jax.Array,
        positions_LxB: jax.Array,
        last: int = 1,
        dropout: Dropout = NO_DROPOUT,
    ) -> tuple[jax.Array, Cache]:
        return self.counts[:, tokens_LxB[-last:]], cache
