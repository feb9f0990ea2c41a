"""The interface of a mixer, the one part of a block where tokens meet, and its recurrent kind."""

import abc
import functools
from typing import Any

import jax
import jax.numpy as jnp
from flax import linen as nn

from arith_jax.errors import InputError
from arith_jax.models.context import Context
from arith_jax.models.states import Recurrence
from arith_jax.nn.shapes import ModelShape


class SequenceMixer(nn.Module):
    """Maps the stream, and what it remembers of earlier tokens, to an output and a new state."""

    shape: ModelShape

    def __call__(self, x_DxLxB: jax.Array, context: Context) -> jax.Array:
        """Returns the output of `mix`. The state travels round the block, in `context.carrier`."""
        return context.carrier.through(self, x_DxLxB, context)

    def mix(self, x_DxLxB: jax.Array, state: Any, context: Context) -> tuple[jax.Array, Any]:
        """Returns the output (DxLxB) and the new state. At the start of a pass, `state` is None."""
        raise NotImplementedError

    def empty_state(self, slots: int, batch: int, context: Context) -> Any:
        """Returns the state from which decoding starts, for a text of at most `slots` tokens."""
        raise NotImplementedError

    def last_outputs(
        self, x_DxQxB: jax.Array, y_DxLxB: jax.Array, state: Any, context: Context
    ) -> jax.Array:
        """Returns the output for the last Q tokens alone, given what `mix` returned for all."""
        return y_DxLxB[:, -x_DxQxB.shape[1] :]


class Mixer(SequenceMixer, abc.ABC):
    """Mixes tokens by a recurrence, in place of attention.

    Subclass it, define `init_state` and `step` for one example, and name the class in
    `model.mixer`. The library scans over the tokens, batches the examples and skips padding. It
    computes in float32. See docs/extending.md.

    Attributes:
        shape: The model's dimensions, such as `width`, `heads` and `head_width`.
    """

    @abc.abstractmethod
    def init_state(self) -> Any:
        """Returns one example's state before its first token: an array, or a tree of them."""

    @abc.abstractmethod
    def step(self, state: Any, x: Any) -> tuple[Any, jax.Array]:
        """Reads one token of one example.

        Args:
            state: What `init_state` or the previous step returned.
            x: The token's vector, of `shape.width` numbers.

        Returns:
            The next state, and the vector that is added to the token's residual stream.
        """

    def before_steps(self, x_DxLxB: jax.Array) -> Any:
        """Returns what `step` gets in place of `x`, for all tokens at once, which is faster."""
        return x_DxLxB

    def after_steps(self, y: jax.Array, x_DxLxB: jax.Array) -> jax.Array:
        """Returns the output (DxLxB), given what `step` returned for all tokens."""
        return y

    def mix(
        self, x_DxLxB: jax.Array, state: Recurrence | None, context: Context
    ) -> tuple[jax.Array, Recurrence]:
        x = x_DxLxB.astype(jnp.float32)
        state = self.empty_state(0, x.shape[-1], context) if state is None else state
        inputs = jax.tree.map(lambda x: jnp.moveaxis(x, -2, 0), self.before_steps(x))
        if self.is_initializing():
            self._check_step(jax.tree.map(lambda x: x[0, ..., 0], inputs))
        unbound, variables = self.unbind()  # Flax lets no bound module into a loop.
        step: Any = jax.vmap(lambda *x: unbound.apply(variables, *x, method="step"), -1, -1)

        def read(old: Any, token: tuple[Any, jax.Array]) -> tuple[Any, jax.Array]:
            x, is_token_B = token
            new, y = step(old, x)
            return jax.tree.map(lambda a, b: jnp.where(is_token_B, a, b), new, old), y

        values, y = jax.lax.scan(read, state.values, (inputs, context.queries.attention_mask_LxB))
        y = context.hook("mixer_hidden", jnp.moveaxis(y, 0, -2))
        y_DxLxB = self.after_steps(y, x)
        if y_DxLxB.shape != x.shape:
            raise InputError(
                f"The mixer {type(self).__name__} must give each token a vector of shape "
                f"{x.shape[:1]}, not {y_DxLxB.shape[:-2]}."
            )
        return y_DxLxB.astype(x_DxLxB.dtype), Recurrence(values)

    def empty_state(self, slots: int, batch: int, context: Context) -> Recurrence:
        first = Recurrence(jax.tree.map(lambda x: jnp.asarray(x)[..., None], self.init_state()))
        return first.continued(slots, batch)

    def _check_step(self, x: Any) -> None:
        """Creates the weights of `step`, and refuses a state that changes its form."""
        first = jax.tree.map(jnp.asarray, self.init_state())
        returned = self.step(first, x)
        if not (isinstance(returned, tuple) and len(returned) == 2):
            raise InputError(f"The step of the mixer {type(self).__name__} must return (state, y).")
        before, after = (
            jax.tree.map(lambda x: f"{jnp.result_type(x)}{list(jnp.shape(x))}", state)
            for state in (first, returned[0])
        )
        if before != after:
            raise InputError(
                f"The mixer {type(self).__name__} must keep its state's form, but `init_state` "
                f"gives {before} and `step` gives {after}."
            )


@functools.cache
def state_bytes(mixer: Any, shape: ModelShape) -> int:
    """Returns the bytes of one example's state."""

    def first_state() -> Any:
        return mixer(shape, parent=None).init_with_output(jax.random.key(0), method="init_state")[0]

    return sum(x.size * x.dtype.itemsize for x in jax.tree.leaves(jax.eval_shape(first_state)))
