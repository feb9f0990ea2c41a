"""A sweep of Qian et al.'s methods, from plain text to the tutor. Takes size=cpu|paper.

All get one model and optimiser: an encoder-decoder with T5's attention, trained from scratch.
"""

from typing import Any

from ml_collections import ConfigDict

from arith_jax import InputError, default_config
from arith_jax.methods import TUTOR_EXAMPLES, method_keys, papers_keys

METHODS = {
    "copy": ["plain", "plain+ordered", "plain+random", "references", "tutor"],
    "reverse": ["plain", "plain+ordered", "plain+random", "fine_steps", "references", "tutor"],
    "add": ["plain", "plain+random", "coarse_steps", "fine_steps", "references", "calls", "tutor"],
}
# For each task: the training length, the training problems, and the tested lengths.
CPU_DATA = {
    "copy": (5, 10_000, "5,6,10,80"),
    "reverse": (5, 10_000, "5,6,10,30"),
    "add": (3, 10_000, "3,4,6,30"),
}


def get_config(size: str = "cpu") -> ConfigDict:
    if size not in ("cpu", "paper"):
        raise InputError(f"The size of compare_methods is cpu or paper, not {size!r}.")
    config = default_config()
    config.update(batch_size=16, eval_examples=200)
    config.data.update(sampling="lengths", test_size=200)
    config.model.update(architecture="encoder_decoder", position="t5")
    if size == "cpu":
        config.update(eval_every=500, checkpoint_every=2_000)
        config.test.examples = 64
        config.model.update(layers=2, heads=4, width=48, dropout=0.0)
        config.optimizer.update(learning_rate=3e-3, schedule="cosine", warmup_steps=100)
    else:
        config.update(eval_every=1_250, checkpoint_every=6_250)
        config.model.update(layers=12, heads=12, width=768)
        config.optimizer.update(learning_rate=5e-5, beta2=0.999, weight_decay=0.0)
    config.update_from_flattened_dict(_settings("copy", "plain", size))
    return config


def get_sweep(size: str = "cpu") -> list[dict[str, Any]]:
    return [
        _settings(task, method, size) | {"seed": seed}
        for task, methods in METHODS.items()
        for method in methods
        for seed in range(3)
    ]


def _settings(task: str, method: str, size: str) -> dict[str, Any]:
    keys, tutored = method_keys(task, method), method == "tutor"
    if size == "paper":
        return keys | {"data.digits": 5, "data.ood_digits": 6} | papers_keys(task, tutored)
    digits, examples, lengths = CPU_DATA[task]
    return keys | {
        "format.max_length": int(lengths.rpartition(",")[2]),
        "data.digits": digits,
        "data.ood_digits": digits + 1,
        "data.train_size": TUTOR_EXAMPLES if tutored else examples,
        "test.lengths": lengths,
        "steps": 1_000 if tutored else 3_500,
    }
