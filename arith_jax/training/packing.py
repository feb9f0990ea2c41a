"""All of a model's weights as one vector.

The optimiser and the sum over devices are then a few operations, not a few for each array, so a
training step compiles much sooner. Heavy weights stay apart: cutting and joining them costs more.
"""

import itertools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import traverse_util

from arith_jax.types import Params


class Apart:
    """Packs nothing."""

    def __init__(self, like: Params) -> None:
        self._like = like

    def zeros(self) -> Params:
        return jax.tree.map(lambda x: np.zeros(x.shape, np.float32), self._like)

    def pack(self, params: Params) -> Any:
        return jax.tree.map(np.array, params)

    def unpack(self, packed: Any) -> Params:
        return packed

    def decay(self, rate: float) -> dict[str, Any]:
        """AdamW's arguments, for linear layers alone to decay."""
        linear = traverse_util.path_aware_map(lambda path, _: path[-1] == "kernel", self._like)
        return {"weight_decay": rate, "mask": linear}

    def clip(self, most: float) -> optax.GradientTransformation:
        """As optax's, whose division XLA would write out for every weight."""
        return optax.stateless(
            lambda x, _: optax.tree.scale(jnp.minimum(1, most / optax.tree.norm(x)), x)
        )


class Packing(Apart):
    def __init__(self, like: Params) -> None:
        super().__init__(like)
        leaves = traverse_util.flatten_dict(like)
        paths = sorted(leaves, key=lambda path: (path[-1] != "kernel", path))
        self._shapes = {path: leaves[path].shape for path in paths}
        *self._cuts, self.size = itertools.accumulate(leaves[path].size for path in paths)
        self.linear = sum(leaves[path].size for path in paths if path[-1] == "kernel")
        """How many weights belong to linear layers. They come first."""

    def decay(self, rate: float) -> dict[str, Any]:
        return {"weight_decay": jnp.where(jnp.arange(self.size) < self.linear, rate, 0)}

    def clip(self, most: float) -> optax.GradientTransformation:
        return optax.clip_by_global_norm(most)

    def pack(self, params: Params) -> np.ndarray:
        leaves = traverse_util.flatten_dict(params)
        return np.concatenate([np.ravel(leaves[path]) for path in self._shapes])

    def unpack(self, packed: Any) -> Params:
        """A NumPy vector gives NumPy arrays, and a JAX vector JAX arrays."""
        parts = zip(
            self._shapes.items(),
            packed.__array_namespace__().split(packed, self._cuts),
            strict=True,
        )
        return traverse_util.unflatten_dict({path: x.reshape(shape) for (path, shape), x in parts})
