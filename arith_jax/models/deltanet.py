"""Gated DeltaNet (Yang et al. 2025): a matrix for each head, which the delta rule rewrites."""

import math
from typing import ClassVar

import jax
import jax.numpy as jnp

from arith_jax.models.context import Context
from arith_jax.models.mixer import Convolution, Mixer
from arith_jax.nn.chunked import chunked_recurrence
from arith_jax.nn.layers import Dense, RmsNorm, first_taps, unit_length

_TAPS = 4
_Arrays = tuple[jax.Array, ...]


class DeltaNet(Mixer):
    """Mixes tokens by the gated delta rule, with a memory matrix S for each head.

    Each token decays the memory by a factor a: S ← aS. It then moves what S holds for the key k
    towards the value v, at the rate β: S ← S + βk(v - Sᵀk)ᵀ. Its output is Sᵀq, for the query q.
    Queries, keys and values first pass a short causal convolution.
    """

    negative_eigenvalues: ClassVar[bool] = False
    """Whether the rate β ranges up to 2 and not 1, so that a step can reflect the memory (Grazzi et
    al. 2025)."""
    configurable: ClassVar = ("negative_eigenvalues",)

    def setup(self) -> None:
        shape, deviation = self.shape, self.shape.style.init_std
        inner = shape.heads * shape.head_width
        self.query_key_value = Dense(3 * inner, deviation, use_bias=False)
        self.decay, self.rate = (Dense(shape.heads, deviation, use_bias=False) for _ in range(2))
        self.gate = Dense(inner, deviation, use_bias=False)
        self.output = Dense(shape.width, shape.residual_std, use_bias=False)
        self.output_norm = RmsNorm(shape.style.norm_epsilon)
        self.convolution = Convolution(shape, _TAPS)
        self.taps = self.param("taps", first_taps, (_TAPS, 3 * inner))
        self.log_speed = self.param("log_speed", _first_log_speed, (shape.heads,))
        self.decay_bias = self.param("decay_bias", _first_decay_bias, (shape.heads,))

    def init_state(self) -> jax.Array:
        return jnp.zeros((self.shape.heads, self.shape.head_width, self.shape.head_width))

    def before_steps(self, x_DxLxB: jax.Array, context: Context) -> _Arrays:  # type: ignore[override]
        interval = jax.nn.softplus(self.decay(x_DxLxB) + self.decay_bias[:, None, None])
        log_decay_HxLxB = -jnp.exp(self.log_speed)[:, None, None] * interval
        beta_HxLxB = jax.nn.sigmoid(self.rate(x_DxLxB)) * (2 if self.negative_eigenvalues else 1)
        convolved = self.convolution(self.query_key_value(x_DxLxB), context, self.taps)
        query, key, value = jax.nn.silu(convolved).reshape(
            3, self.shape.heads, -1, *x_DxLxB.shape[1:]
        )
        query = unit_length(query, axis=1) / math.sqrt(self.shape.head_width)
        return query, unit_length(key, axis=1), value, log_decay_HxLxB, beta_HxLxB

    def step(self, memory_HxExE: jax.Array, x: _Arrays) -> tuple[jax.Array, jax.Array]:
        query_HxE, key_HxE, value_HxE, log_decay_H, beta_H = x
        query_HxEx1, key_HxEx1 = query_HxE[..., None], key_HxE[..., None]
        memory_HxExE *= jnp.exp(log_decay_H)[:, None, None]
        change_HxE = beta_H[:, None] * (value_HxE - (memory_HxExE * key_HxEx1).sum(axis=1))
        memory_HxExE += key_HxEx1 * change_HxE[:, None]
        return memory_HxExE, (memory_HxExE * query_HxEx1).sum(axis=1).ravel()

    def all_steps(
        self, memory_HxExE: jax.Array, xs: _Arrays, is_token_L: jax.Array
    ) -> tuple[jax.Array, jax.Array]:
        queries, keys, values, log_decay, beta = xs
        memory_HxExE, found_LxHxE = chunked_recurrence(
            memory_HxExE, queries, keys, values, log_decay, is_token_L, beta
        )
        return memory_HxExE, found_LxHxE.reshape(len(is_token_L), -1)

    def after_steps(self, y: jax.Array, x_DxLxB: jax.Array) -> jax.Array:
        y_ExHxLxB = y.reshape(self.shape.heads, -1, *y.shape[1:]).swapaxes(0, 1)
        normalised = self.output_norm(y_ExHxLxB).swapaxes(0, 1).reshape(y.shape)
        return self.output(normalised * jax.nn.silu(self.gate(x_DxLxB)))


def _first_log_speed(key: jax.Array, shape: tuple[int, ...]) -> jax.Array:
    return jnp.log(jax.random.uniform(key, shape, minval=1e-3, maxval=16))


def _first_decay_bias(key: jax.Array, shape: tuple[int, ...]) -> jax.Array:
    """Draws biases whose softplus is log-uniform from 0.001 to 0.1, as the authors do."""
    interval = 10 ** jax.random.uniform(key, shape, minval=-3, maxval=-1)
    return jnp.log(jnp.expm1(interval))
