"""Packs a model's weights into a few large arrays, called bundles, for the optimizer.

The optimizer and the sum over devices then take a few operations in all, instead of a few for each
array, so a training step compiles much sooner and runs faster. A large or pretrained model's
weights stay unflattened, since splitting and joining so many weights costs more than it saves. The
weights also stay unflattened under a user's optimizer, since it may need their shapes.
"""

import collections
import itertools
from collections.abc import Iterable
from typing import Any

import jax.numpy as jnp
import optax
from flax import traverse_util

from arith_jax.types import Params

Path = tuple[str, ...]
"""The keys that lead to an array in nested dictionaries."""

_VECTOR = "vector"
"""The name of the bundle that joins arrays of any shapes, end to end."""


class Unflattened:
    """Leaves the weights as the tree that the model reads."""

    def __init__(self, like: Params) -> None:
        self.linear = traverse_util.path_aware_map(lambda path, _: path[-1] == "kernel", like)
        """A mask with the weights' tree structure, which is True for linear layers' kernels."""

    def pack(self, tree: Params, paths: Iterable[Path] | None = None) -> Any:
        return tree

    def unpack(self, packed: Any) -> Params:
        return packed

    def hidden_axes(self, path: Path) -> tuple[int, int] | None:
        """Returns the input and output axes of a packed array that holds blocks' linear layers.

        Returns None if `path` leads to any other packed array.
        """
        return (1, 0) if _is_hidden(path) else None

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


class Bundled(Unflattened):
    """Joins the weights into bundles. `members` has the paths of the weights in each bundle.

    The bundle `_VECTOR` has one axis. Every other bundle stacks arrays of one shape.
    """

    def __init__(self, like: Params, members: dict[str, list[Path]]) -> None:
        super().__init__(like)
        self._like, self._members = traverse_util.flatten_dict(like), members

    def pack(self, tree: Params, paths: Iterable[Path] | None = None) -> Any:
        """Packs the weights, or with `paths` an optimizer's state that has arrays like them.

        `paths` lists the arrays of the packed state. NumPy arrays give NumPy bundles, and JAX
        arrays JAX bundles. `unpack` also returns the kind of array that it is given.
        """
        leaves = traverse_util.flatten_dict(tree)

        def packed(path: Path) -> Any:
            if path[-1] not in self._members:
                return leaves[path]
            parts = [leaves[path[:-1] + member] for member in self._members[path[-1]]]
            xp = parts[0].__array_namespace__()
            if path[-1] == _VECTOR:
                return xp.concatenate([x.ravel() for x in parts])
            return xp.stack(parts)

        wanted = [(name,) for name in self._members] if paths is None else paths
        return traverse_util.unflatten_dict({path: packed(path) for path in wanted})

    def unpack(self, packed: Any) -> Params:
        """Cuts every bundle in `packed` into its members, and leaves the other arrays alone."""
        leaves = {}
        for path, x in traverse_util.flatten_dict(packed).items():
            if path[-1] not in self._members:
                leaves[path] = x
                continue
            members = self._members[path[-1]]
            *cuts, _ = itertools.accumulate(self._like[member].size for member in members)
            parts = x.__array_namespace__().split(x.ravel(), cuts)
            for member, part in zip(members, parts, strict=True):
                leaves[path[:-1] + member] = part.reshape(self._like[member].shape)
        return traverse_util.unflatten_dict(leaves)


class OneVector(Bundled):
    """Joins the weights into one vector for AdamW, with those of linear layers first."""

    def __init__(self, like: Params) -> None:
        leaves = traverse_util.flatten_dict(like)
        super().__init__(like, {_VECTOR: sorted(leaves, key=lambda x: (x[-1] != "kernel", x))})
        self._decayed = sum(x.size for path, x in leaves.items() if path[-1] == "kernel")

    def decay(self, rate: float) -> optax.GradientTransformation:
        def decayed(x: Any, weights: Any) -> Any:
            return x + jnp.pad(rate * weights[: self._decayed], (0, len(x) - self._decayed))

        return optax.stateless_with_tree_map(decayed)

    def clip(self, most: float) -> optax.GradientTransformation:
        return optax.clip_by_global_norm(most)


class Stacks(Bundled):
    """Stacks the blocks' linear layers by shape for Muon, and joins the other weights in a vector.

    Muon then orthogonalizes each stack with batched matrix products.
    """

    def __init__(self, like: Params) -> None:
        members = collections.defaultdict(list)
        for path, x in sorted(traverse_util.flatten_dict(like).items()):
            members[f"stack of {x.shape}" if _is_hidden(path) else _VECTOR].append(path)
        super().__init__(like, dict(members))

    def hidden_axes(self, path: Path) -> tuple[int, int] | None:
        return None if path == (_VECTOR,) else (2, 1)


def _is_hidden(path: Path) -> bool:
    """Returns whether `path` leads to the kernel of a linear layer inside a block."""
    return path[0].startswith(("block_", "encoder_")) and path[-1] == "kernel"
