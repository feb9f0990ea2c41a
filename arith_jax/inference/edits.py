"""A user's changes to a model's activations and weights, checked before anything is scored."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import traverse_util

from arith_jax.errors import InputError
from arith_jax.experiment import Experiment
from arith_jax.inference.activations import activation_shapes, batch_first, batch_last, is_pattern
from arith_jax.models.context import Hook, Hooks
from arith_jax.models.tokens import Tokens
from arith_jax.types import Params

Edit = Callable[..., Any]
"""The type of a user's function that takes an activation with the batch first, and returns its
replacement. It also gets position ids if it has a parameter `positions` or `key_positions`."""
_TRIAL_BATCH, _TRIAL_TOKENS = 3, 67


def edited_hooks(experiment: Experiment, edits: Mapping[str, Edit]) -> Hooks:
    """Returns hooks that make the edits, after any hooks that the experiment has."""
    shapes, hooks = activation_shapes(experiment, 2, 2), {}
    for name, edit in edits.items():
        if name not in shapes:
            raise InputError(f"Unknown activation {name!r}. This model has: {', '.join(shapes)}.")
        if not callable(edit):
            raise InputError(f"The edit of {name} must be a function, such as lambda x: 0 * x.")
        _require_local(name, edit, shapes[name])
        hooks[name] = _hook(name, edit, experiment.hooks(name))
    return lambda name: hooks.get(name) or experiment.hooks(name)


def edited_params(params: Params, changes: Mapping[str, Any]) -> Params:
    """Returns the weights with the changes made.

    `changes` holds some or all of the weights, nested or under names such as `head/kernel`.
    """
    if not isinstance(changes, Mapping):
        raise InputError("`params` takes a dictionary like `Run.params`, or a part of one.")
    weights = traverse_util.flatten_dict(params, sep="/")
    for name, given in traverse_util.flatten_dict(dict(changes), sep="/").items():
        if name not in weights:
            raise InputError(f"Unknown weights {name!r}. This model has: {', '.join(weights)}.")
        if np.shape(given) != weights[name].shape:
            raise InputError(
                f"The weights {name} have the shape {weights[name].shape}, not {np.shape(given)}."
            )
        weights[name] = np.array(given, np.float32)
        if not np.isfinite(weights[name]).all():
            raise InputError(f"The new weights {name} hold NaN or infinity.")
    return traverse_util.unflatten_dict(weights, sep="/")


def _hook(name: str, edit: Edit, earlier: Hook | None) -> Hook:
    def hook(x: jax.Array, tokens: Tokens, keys: Tokens | None) -> jax.Array:
        x = earlier(x, tokens, keys) if earlier else x
        positions = (t.positions_LxB.T for t in (tokens, keys or tokens))
        return batch_last(name, _applied(name, edit, batch_first(name, x), *positions))

    return hook


def _applied(name: str, edit: Edit, x: jax.Array, *positions: jax.Array) -> jax.Array:
    offered = dict(zip(("positions", "key_positions"), positions, strict=True))
    try:
        taken = inspect.signature(edit).parameters
        result = jnp.asarray(edit(x, **{key: ids for key, ids in offered.items() if key in taken}))
    except Exception as error:  # It is the user's code, which may raise anything.
        cause = str(error).partition("\n")[0].rstrip(".")
        raise InputError(
            f"The edit of {name} fails on an array of shape {x.shape}: {cause}. It must use "
            "jax.numpy, and take any number of problems and tokens."
        ) from error
    if result.shape != x.shape:
        raise InputError(f"The edit of {name} gives the shape {result.shape} for {x.shape}.")
    return result.astype(x.dtype)


def _require_local(name: str, edit: Edit, shape: tuple[int, ...]) -> None:
    """Raises `InputError` if an edit depends on other tokens or examples, or on a token's index.

    Generation passes an edit a few tokens at a time, in any batch, and the result must not depend
    on that. So this check applies the edit to a random array and to parts of it, and compares.
    """
    rng, pattern = np.random.default_rng(0), is_pattern(name)
    sizes = (shape[1], _TRIAL_TOKENS, _TRIAL_TOKENS) if pattern else (_TRIAL_TOKENS, *shape[2:])
    x = jnp.asarray(rng.random((_TRIAL_BATCH, *sizes), np.float32))
    positions = jnp.tile(jnp.arange(_TRIAL_TOKENS), (_TRIAL_BATCH, 1))

    @jax.jit
    def whole_and_parts(x: jax.Array, positions: jax.Array) -> list[tuple[jax.Array, jax.Array]]:
        whole, pairs = _applied(name, edit, x, positions, positions), []
        every, last, but_last = slice(None), slice(-1, None), slice(-1)
        # An index may count from either end, so each part lacks one end of the batch or the text.
        for rows, tokens in (
            (slice(1, None), every),
            (but_last, every),
            (every, last),
            (every, but_last),
        ):
            keys = slice(None, None, -1)  # A cache holds its keys in any order.
            part = (rows, slice(None), tokens, keys) if pattern else (rows, tokens)
            ids = positions[rows, tokens], positions[rows, keys]
            pairs.append((whole[part], _applied(name, edit, x[part], *ids)))
        shifted = (*[slice(None)] * (1 + pattern), slice(1, None))
        return [
            *pairs,
            (whole[shifted], _applied(name, edit, x[shifted], positions[:, 1:], positions)),
        ]

    for expected, found in whole_and_parts(x, positions):
        if not np.allclose(expected, found, rtol=1e-3, atol=1e-4, equal_nan=True):
            raise InputError(
                f"The edit of {name} depends on a token's index or on other tokens, and generation "
                "gives it a few at a time. To choose tokens, add the argument `positions`, as in "
                "lambda x, positions: jnp.where(positions[..., None] == 3, 0, x). A pattern's edit "
                "may take `key_positions` too."
            )
