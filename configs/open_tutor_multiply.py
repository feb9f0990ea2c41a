"""Long multiplication in the open tutor: the model does every one-digit product and sum.

One layer sees six tokens, so `certify` can try every view. The recipe was chosen on seeds 100
and 101.
"""

from ml_collections import ConfigDict

from arith_jax import default_config


def get_config() -> ConfigDict:
    config = default_config()
    config.update(task="multiply", steps=3_000, batch_size=16, checkpoint_every=1_000)
    config.update(eval_every=1_000, eval_examples=100)
    config.data.update(digits=5, ood_digits=10, train_size=40_000, test_size=200)
    # Uniform digits meet the greatest carry so seldom that a model may never learn it.
    config.data.update(sampling="lengths", carry_share=0.25, bucket_lengths=True)
    config.test.update(lengths="5,20,100", examples=8)
    config.format.update(name="open_tutor", max_length=100)
    config.model.update(position="rope", layers=1, heads=4, width=64, window=6, dropout=0.0)
    config.optimizer.update(name="muon", learning_rate=5e-3, schedule="cosine", warmup_steps=100)
    return config


def get_sweep() -> list[dict[str, object]]:
    return [{"seed": seed} for seed in range(3)]
