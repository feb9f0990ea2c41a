"""Addition that holds at 1,000 digits after training on 5, with the `column` scheme.

The scheme is told which digits share a column: see docs/positions.md. The recipe was chosen on
seeds 100 to 102.
"""

from ml_collections import ConfigDict

from arith_jax import default_config


def get_config() -> ConfigDict:
    config = default_config()
    config.steps = 16_000
    config.checkpoint_every = 4_000
    config.eval_every = 1_000
    config.data.update(digits=5, ood_digits=10, train_size=200_000, test_size=1_000)
    # Random operands almost never pass a carry on through several columns.
    config.data.update(sampling="lengths", carry_share=0.25)
    config.test.update(lengths="5,30,200,1000", examples=32)
    # Without the blank, all that the model sees at the top of 99...9 + 99...9 is nines.
    config.format.update(name="aligned", blank_column=True, max_length=1_000)
    config.model.update(position="column", layers=1, heads=4, width=64, dropout=0.0)
    config.optimizer.update(learning_rate=1e-2, schedule="cosine", warmup_steps=100)
    return config


def get_sweep() -> list[dict[str, object]]:
    return [{"seed": seed, "test.examples": 400} for seed in range(5)]
