"""Qian et al.'s tutor, learned from 15 examples. Takes task=copy|reverse|add and view.

The tape machine does nearly all the work: see docs/environments.md. The recipe was chosen on seeds
100 to 104. With view=short the model sees four tokens and not fifteen, few enough for `certify`.
"""

from ml_collections import ConfigDict

from arith_jax import default_config
from arith_jax.errors import look_up

_VIEWS = {"long": {"layers": 2, "window": 8}, "short": {"layers": 1, "window": 4}}


def get_config(task: str = "copy", view: str = "long") -> ConfigDict:
    config = default_config()
    config.update(task=task, steps=600, batch_size=16, eval_every=200)
    config.data.update(digits=5, ood_digits=10, train_size=15, test_size=200, sampling="lengths")
    config.test.update(lengths="5,1000", examples=32)
    config.format.update(name="tutor", max_length=1_000)
    config.model.update(position="alibi", heads=2, width=32)
    config.model.update(look_up("view", view, _VIEWS))
    config.optimizer.update(learning_rate=3e-3, schedule="cosine")
    return config


def get_sweep(task: str = "") -> list[dict[str, object]]:
    """Without a task, all three."""
    test = {
        "test.lengths": "5,30,80,200,1000",
        "test.alphas": "0.1,0.5,0.8,1",
        "test.examples": 200,
    }
    tasks = [task] if task else ["copy", "reverse", "add"]
    return [{"task": name, "seed": seed, **test} for name in tasks for seed in range(5)]
