"""A scan over tokens whose backward loop carries the state's gradient and nothing else.

The plain gradient of a scan adds an outer product to each weight's gradient on every trip, which
reads and writes all of those weights. Here, that is one matrix product after the loop.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from arith_jax.runtime.backend import cpu_barrier, wants

Step = Callable[[Any, Any, Any], tuple[Any, Any]]
"""The type of one step of a recurrence. It takes the weights, a state and one token's inputs, and
returns the next state and that token's output."""


def plain_scan(step: Step, weights: Any, state: Any, inputs: Any) -> tuple[Any, Any]:
    """Returns the last state and all outputs. Inputs and outputs have the tokens first."""
    return jax.lax.scan(functools.partial(step, weights), state, inputs)


lean_scan = jax.custom_vjp(plain_scan, nondiff_argnums=(0,))
"""Returns what `plain_scan` does. It has no forward mode, and its state must be floating point."""


def _forward(step: Step, weights: Any, state: Any, inputs: Any) -> tuple[Any, Any]:
    """Adds zeros to each state. The gradient for those zeros is then that for the state."""

    # The loop stores its matrix products, and the backward loop repeats the cheap rest.
    saved = jax.checkpoint_policies.dots_saveable
    sparing = jax.checkpoint(step, policy=saved, prevent_cse=False)

    def nudged(before: Any, token: tuple[Any, Any]) -> tuple[Any, Any]:
        after, y = sparing(weights, before, token[0])
        return jax.tree.map(jnp.add, after, token[1]), (y, before)

    def scan(state: Any, nudges: Any) -> tuple[Any, Any]:
        last, (outputs, befores) = jax.lax.scan(
            nudged, state, (inputs, nudges), unroll=wants().steps_in_a_trip
        )
        return (last, outputs), befores

    count = len(jax.tree.leaves(inputs)[0])
    zeros = jax.tree.map(lambda x: jnp.zeros((count, *x.shape), x.dtype), state)
    result, pull_back, befores = jax.vjp(scan, state, zeros, has_aux=True)
    return result, (pull_back, weights, befores, inputs)


def _backward(step: Step, kept: Any, gradients: Any) -> tuple[Any, Any, Any]:
    (pull_back, weights, befores, inputs), of_outputs = kept, gradients[1]
    of_first, of_afters = pull_back(gradients)

    # With every state and its gradient known, the steps no longer depend on one another.
    def side_by_side(weights: Any, inputs: Any) -> Any:
        return jax.vmap(functools.partial(step, weights))(befores, inputs)

    of_weights, of_inputs = jax.vjp(side_by_side, weights, inputs)[1]((of_afters, of_outputs))
    return of_weights, of_first, cpu_barrier(of_inputs)


lean_scan.defvjp(_forward, _backward)
