"""The loss of each target token: cross-entropy, or the function that `loss` names."""

import functools
import inspect
from collections.abc import Callable

import jax
import jax.numpy as jnp
from ml_collections import ConfigDict

from arith_jax.config.lookup import import_named
from arith_jax.config.options import taken_by
from arith_jax.errors import InputError, look_up

Loss = Callable[[jax.Array, jax.Array, jax.Array], jax.Array]
"""The type of a loss function. It takes the logits (VxTxB), the targets (TxB) and the loss mask
(TxB), and returns each target's loss (TxB)."""


def cross_entropy(
    logits_VxTxB: jax.Array, targets_TxB: jax.Array, mask_TxB: jax.Array | None = None
) -> jax.Array:
    """Returns each target's negative log-probability, and 0 for padding."""
    labels = jax.nn.one_hot(targets_TxB, len(logits_VxTxB), axis=0)
    return -(labels * jax.nn.log_softmax(logits_VxTxB, axis=0)).sum(axis=0)


def loss_of(config: ConfigDict) -> Loss:
    """Returns the config's loss. A user's function gets its arrays with the batch first."""
    if ":" not in config.loss:
        return look_up("loss", config.loss, {"cross_entropy": cross_entropy})
    function = import_named("loss", config.loss)
    if not callable(function):
        raise InputError(f"The loss {config.loss} must be a function of the logits and targets.")
    takes_mask = "loss_mask" in inspect.signature(function).parameters
    function = functools.partial(function, **taken_by(function, config.options.to_dict()))

    def loss(logits_VxTxB: jax.Array, targets_TxB: jax.Array, mask_TxB: jax.Array) -> jax.Array:
        mask = {"loss_mask": mask_TxB.T} if takes_mask else {}
        try:
            # Padding becomes a real token, so that no loss has to guard its lookups.
            losses_BxT = jnp.asarray(
                function(logits_VxTxB.T, jnp.maximum(targets_TxB, 0).T, **mask)
            )
        except Exception as error:  # It is the user's code, which may raise anything.
            cause = f"{type(error).__name__}: {str(error).partition(chr(10))[0]}"
            raise InputError(
                f"The loss {config.loss} fails on logits of shape {logits_VxTxB.T.shape}: {cause}"
            ) from error
        if losses_BxT.shape != targets_TxB.T.shape:
            raise InputError(
                f"The loss {config.loss} must give one number for each target, in the shape "
                f"{targets_TxB.T.shape}, not {losses_BxT.shape}. The trainer takes their mean."
            )
        return losses_BxT.T.astype(jnp.float32)

    return loss
