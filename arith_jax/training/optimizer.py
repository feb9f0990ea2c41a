"""AdamW with clipping and a learning-rate schedule."""

import jax
import jax.numpy as jnp
import optax
from ml_collections import ConfigDict

from arith_jax.training.packing import Apart


def make_optimizer(options: ConfigDict, steps: int, packing: Apart) -> optax.GradientTransformation:
    """For packed weights. Embeddings, biases and norms do not decay."""
    return optax.chain(
        packing.clip(options.clip_norm),
        optax.adamw(
            _schedule(options, steps),
            b1=options.beta1,
            b2=options.beta2,
            **packing.decay(options.weight_decay),
        ),
    )


def _schedule(options: ConfigDict, steps: int) -> optax.Schedule:
    if options.schedule == "cosine":
        rate = optax.cosine_decay_schedule(options.learning_rate, max(steps, 1))
    else:
        rate = optax.constant_schedule(options.learning_rate)

    def warmed_up(step: jax.Array) -> jax.Array:
        return rate(step) * jnp.minimum(1, (step + 1) / max(options.warmup_steps, 1))

    return warmed_up
