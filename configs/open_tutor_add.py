"""A tutor that only moves heads: the model does each one-digit sum and keeps the carry itself.

The recipe was chosen on seeds 100 to 103.
"""

from ml_collections import ConfigDict

from arith_jax import default_config


def get_config() -> ConfigDict:
    config = default_config()
    config.update(steps=4_000, batch_size=32, checkpoint_every=2_000)
    config.data.update(digits=5, ood_digits=10, train_size=20_000, test_size=1_000)
    config.data.update(sampling="lengths", carry_share=0.25)
    config.test.update(lengths="5,1000", examples=32)
    config.format.update(name="open_tutor", max_length=1_000)
    # Two layers that each look 4 tokens back see less than two columns.
    config.model.update(position="rope", layers=2, heads=4, width=48, window=5, dropout=0.0)
    config.optimizer.update(learning_rate=5e-3, schedule="cosine", warmup_steps=100)
    return config


def get_sweep() -> list[dict[str, object]]:
    test = {"test.lengths": "5,30,200,1000", "test.alphas": "0.1,0.5,1", "test.examples": 200}
    return [{"seed": seed, **test} for seed in range(5)]
