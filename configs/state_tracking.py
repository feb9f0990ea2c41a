"""Formal languages under tagging, trained to 40 symbols and tested to 256. Takes task and mixer.

The tasks are parity, even_pairs, cycle, modular_expression and group, and the mixers lstm, deltanet
and attention. The lengths follow IBM/expressive-sparse-state-space-model. The model and the
optimizer are ours, and no score stops a run. They were chosen on seeds 100 to 104, at the lengths
64, 128 and 256. The high rate matters: at 0.01, an LSTM fits the cycle but fails on longer walks.
"""

from typing import Any

from ml_collections import ConfigDict

from arith_jax import default_config
from arith_jax.errors import look_up

_MIXERS: dict[str, dict[str, Any]] = {
    "lstm": {"steps": 12_000, "model.position": "none", "model.layers": 1},
    "deltanet": {"steps": 4_000, "model.position": "none", "model.layers": 1},
    "attention": {
        "steps": 4_000,
        "model.position": "rope",
        "model.layers": 2,
        "model.mlp_width": 128,
    },
}


def get_config(task: str = "parity", mixer: str = "lstm") -> ConfigDict:
    config = default_config()
    config.update(task=task, batch_size=16, eval_examples=100)
    config.update(eval_every=1_000, checkpoint_every=4_000)
    config.data.update(digits=40, ood_digits=100, test_size=500, fresh=True, train_size=1)
    config.format.update(name="tagging", max_length=256)
    config.model.update(mixer=mixer, heads=2, width=32, mlp_width=16, dropout=0.0)
    config.model.update(embedding_std=1.0, init_std=0.18)
    config.update_from_flattened_dict(look_up("mixer", mixer, _MIXERS))
    if mixer == "deltanet":
        config.options.negative_eigenvalues = True
    config.optimizer.update(name="muon", learning_rate=0.03, schedule="cosine", weight_decay=0.2)
    config.test.update(lengths="41:257", examples=100)
    return config


def get_sweep() -> list[dict[str, Any]]:
    return [{"seed": seed} for seed in range(3)]
