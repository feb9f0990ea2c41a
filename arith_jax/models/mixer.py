"""The interface of a mixer, through which tokens meet, and its two simple kinds.

A mixer keeps what it remembers of earlier tokens in the Flax collection `STATE`, under its own
name. Generation passes that collection from one token to the next. A pass over a whole text, as in
training, has no such collection, so each mixer starts afresh and stores nothing.
"""

import abc
import functools
import inspect
from typing import Any

import jax
import jax.numpy as jnp
from flax import linen as nn

from arith_jax.errors import InputError
from arith_jax.models.context import Context
from arith_jax.models.states import Recurrence
from arith_jax.nn.arranged import gradients_are_arranged
from arith_jax.nn.layers import convolve, first_taps
from arith_jax.nn.scanning import lean_scan, plain_scan
from arith_jax.nn.shapes import ModelShape
from arith_jax.runtime import backend

STATE = "state"


class SequenceMixer(nn.Module):
    """Maps some tokens, and what it remembers of earlier ones, to an output and a new state."""

    shape: ModelShape

    def __call__(self, x_DxLxB: jax.Array, context: Context, *more: Any) -> jax.Array:
        """Returns the output of `mix`, and keeps the new state if the model is generating."""
        y, state = self.mix(x_DxLxB, self.get_variable(STATE, STATE), context, *more)
        if self.has_variable(STATE, STATE):
            self.put_variable(STATE, STATE, state)
        return y

    def mix(self, x_DxLxB: jax.Array, state: Any, context: Context) -> tuple[jax.Array, Any]:
        """Returns the output and the new state. In a pass over a whole text, `state` is None."""
        raise NotImplementedError

    def empty_state(
        self, like: jax.ShapeDtypeStruct, slots: int, batch: int, context: Context
    ) -> Any:
        """Returns the state before the first token, for a text of at most `slots` tokens.

        `like` has the shape and type of one token's input, without the axes L and B.
        """
        raise NotImplementedError


class Convolution(SequenceMixer):
    """Convolves each feature over a token and the few before it, with no bias or activation.

    Make it in a block's `setup`, as in `self.shift = Convolution(self.shape)`, and call it as
    `self.shift(x, context)`. It takes any number of features. Padding counts as 0.

    Attributes:
        shape: The model's dimensions.
        size: How many tokens it reads, the present one included.
    """

    size: int = 4

    @nn.compact
    def mix(
        self,
        x_DxLxB: jax.Array,
        state: Recurrence | None,
        context: Context,
        taps: jax.Array | None = None,
    ) -> tuple[jax.Array, Recurrence]:
        """Convolves with its own weights, or with `taps` that another module owns."""
        if not (isinstance(self.size, int) and self.size >= 1):
            raise InputError(f"A Convolution's size must be at least 1, not {self.size!r}.")
        *features, _, batch = x_DxLxB.shape
        if taps is None:
            taps = self.param("taps", first_taps, (self.size, *features))
        if state is None:
            state = self.empty_state(
                jax.ShapeDtypeStruct(features, x_DxLxB.dtype), 0, batch, context
            )
        x = jnp.where(context.queries.attention_mask_LxB, x_DxLxB, 0)
        y, recent = convolve(taps, x, state.values)
        return y, Recurrence(recent)

    def empty_state(
        self, like: jax.ShapeDtypeStruct, slots: int, batch: int, context: Context
    ) -> Recurrence:
        return Recurrence(jnp.zeros((*like.shape, self.size - 1, batch), like.dtype))


class Mixer(SequenceMixer, abc.ABC):
    """Mixes tokens by a recurrence.

    Subclass it, and define `init_state` and `step` for one example. Then name the class in
    `model.mixer`, where it replaces attention, or make it in a block's `setup`. The library scans
    over the tokens, batches the examples and skips padding, in float32. See docs/extending.md.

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
            x: The token's vector, or its part of what `before_steps` returned.

        Returns:
            The next state, and the token's output, which has the shape of the token's vector.
        """

    def all_steps(self, state: Any, xs: Any, is_token_L: jax.Array) -> tuple[Any, jax.Array]:
        """Reads many tokens of one example at once. It is an optional, faster form of `step`.

        If a subclass defines it, training and the reading of prompts use it in place of a scan.
        The conformance test holds it equal to `step`, in values and in gradients.

        Args:
            state: The state before these tokens.
            xs: What `step` would get as `x`, with the tokens along a new first axis.
            is_token_L: False for padding, which must leave the state as it is.

        Returns:
            The state after the last token, and the outputs with the tokens along the first axis.
        """
        raise NotImplementedError

    @property
    def has_all_steps(self) -> bool:
        """Tells whether the subclass defines `all_steps`."""
        return type(self).all_steps is not Mixer.all_steps

    def before_steps(self, x_DxLxB: jax.Array) -> Any:
        """Returns what `step` gets in place of `x`, for all tokens at once, which is faster.

        An override may also take `context`, with which it can call a `Convolution`.
        """
        return x_DxLxB

    def after_steps(self, y: jax.Array, x_DxLxB: jax.Array) -> jax.Array:
        """Returns the output (DxLxB), given what `step` returned for all tokens."""
        return y

    def mix(
        self, x_DxLxB: jax.Array, state: Recurrence | None, context: Context
    ) -> tuple[jax.Array, Recurrence]:
        x = x_DxLxB.astype(jnp.float32)
        state = self._first_state(x.shape[-1]) if state is None else state
        takes_context = "context" in inspect.signature(self.before_steps).parameters
        inputs = self.before_steps(x, **({"context": context} if takes_context else {}))
        inputs = jax.tree.map(lambda x: jnp.moveaxis(x, -2, 0), inputs)
        if self.is_initializing():
            self._check_step(jax.tree.map(lambda x: x[0, ..., 0], inputs))
        is_fast = self.has_all_steps and x.shape[-2] > 1 and not backend.runs_plainly()
        read = self.at_once if is_fast else self.one_by_one
        values, y = read(state.values, inputs, context.queries.attention_mask_LxB)
        prefix = "" if self.name == "attention" else f"{self.name}/"
        y_DxLxB = self.after_steps(context.hook(f"{prefix}mixer_hidden", jnp.moveaxis(y, 0, -2)), x)
        if y_DxLxB.shape != x.shape:
            raise InputError(
                f"The mixer {type(self).__name__} must give each token a vector of shape "
                f"{x.shape[:1]}, not {y_DxLxB.shape[:-2]}."
            )
        return y_DxLxB.astype(x_DxLxB.dtype), Recurrence(values)

    def one_by_one(self, state: Any, inputs: Any, is_token_LxB: jax.Array) -> tuple[Any, jax.Array]:
        """Scans `step` over a batch's tokens. Arrays have the tokens first and the batch last."""
        unbound, variables = self.unbind()  # Flax lets no bound module into a loop.
        floats = all(jnp.issubdtype(x.dtype, jnp.floating) for x in jax.tree.leaves(state))
        lean = floats and gradients_are_arranged()
        axis = 0 if lean else -1  # Training's batches are too small to fill vector registers.
        step: Any = jax.vmap(
            functools.partial(unbound.apply, method="step"), (None, axis, axis), axis
        )

        def read(variables: Any, old: Any, token: tuple[Any, jax.Array]) -> tuple[Any, jax.Array]:
            x, is_token_B = token
            new, y = step(variables, old, x)
            unless_padding = jax.vmap(jnp.where, (0, axis, axis), axis)
            return jax.tree.map(functools.partial(unless_padding, is_token_B), new, old), y

        if not lean:
            return plain_scan(read, variables, state, (inputs, is_token_LxB))
        state = jax.tree.map(lambda x: jnp.moveaxis(x, -1, 0), state)
        inputs = jax.tree.map(lambda x: jnp.moveaxis(x, -1, 1), inputs)
        state, y = lean_scan(read, variables, state, (inputs, is_token_LxB))
        return jax.tree.map(lambda x: jnp.moveaxis(x, 0, -1), state), jnp.moveaxis(y, 1, -1)

    def at_once(self, state: Any, inputs: Any, is_token_LxB: jax.Array) -> tuple[Any, jax.Array]:
        """Returns what `one_by_one` does, by `all_steps` on each example."""
        unbound, variables = self.unbind()
        each: Any = jax.vmap(
            lambda *x: unbound.apply(variables, *x, method="all_steps"), out_axes=-1
        )
        # Matrix products want each example's numbers together.
        return each(*jax.tree.map(lambda x: jnp.moveaxis(x, -1, 0), (state, inputs, is_token_LxB)))

    def empty_state(
        self, like: jax.ShapeDtypeStruct, slots: int, batch: int, context: Context
    ) -> Recurrence:
        return self._first_state(batch)

    def _first_state(self, batch: int) -> Recurrence:
        first = Recurrence(jax.tree.map(lambda x: jnp.asarray(x)[..., None], self.init_state()))
        return first.continued(0, batch)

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
