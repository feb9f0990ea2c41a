"""Formal languages under tagging, trained to 40 symbols and tested to 256. Takes task and mixer.

The tasks are parity, even_pairs, cycle, modular_expression and group, and the mixers lstm, deltanet
and attention. The lengths and the two layers follow IBM/expressive-sparse-state-space-model and
Benjamin-Walker/structured-linear-cdes. The sizes and the schedule are ours, and no score stops
a run.
"""

from typing import Any

from ml_collections import ConfigDict

from arith_jax import default_config
from arith_jax.errors import look_up

_MIXERS: dict[str, dict[str, Any]] = {
    "lstm": {"position": "none"},
    "deltanet": {"position": "none"},
    "attention": {"position": "rope"},
}


def get_config(task: str = "parity", mixer: str = "lstm") -> ConfigDict:
    config = default_config()
    config.update(task=task, steps=2_000, batch_size=64, eval_every=500, eval_examples=200)
    config.data.update(digits=40, ood_digits=100, sampling="lengths", test_size=500)
    config.data.update(fresh=True, train_size=1, bucket_lengths=True)
    config.format.update(name="tagging", max_length=256)
    config.model.update(mixer=mixer, layers=2, heads=2, width=32, dropout=0.0)
    config.model.update(look_up("mixer", mixer, _MIXERS))
    if mixer == "deltanet":
        config.options.negative_eigenvalues = True
    config.optimizer.update(learning_rate=3e-3, schedule="cosine", weight_decay=0.01)
    config.test.update(lengths="41:257", examples=100)
    return config


def get_sweep() -> list[dict[str, Any]]:
    return [{"seed": seed} for seed in range(3)]
