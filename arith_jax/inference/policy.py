"""Policies, which give the generation loop the logits for each next token."""

import dataclasses
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp

from arith_jax.models.cache import Cache
from arith_jax.models.decoder import Decoder, Shared
from arith_jax.runtime import backend, memory, tuning
from arith_jax.types import Params


class Policy(Protocol):
    """Predicts the next token of a batch, by pure functions. Prompts are padded on the left."""

    def start(
        self, params: Params, prompts_PxB: jax.Array, budget: int, slots: int, shared: Shared | None
    ) -> Any:
        """Reads all but the prompts' last token, and returns the policy's state.

        The state has room for `slots` more tokens, and `grow` can enlarge it up to `budget`.
        `shared` describes any prefixes that the prompts have in common.
        """

    def grow(self, state: Any, tokens: int) -> Any:
        """Returns the state, enlarged to hold this many more tokens."""

    def stage(self, budget: int) -> int:
        """Returns by how many tokens at a time the cache should grow during a rollout."""

    def step(
        self, params: Params, state: Any, tokens_B: jax.Array
    ) -> tuple[Any, jax.Array, jax.Array]:
        """Reads one token of each example.

        Returns the new state, the logits for the next token (VxB), and whether each example has run
        out of position ids (B).
        """

    def batch_size(self, problems: int, prompt: int, budget: int) -> int:
        """Returns how many of these problems one worker should decode side by side."""


class ModelState(NamedTuple):
    """Holds what a transformer carries from one generated token to the next."""

    cache: Cache
    locator: Any


@dataclasses.dataclass(frozen=True)
class ModelPolicy:
    """Decodes with a transformer. The state is the model's cache and its locator's state."""

    model: Decoder
    pretrained: bool = False
    precision: str = "highest"
    """The precision of matrix products. A lower one rounds the operands, which can change the
    chosen token where two logits nearly tie."""

    def start(
        self, params: Params, prompts_PxB: jax.Array, budget: int, slots: int, shared: Shared | None
    ) -> ModelState:
        locator, positions = self.locate(prompts_PxB)
        _, last = jax.vmap(self.model.locator().advance)(locator, prompts_PxB[-1])
        prompt = prompts_PxB, jnp.concatenate([positions, last[None]])
        if shared:
            return ModelState(self.apply(params, "start_shared", *prompt, slots, shared), locator)
        return ModelState(self.apply(params, "start", *prompt, budget, budget - slots), locator)

    def grow(self, state: ModelState, tokens: int) -> ModelState:
        batch = len(state.cache.out_of_positions_B)
        return state._replace(cache=state.cache.continued(tokens, batch))

    def stage(self, budget: int) -> int:
        # A window's ring never grows, and a CPU's kernel skips the empty slots by itself.
        if self.model.ring or not backend.wants().grows_cache:
            return budget
        unit = tuning.SHORTEST_STAGE
        return min(budget, -(-budget // (tuning.MAX_STAGES * unit)) * unit)

    def step(
        self, params: Params, state: ModelState, tokens_B: jax.Array
    ) -> tuple[ModelState, jax.Array, jax.Array]:
        locator, positions_B = jax.vmap(self.model.locator().advance)(state.locator, tokens_B)
        logits, cache = self.apply(params, "extend", state.cache, tokens_B[None], positions_B[None])
        return ModelState(cache, locator), logits[:, 0], cache.out_of_positions_B

    def batch_size(self, problems: int, prompt: int, budget: int) -> int:
        bytes_each = self.model.cache_bytes(prompt, budget)
        if (
            not backend.wants().works_in_cache
        ):  # A CPU holds a long prompt's scores for one example at a time.
            bytes_each += self.model.score_bytes(prompt, budget)
        work = f"A text of {prompt + budget:,} tokens"
        memory.require_enough(work, bytes_each, memory.device_bytes(), "Use shorter problems")
        if self.pretrained:
            return memory.pretrained_batch_size(problems, bytes_each)
        return memory.batch_size(problems, prompt + budget, bytes_each)

    def locate(self, prompts_PxB: jax.Array) -> tuple[Any, jax.Array]:
        """Assigns position ids to all but the prompts' last token.

        Returns the locator's state after those tokens, and their ids.
        """
        locator = self.model.locator()

        def locate(prompt_P: jax.Array) -> tuple[Any, jax.Array]:
            return locator.locate(locator.begin(prompt_P, None), prompt_P[:-1])

        return jax.vmap(locate, in_axes=1, out_axes=(0, 1))(prompts_PxB)

    def apply(self, params: Params, method: str, *args: Any) -> Any:
        with jax.default_matmul_precision(self.precision):
            return self.model.apply({"params": params}, *args, method=method)
