"""A long short-term memory (Hochreiter and Schmidhuber 1997), with PyTorch's order of gates."""

import jax
import jax.numpy as jnp

from arith_jax.models.mixer import Mixer
from arith_jax.nn.layers import Dense

_State = tuple[jax.Array, jax.Array]


class Lstm(Mixer):
    """Runs an LSTM as wide as the model, and projects its hidden state back to the stream."""

    def setup(self) -> None:
        width, biases = self.shape.width, self.shape.style.biases
        deviation = (3 * width) ** -0.5  # That of PyTorch's uniform weights.
        self.input = Dense(4 * width, deviation, biases)
        self.recurrent = Dense(4 * width, deviation, use_bias=False)
        self.output = Dense(width, self.shape.residual_std, biases)

    def init_state(self) -> _State:
        return jnp.zeros(self.shape.width), jnp.zeros(self.shape.width)

    def before_steps(self, x_DxLxB: jax.Array) -> jax.Array:
        return self.input(x_DxLxB)

    def step(self, state: _State, x: jax.Array) -> tuple[_State, jax.Array]:
        hidden, cell = state
        write, keep, new, show = jnp.split(x + self.recurrent(hidden), 4)
        cell = jax.nn.sigmoid(keep) * cell + jax.nn.sigmoid(write) * jnp.tanh(new)
        hidden = jax.nn.sigmoid(show) * jnp.tanh(cell)
        return (hidden, cell), hidden

    def after_steps(self, y: jax.Array, x_DxLxB: jax.Array) -> jax.Array:
        return self.output(y)
