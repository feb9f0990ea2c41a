"""Sums mod 53: test accuracy rises long after training accuracy has reached 100%.

After Power et al. (2022) and Nanda et al. (2023), with a smaller modulus. Each residue is one
token. The recipe was chosen on seed 100.
"""

from ml_collections import ConfigDict

from arith_jax import default_config


def get_config(modulus: str = "53") -> ConfigDict:
    config = default_config()
    config.update(task="modular", steps=15_000, batch_size=512, checkpoint_every=5_000)
    config.evals_per_decade = 12
    config.options.base = config.options.modulus = int(modulus)
    config.data.update(digits=1, ood_digits=0, train_fraction=0.3)
    config.format.update(operand_digits=1, signs=True)
    config.model.update(layers=1, heads=4, width=64, dropout=0.0)
    config.optimizer.update(learning_rate=2e-3, beta2=0.98, weight_decay=1.0, warmup_steps=10)
    return config
