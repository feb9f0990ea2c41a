"""Labels an input through the generation loop, without showing the model what it has written."""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from arith_jax.inference.policy import ModelPolicy, ModelState
from arith_jax.models.decoder import Shared
from arith_jax.positions.layout import left_aligned
from arith_jax.types import Params


class _State(NamedTuple):
    model: ModelState
    unread_PxB: jax.Array
    """The input's tokens, rolled so that the next one to read is first."""


@dataclasses.dataclass(frozen=True)
class TaggingPolicy:
    """Reads the prompt's next token at each step, in place of the label that was just written."""

    inner: ModelPolicy

    def start(
        self, params: Params, prompts_PxB: jax.Array, budget: int, slots: int, shared: Shared | None
    ) -> _State:
        inputs_PxB, locator = left_aligned(prompts_PxB), self.inner.model.locator()
        begun = jax.vmap(locator.begin, in_axes=(1, None))(prompts_PxB, None)
        first = inputs_PxB[:1], jax.vmap(locator.advance)(begun, inputs_PxB[0])[1][None]
        cache = self.inner.apply(params, "start", *first, budget, budget - slots)
        return _State(ModelState(cache, begun), inputs_PxB)

    def grow(self, state: _State, tokens: int) -> _State:
        return state._replace(model=self.inner.grow(state.model, tokens))

    def stage(self, budget: int) -> int:
        return self.inner.stage(budget)

    def step(
        self, params: Params, state: _State, tokens_B: jax.Array
    ) -> tuple[Any, jax.Array, jax.Array]:
        model, logits_VxB, beyond_B = self.inner.step(params, state.model, state.unread_PxB[0])
        return _State(model, jnp.roll(state.unread_PxB, -1, axis=0)), logits_VxB, beyond_B

    def batch_size(self, problems: int, prompt: int, budget: int) -> int:
        return self.inner.batch_size(problems, 1, max(prompt, budget))
