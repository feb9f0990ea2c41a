"""All of a model's weights as one vector.

The optimiser and the sum over devices are then a few operations, not a few for each array, so a
training step compiles much sooner.
"""

import itertools
from typing import Any

import numpy as np
from flax import traverse_util

from arith_jax.decode import Params


class Packing:
    def __init__(self, like: Params) -> None:
        leaves = traverse_util.flatten_dict(like)
        paths = sorted(leaves, key=lambda path: (path[-1] != "kernel", path))
        self._shapes = {path: leaves[path].shape for path in paths}
        *self._cuts, self.size = itertools.accumulate(leaves[path].size for path in paths)
        self.linear = sum(leaves[path].size for path in paths if path[-1] == "kernel")
        """How many weights belong to linear layers. They come first."""

    def pack(self, params: Params) -> np.ndarray:
        leaves = traverse_util.flatten_dict(params)
        return np.concatenate([np.ravel(leaves[path]) for path in self._shapes])

    def unpack(self, vector: Any) -> Params:
        """A NumPy vector gives NumPy arrays, and a JAX vector JAX arrays."""
        parts = zip(
            self._shapes.items(),
            vector.__array_namespace__().split(vector, self._cuts),
            strict=True,
        )
        return traverse_util.unflatten_dict({path: x.reshape(shape) for (path, shape), x in parts})
