"""Packs all of a model's weights into one vector, for the optimizer.

AdamW and the sum over devices then take a few operations in all, instead of a few for each array,
so a training step compiles much sooner. A large or pretrained model's weights stay unflattened,
since splitting and joining so many weights costs more than it saves. The weights also stay
unflattened under any optimizer but AdamW, since it may need their shapes.
"""

import itertools
from typing import Any

import jax.numpy as jnp
import optax
from flax import traverse_util

from arith_jax.types import Params


class Unflattened:
    """Leaves the weights as the tree that the model reads."""

    def __init__(self, like: Params) -> None:
        self.linear = traverse_util.path_aware_map(lambda path, _: path[-1] == "kernel", like)
        """A mask with the weights' tree structure, which is True for linear layers' kernels."""

    def pack(self, params: Params) -> Any:
        return params

    def unpack(self, packed: Any) -> Params:
        return packed

    def decay(self, rate: float) -> optax.GradientTransformation:
        """Returns weight decay on linear layers alone."""
        return optax.add_decayed_weights(rate, self.linear)

    def clip(self, most: float) -> optax.GradientTransformation:
        """Returns gradient clipping to a global norm of `most`.

        It clips as `optax.clip_by_global_norm` does, but without a division for every weight.
        """
        return optax.stateless(
            lambda x, _: optax.tree.scale(jnp.minimum(1, most / optax.tree.norm(x)), x)
        )


class Packing(Unflattened):
    """Joins the weights into one vector, with those of linear layers first."""

    def __init__(self, like: Params) -> None:
        super().__init__(like)
        leaves = traverse_util.flatten_dict(like)
        paths = sorted(leaves, key=lambda path: (path[-1] != "kernel", path))
        self._shapes = {path: leaves[path].shape for path in paths}
        *self._cuts, self._size = itertools.accumulate(leaves[path].size for path in paths)
        self._decayed = sum(leaves[path].size for path in paths if path[-1] == "kernel")

    def decay(self, rate: float) -> optax.GradientTransformation:
        linear, others = slice(self._decayed), (0, self._size - self._decayed)
        return optax.stateless(lambda x, weights: x + jnp.pad(rate * weights[linear], others))

    def clip(self, most: float) -> optax.GradientTransformation:
        return optax.clip_by_global_norm(most)

    def pack(self, params: Params) -> Any:
        """Packs the weights into one vector.

        NumPy arrays give a NumPy vector, and JAX arrays a JAX vector. `unpack` also returns the
        kind of array that it is given.
        """
        leaves = traverse_util.flatten_dict(params)
        parts = [leaves[path].ravel() for path in self._shapes]
        return parts[0].__array_namespace__().concatenate(parts)

    def unpack(self, packed: Any) -> Params:
        parts = zip(
            self._shapes.items(),
            packed.__array_namespace__().split(packed, self._cuts),
            strict=True,
        )
        return traverse_util.unflatten_dict({path: x.reshape(shape) for (path, shape), x in parts})
