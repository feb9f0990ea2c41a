"""Carries a mixer's state round a block, so that the block's own code is only equations."""

import dataclasses
from typing import Any

import jax
from flax import linen as nn

from arith_jax.models.context import Context
from arith_jax.models.mixer import SequenceMixer


@dataclasses.dataclass
class Carrier:
    """Hands the state to the mixer during one call of a block, and collects the new one."""

    state: Any
    output: jax.Array | None = None
    """The mixer's output for all tokens, once it has run."""
    used: bool = False

    def through(self, mixer: SequenceMixer, x_DxLxB: jax.Array, context: Context) -> jax.Array:
        """Returns the mixer's output for these tokens."""
        if self.used:
            raise ValueError("A block may call its attention only once: it has one cache.")
        self.used = True
        if self.output is not None:
            return mixer.last_outputs(x_DxLxB, self.output, self.state, context)
        self.output, self.state = mixer.mix(x_DxLxB, self.state, context)
        return self.output


def apply_block(
    block: nn.Module, x_DxLxB: jax.Array, state: Any, context: Context, last: int | None
) -> tuple[jax.Array, Any]:
    """Returns a block's output, for all tokens or the `last` ones, and its mixer's new state."""
    if context.remat:
        return _rematerialized(block, x_DxLxB, context, last), None
    carrier = Carrier(state)
    output = block(x_DxLxB, context._replace(carrier=carrier))
    if last is not None and last < x_DxLxB.shape[1]:
        # The earlier tokens were needed only by the mixer, so XLA drops the rest of the call above.
        # Any block is trimmed in this way, without knowing of it.
        queries, again = (
            context.queries.pick(slice(-last, None)),
            Carrier(carrier.state, carrier.output),
        )
        output = block(x_DxLxB[:, -last:], context._replace(queries=queries, carrier=again))
    return output, carrier.state


def _rematerialized(
    block: nn.Module, x_DxLxB: jax.Array, context: Context, last: int | None
) -> jax.Array:
    """Applies the block so that its gradient computes its activations again. It keeps no state."""
    # Flax lets no bound module into a transformation.
    (block, weights), (scheme, scheme_weights) = block.unbind(), context.scheme.unbind()

    def forward(x: jax.Array) -> jax.Array:
        inner = context._replace(scheme=scheme.bind(scheme_weights), remat=False)
        return apply_block(block.bind(weights), x, None, inner, last)[0]

    return jax.checkpoint(forward)(x_DxLxB)
