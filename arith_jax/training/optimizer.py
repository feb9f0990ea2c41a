"""The optimizer that a config names, with clipping and a learning-rate schedule."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import optax
from flax import traverse_util

from arith_jax.config.lookup import import_named
from arith_jax.config.options import taken_by
from arith_jax.errors import InputError, look_up
from arith_jax.training.packing import Unflattened

Hyperparameters = Any
"""The optimizer's settings: `config.optimizer`, or an object with the same attributes."""


def make_optimizer(
    options: Hyperparameters, steps: int, packing: Unflattened, own: Mapping[str, Any]
) -> optax.GradientTransformationExtraArgs:
    """Returns the optimizer that `options` names, with gradient clipping and a rate schedule.

    The optimizer's `update` takes two extra arguments: the step's number as `step`, and the loss as
    `value`. `own` is `config.options`, whose values are offered to a user's optimizer function as
    keyword arguments.
    """
    name = options.name
    users = functools.partial(_users, own)
    build = users if ":" in name else look_up("optimizer", name, _BUILT_IN)
    return optax.chain(
        packing.clip(options.clip_norm), build(options, schedule(options, steps), packing)
    )


def schedule(options: Hyperparameters, steps: int) -> optax.Schedule:
    """Returns the function from a step's number to its learning rate."""
    peak, final_share = options.learning_rate, options.final_share
    if options.schedule == "cosine":
        rate = optax.cosine_decay_schedule(peak, max(steps, 1), final_share)
    elif options.schedule == "linear":
        rate = optax.linear_schedule(peak, peak * final_share, max(steps, 1))
    else:
        rate = optax.constant_schedule(peak)

    def warmed_up(step: jax.Array) -> jax.Array:
        return rate(step) * jnp.minimum(1, (step + 1) / jnp.maximum(options.warmup_steps, 1))

    return warmed_up


def _adamw(
    options: Hyperparameters, rate: optax.Schedule, packing: Unflattened
) -> optax.GradientTransformation:
    """Returns the equivalent of `optax.adamw`, with the learning rate taken from `step`.

    `optax.adamw` keeps a separate step count for its schedule, which checkpoints do not hold.
    """

    def descend(updates: Any, state: Any, params: Any, step: jax.Array, **_: Any) -> Any:
        return optax.tree.scale(-rate(step), updates), state

    return optax.chain(
        optax.scale_by_adam(options.beta1, options.beta2),
        packing.decay(options.weight_decay),
        optax.GradientTransformationExtraArgs(lambda _: optax.EmptyState(), descend),
    )


def _muon(
    options: Hyperparameters, rate: optax.Schedule, packing: Unflattened
) -> optax.GradientTransformation:
    """Returns Muon (Jordan et al. 2024) for the blocks' linear layers, and AdamW for the rest."""

    def axes(path: Any, _: Any) -> optax.contrib.MuonDimensionNumbers | None:
        hidden = packing.hidden_axes(path)
        return optax.contrib.MuonDimensionNumbers(*hidden) if hidden else None

    return optax.contrib.muon(
        rate,
        weight_decay=options.weight_decay,
        adam_b1=options.beta1,
        adam_b2=options.beta2,
        muon_weight_dimension_numbers=functools.partial(traverse_util.path_aware_map, axes),
        # Updates then have the size of AdamW's, whose rates carry over (Liu et al. 2025).
        consistent_rms=0.2,
    )


def _users(
    own: Mapping[str, Any], options: Hyperparameters, rate: optax.Schedule, packing: Unflattened
) -> optax.GradientTransformation:
    function = import_named("optimizer", options.name)
    offered = {
        "b1": options.beta1,
        "b2": options.beta2,
        "weight_decay": options.weight_decay,
        "mask": packing.linear,
        "weight_decay_mask": packing.linear,
    }
    made = function(rate, **taken_by(function, {**offered, **own}))
    if not isinstance(made, optax.GradientTransformation):
        raise InputError(
            f"The optimizer {options.name} must return an optax.GradientTransformation, not "
            f"{type(made).__name__}."
        )
    return made


_BUILT_IN: dict[str, Callable[..., optax.GradientTransformation]] = {"adamw": _adamw, "muon": _muon}
