"""Mixers, which are the layers that pass information between tokens.

This module has their interface, `SequenceMixer`, and two kinds of mixer: `Convolution`, and the
recurrence `Mixer`.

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
    """Defines the interface of a layer that passes information between tokens.

    A mixer maps some tokens, and a state that holds what it remembers of earlier tokens, to an
    output and a new state.
    """

    shape: ModelShape

    def __call__(self, x_DxLxB: jax.Array, context: Context, *more: Any) -> jax.Array:
        """Mixes the tokens, and stores the mixer's new state if the model is generating.

        A block may call each of its mixers at most once, since each has one state.

        Args:
            x_DxLxB: The input, whose axes are the features, the tokens and the batch.
            context: The `Context` that the block was given.
            *more: Further arguments for `mix`, such as a `Convolution`'s `taps`.

        Returns:
            The mixer's output, with the same axes as the input.
        """
        y, state = self.mix(x_DxLxB, self.get_variable(STATE, STATE), context, *more)
        if self.has_variable(STATE, STATE):
            self.put_variable(STATE, STATE, state)
        return y

    def mix(self, x_DxLxB: jax.Array, state: Any, context: Context) -> tuple[jax.Array, Any]:
        """Returns the output for these tokens, and the state after them.

        `state` is the state before these tokens. It is None in a pass over a whole text.
        """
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

    Make the convolution in the `setup` of a block or a `Mixer`, and call it at most once with an
    array and the `Context`. The array's last two axes are the tokens and the batch, and it may have
    any number of features. The result has the same shape. Padding counts as 0. During generation,
    the convolution remembers the last `size - 1` tokens.

    Attributes:
        shape: The model's dimensions. In a block, pass `self.shape`.
        size: How many tokens each output reads, the current token included.

    Example:
        >>> class Shifted(extend.Block):
        ...     def setup(self):
        ...         super().setup()
        ...         self.shift = extend.Convolution(self.shape, size=3)
        ...
        ...     def __call__(self, x, context):
        ...         return super().__call__(x + self.shift(x, context), context)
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
        """Returns the convolved tokens, and the last `size - 1` inputs as the new state.

        The convolution uses its own weights, unless another module passes its weights as `taps`.
        """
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
    `model.mixer`, where it replaces attention, or make it in a block's `setup` and call it with the
    stream and the `Context`. The library scans over the tokens, batches the examples and skips
    padding, in float32. The optional methods `before_steps`, `after_steps` and `all_steps` make a
    mixer faster. See docs/extending.md.

    Attributes:
        shape: The model's dimensions, such as `width`, `heads` and `head_width`.

    Example:
        >>> class Gru(extend.Mixer):  # In my_pieces.py, this is model.mixer="my_pieces:Gru".
        ...     def setup(self):
        ...         self.cell = nn.GRUCell(self.shape.width)
        ...
        ...     def init_state(self):
        ...         return jnp.zeros(self.shape.width)
        ...
        ...     def step(self, state, x):
        ...         return self.cell(state, x)
    """

    @abc.abstractmethod
    def init_state(self) -> Any:
        """Makes the state of one example before its first token.

        Returns:
            An array or a tree of arrays, with no batch axis.
        """

    @abc.abstractmethod
    def step(self, state: Any, x: Any) -> tuple[Any, jax.Array]:
        """Reads one token of one example.

        Args:
            state: The state from `init_state` or from the previous step.
            x: The token's vector. If `before_steps` is overridden, it is the token's part of what
                `before_steps` returned.

        Returns:
            The next state, and the token's output. The state must keep its structure, shapes and
            dtypes. The output must be as wide as the mixer's input, unless `after_steps` turns it
            into a vector of that width.
        """

    def all_steps(self, state: Any, xs: Any, is_token_L: jax.Array) -> tuple[Any, jax.Array]:
        """Reads many tokens of one example at once. It is an optional, faster form of `step`.

        If a subclass defines it, training and the reading of prompts use it in place of a scan over
        `step`. The conformance test checks that the two give the same values and gradients.

        Args:
            state: The state before these tokens.
            xs: What `step` would get as `x`, with the tokens along a new first axis.
            is_token_L: True for real tokens and False for padding. Padding must leave the state
                unchanged.

        Returns:
            The state after the last token, and the outputs with the tokens along the first axis.
        """
        raise NotImplementedError

    @property
    def has_all_steps(self) -> bool:
        """Tells whether the subclass defines `all_steps`."""
        return type(self).all_steps is not Mixer.all_steps

    def before_steps(self, x_DxLxB: jax.Array) -> Any:
        """Computes the inputs of `step` for all tokens at once. By default, it changes nothing.

        Work that does not depend on the state, such as a projection, is faster here than in `step`.
        An override may also take a parameter named `context`, with which it can call a
        `Convolution`.

        Args:
            x_DxLxB: The mixer's input in float32, whose axes are the features, the tokens and the
                batch.

        Returns:
            An array whose last two axes are the tokens and the batch, or a tree of such arrays.
            `step` gets the part for one token of one example as its `x`.
        """
        return x_DxLxB

    def after_steps(self, y: jax.Array, x_DxLxB: jax.Array) -> jax.Array:
        """Turns the outputs of `step` into the mixer's output, for all tokens at once.

        By default, it returns `y` unchanged.

        Args:
            y: The outputs of `step`, with the tokens and the batch as two further, last axes.
            x_DxLxB: The mixer's input, as `before_steps` got it.

        Returns:
            The mixer's output, which must have the shape of `x_DxLxB`.
        """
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
        """Scans `step` over a batch's tokens. Returns the last state and all the outputs.

        Every array has the batch last. The inputs and outputs have the tokens first.
        """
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
        """Applies `all_steps` to each example. Returns the last state and all the outputs.

        The arguments and results are those of `one_by_one`.
        """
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
        """Calls `step` once, which creates its weights, and checks what it returns.

        Raises `InputError` unless `step` returns a pair whose state has the structure, shapes and
        dtypes of the state from `init_state`.
        """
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
