"""The equivalence effect in minutes: trains, then scores a sample of the lattice.

This is not the paper's recipe: it was tuned, on seeds 100 to 114, to show the effect every time.
The data and the format are the paper's. It takes the same variants as equivalence_add.
"""

from ml_collections import ConfigDict

from arith_jax import default_config
from arith_jax.variants import varied


def get_config(variant: str = "none") -> ConfigDict:
    config = default_config()
    config.steps = 12_000
    config.checkpoint_every = 2_000
    config.lattice_sample = 200_000
    # Many narrow heads and a high rate get the loss off its early plateau.
    config.model.layers = 2
    config.model.heads = 12
    config.optimizer.learning_rate = 1e-2
    config.optimizer.schedule = "cosine"
    config.optimizer.warmup_steps = 100
    # With less decay, some seeds add correctly but stay sensitive to the thousands digit.
    config.optimizer.weight_decay = 0.6
    return varied(config, variant)
