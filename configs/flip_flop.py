"""Flip-flop (Liu et al. 2023) for four position schemes, with one layer and with two.

The width, the heads and the three mixes of instructions are those of PaTH's Table 1 (Yang et al.
2025). Alpha is the share of `ignore`: training has 0.8, and tests also have 0.98 and 0.1. The
length and the optimizer are ours. They were chosen on seed 100.
"""

from typing import Any

from ml_collections import ConfigDict

from arith_jax import default_config

SCHEMES = "rope", "forgetting", "stick_breaking", "path"


def get_config() -> ConfigDict:
    config = default_config()
    config.update(task="flip_flop", steps=1_000, batch_size=16, eval_every=500, eval_examples=100)
    config.data.update(digits=127, ood_digits=0, alpha=0.8, sampling="lengths", test_size=500)
    config.data.update(fresh=True, train_size=1, bucket_lengths=True)
    config.format.update(name="tagging", max_length=127)
    config.model.update(position="path", layers=1, heads=2, width=64, mlp_width=128, dropout=0.0)
    config.model.update(embedding_std=1.0, init_std=0.125)
    config.optimizer.update(name="muon", learning_rate=5e-3, schedule="cosine", warmup_steps=100)
    config.optimizer.update(weight_decay=0.0, beta2=0.999)
    config.test.update(lengths="127", alphas="0.8,0.98,0.1", examples=1_000)
    return config


def get_sweep() -> list[dict[str, Any]]:
    return [
        {"model.position": scheme, "model.layers": layers, "seed": seed}
        for scheme in SCHEMES
        for layers in (1, 2)
        for seed in range(3)
    ]
