"""Expert iteration on parity (Tsilivis et al. 2025), with up to 25 bits.

A fifth of the first texts write the running parities, which is too few for a greedy model to
choose them, so it guesses. Each round then trains on the samples that ended right. The model, its
coupled positions and the optimizer are ours. With half the first steps, a seed can miss the running
parities altogether, and then the rounds have nothing to reward.
"""

from typing import Any

from ml_collections import ConfigDict

from arith_jax import default_config


def get_config() -> ConfigDict:
    config = default_config()
    config.update(task="parity", steps=3_000, batch_size=64, eval_every=500, eval_examples=500)
    config.data.update(digits=25, ood_digits=0, test_size=1_000, fresh=True, train_size=1)
    config.format.update(name="running", max_length=25)
    config.options.long_share = 0.2
    config.rounds.update(first_step=2_000, every=200, growth=0.0, problems=8_000, new_share=1.0)
    config.rounds.update(temperature=1.0, filter="correct")
    config.model.update(position="coupled", layers=1, heads=2, width=64, mlp_width=128, dropout=0.0)
    config.model.test_offset_share = 0.0  # As when the recipe was chosen.
    config.model.update(embedding_std=1.0, init_std=0.125)
    config.optimizer.update(name="muon", learning_rate=5e-3, schedule="cosine", final_share=0.1)
    config.optimizer.update(warmup_steps=100, weight_decay=0.0, beta2=0.999)
    config.test.update(lengths="25", examples=1_000)
    return config


def get_sweep() -> list[dict[str, Any]]:
    return [{"seed": seed} for seed in range(3, 6)]  # Seeds 0 to 2 have scored another recipe.
