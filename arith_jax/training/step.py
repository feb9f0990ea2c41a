"""The loss of one batch and its gradient, summed over microbatches."""

from typing import NamedTuple, cast

import jax
import jax.numpy as jnp
import numpy as np
import optax

from arith_jax.experiment import Experiment
from arith_jax.inference.inspection import position_ids, token_losses
from arith_jax.nn.layers import Dropout
from arith_jax.runtime import backend, tuning
from arith_jax.types import Params


class Batch(NamedTuple):
    """One device's examples for one training step."""

    prompts_BxP: jax.Array
    targets_BxT: jax.Array
    shares_BxT: jax.Array
    """Each target token's weight in the loss. It is 0 for tokens that the model does not write."""
    seeds_B: jax.Array
    """Each example's seed, for its dropout masks and for positions that are drawn at random."""


def loss_and_gradient(
    experiment: Experiment, params: Params, batch: Batch, dropout: Dropout
) -> tuple[jax.Array, Params]:
    """Returns the weighted sum of the target tokens' losses, and its gradient."""
    (examples, prompt), target = batch.prompts_BxP.shape, batch.targets_BxT.shape[1]
    model = experiment.model(prompt + target - 1)

    @jax.value_and_grad
    def of_microbatch(params: Params, part: Batch) -> jax.Array:
        prompts_PxB, targets_TxB, shares_TxB, seeds_B = (x.T for x in part)
        tokens_LxB = jnp.concatenate([prompts_PxB, targets_TxB[:-1]])
        text = tokens_LxB, position_ids(model, tokens_LxB, prompt, seeds_B), target
        logits = model.apply({"params": params}, *text, dropout.replace(seeds_B=seeds_B))
        losses_TxB = token_losses(cast(jax.Array, logits), targets_TxB)
        return jnp.where(shares_TxB > 0, shares_TxB * losses_TxB, 0).sum()

    count = microbatch_count(experiment, examples, prompt + target - 1)
    if count == 1:
        return of_microbatch(params, batch)

    def add(total: tuple[jax.Array, Params], part: Batch) -> tuple[tuple[jax.Array, Params], None]:
        return optax.tree.add(total, of_microbatch(params, part)), None

    # The last microbatch is filled up with the first examples again, which there have no weight.
    rows = np.arange(examples + -examples % count).reshape(count, -1)
    parts = Batch(*(x[rows % examples] for x in batch))
    parts = parts._replace(shares_BxT=parts.shares_BxT * (rows < examples)[..., None])
    return jax.lax.scan(add, (jnp.float32(0), optax.tree.zeros_like(params)), parts)[0]


def microbatch_count(experiment: Experiment, examples: int, tokens: int) -> int:
    """Returns into how many parts a device cuts its batch, so that each stays in a CPU's cache.

    A pretrained model's batch stays whole, since a sum of its gradients would take gigabytes.
    """
    if experiment.source.pretrained or not backend.on_cpu():
        return 1
    # Each microbatch reads all the weights, so a wider model needs more tokens to pay for that.
    fitting = max(tuning.MICROBATCH_TOKENS, 3 * experiment.shape.width) // tokens
    in_lanes = tokens <= tuning.LONGEST_TRAINED_IN_LANES
    size = max(1 << fitting.bit_length() >> 1, tuning.MIN_MICROBATCH_IN_LANES if in_lanes else 1)
    return -(-examples // size)
