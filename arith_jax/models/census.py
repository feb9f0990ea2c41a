"""Finds the mixers that a model's blocks call, since a user's block may have any number of them."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
from flax import linen as nn

from arith_jax.errors import InputError
from arith_jax.models.attention import Attention
from arith_jax.models.mixer import Mixer, SequenceMixer
from arith_jax.runtime import backend


class MixerCall(NamedTuple):
    """Describes one call of a mixer in the decoder. Each such call has a state of its own."""

    depth: int
    """The index of the block that makes the call. It counts on through the model's loops."""
    path: tuple[str, ...]
    """The mixer's place among its block's modules, such as `("attention",)`."""
    mixer: SequenceMixer
    """The mixer's Flax module, unbound from its weights."""
    like: jax.ShapeDtypeStruct
    """The shape and type of one token's input."""
    state_bytes: int
    """The bytes of one example's state. For attention, it counts what is cached for one token."""

    @property
    def attends(self) -> bool:
        """Tells whether the mixer is attention, whose state grows with the text."""
        return isinstance(self.mixer, Attention)

    @property
    def scans(self) -> bool:
        """Tells whether training must take the mixer's tokens one at a time."""
        return isinstance(self.mixer, Mixer) and (
            backend.runs_plainly() or not self.mixer.has_all_steps
        )


@contextlib.contextmanager
def taking_census() -> Iterator[list[MixerCall]]:
    """Lists the mixers that a model's decoder calls within the `with` statement, in order.

    The model must be run on one token of one example. A block that calls one mixer twice raises
    `InputError`.
    """
    calls: list[MixerCall] = []
    called = set[tuple[str, int, tuple[str, ...]]]()

    def note(method: Callable[..., Any], arguments: Any, named: Any, call: Any) -> Any:
        mixer = call.module
        if call.method_name != "mix" or not isinstance(mixer, SequenceMixer):
            return method(*arguments, **named)
        x, _, context, *_ = arguments
        if (place := (context.kind, context.depth, mixer.path)) in called:
            raise InputError(
                f"A block may call each of its mixers only once, since each has one state, and it "
                f"calls `{mixer.name}` twice. Make a second mixer in the block's `setup`."
            )
        called.add(place)
        index, (y, state) = len(calls), method(*arguments, **named)
        if context.kind == "decoder":
            size = sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(state))
            like = jax.ShapeDtypeStruct(x.shape[:-2], x.dtype)
            calls.insert(
                index,
                MixerCall(context.depth, mixer.path[1:], mixer.clone(parent=None), like, size),
            )
        return y, state

    with nn.intercept_methods(note):
        yield calls
