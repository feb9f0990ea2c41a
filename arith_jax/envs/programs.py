"""Callable programs. The model writes a call, and the environment writes what it returns.

convert(95)      9, 5
add(5,7)         carry C: 1, result 2
add(9,0,1)       carry C: 1, result 0
combine(0,2)     0 2
"""

import dataclasses
from collections.abc import Mapping
from typing import NamedTuple

import jax
import jax.numpy as jnp

from arith_jax.envs.base import Environment, Reply, is_digit
from arith_jax.types import NO_TOKEN

CALLS = "convert(", "add(", "combine("
WORDS = *CALLS, ")", ",", "carry C:", "result"
_OUTSIDE, _CONVERT, _ADD, _COMBINE = range(4)


class _State(NamedTuple):
    function: jax.Array
    digits_P: jax.Array
    held: jax.Array
    most: jax.Array
    """A call holds no more digits than the prompt has tokens."""
    commas: jax.Array
    after_digit: jax.Array
    returned: jax.Array
    """How many tokens of the result are written. Below 0 until the call is closed."""


@dataclasses.dataclass(frozen=True)
class Programs(Environment):
    """Runs the calls that the model writes."""

    fault = "malformed_call"

    ids: Mapping[str, int]

    def init(self, prompt_P: jax.Array) -> tuple[_State, Reply]:
        zero, most = jnp.int32(0), (prompt_P != NO_TOKEN).sum()
        digits = jnp.zeros_like(prompt_P)
        state = _State(zero, digits, zero, most, zero, jnp.bool_(False), jnp.int32(-1))
        return state, self.models_turn()

    def step(self, state: _State, token: jax.Array) -> tuple[_State, Reply]:
        outside, returning = state.function == _OUTSIDE, state.returned >= 0
        writing = ~outside & ~returning
        digit, comma, closes = is_digit(token), token == self.ids[","], token == self.ids[")"]
        opened = jnp.select([token == self.ids[x] for x in CALLS], [_CONVERT, _ADD, _COMBINE], 0)
        faulted = jnp.where(outside, closes, writing & ~self._fits(state, digit, comma, closes))

        added = writing & digit
        state = state._replace(
            function=jnp.where(outside, opened, state.function),
            digits_P=state.digits_P.at[state.held].set(token, mode="drop"),
            held=jnp.where(outside, 0, state.held + added.astype(jnp.int32)),
            commas=jnp.where(outside, 0, state.commas + (writing & comma).astype(jnp.int32)),
            after_digit=added,
            returned=state.returned + (returning | (writing & closes)).astype(jnp.int32),
        )
        forced = jnp.where((state.returned >= 0) & ~faulted, self._result(state), NO_TOKEN)
        over = returning & (forced == NO_TOKEN)
        state = state._replace(
            function=jnp.where(over, _OUTSIDE, state.function),
            returned=jnp.where(over, -1, state.returned),
        )
        return state, Reply(forced, faulted | (token == self.ids["<end>"]), faulted)

    def _fits(
        self, state: _State, digit: jax.Array, comma: jax.Array, closes: jax.Array
    ) -> jax.Array:
        """Tells whether a token may come next in a call.

        convert takes a number, add two or three digits, combine a digit and perhaps a number.
        """
        function, commas, after_digit = state.function, state.commas, state.after_digit
        in_number = (function == _CONVERT) | ((function == _COMBINE) & (commas == 1))
        max_commas = jnp.array([0, 0, 2, 1])[function]
        return (
            (digit & (in_number | ~after_digit) & (state.held < state.most))
            | (comma & after_digit & (commas < max_commas))
            | (closes & after_digit & ((function != _ADD) | (commas > 0)))
        )

    def _result(self, state: _State) -> jax.Array:
        """Returns the result's next token, or `NO_TOKEN` after its last."""
        index, count, comma = state.returned, state.held, self.ids[","]
        total = jnp.where(jnp.arange(3) < count, state.digits_P[:3], 0).sum()
        summed = jnp.array(
            [self.ids["carry C:"], total // 10, comma, self.ids["result"], total % 10]
        )
        converts = state.function == _CONVERT
        digit = state.digits_P.at[jnp.where(converts, index // 2, index)].get(mode="clip")
        token, length = jnp.select(
            [converts, state.function == _ADD],
            [
                jnp.array([jnp.where(index % 2 == 1, comma, digit), 2 * count - 1]),
                jnp.array([summed.at[index].get(mode="clip"), len(summed)]),
            ],
            jnp.array([digit, count]),
        )
        return jnp.where(index < length, token, NO_TOKEN)
