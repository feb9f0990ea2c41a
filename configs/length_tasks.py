"""Huang et al.'s tasks and recipe. Takes task=majority|unique_copy|sort|parity and stop.

From github.com/lacoco-lab/length_generalization, commit b39b743: a GPT-2 on fresh problems of up
to 50 symbols, with positions that start at random, tested to 150. Its text and vocabulary also
fit the models that they published, for `import`. With stop=early, training ends as theirs does,
once a validation set is all correct.
"""

from typing import Any

from ml_collections import ConfigDict

from arith_jax import default_config
from arith_jax.errors import look_up

# Layers, heads, width and rate.
_MODELS = {
    "majority": (1, 1, 16, 1e-3),
    "unique_copy": (2, 1, 64, 1e-3),
    "sort": (1, 2, 256, 1e-4),
    "parity": (4, 2, 256, 1e-4),
}
_STOPS: dict[str, dict[str, Any]] = {
    "last": {},
    "early": {"enabled": True, "accuracy": 1.0, "invariance": 0.0, "examples": 2_000},
}


def get_config(task: str = "majority", stop: str = "last") -> ConfigDict:
    layers, heads, width, rate = look_up("task", task, _MODELS)
    config = default_config()
    config.update(task=task, steps=30_000, eval_every=3_000, checkpoint_every=3_000)
    config.options.random_start = True
    if task == "sort":
        config.options.update(symbol_count=150, distinct=True)
    config.data.update(digits=50, ood_digits=100, sampling="lengths", test_size=500)
    config.data.update(fresh=True, train_size=1, bucket_lengths=True)
    config.format.update(name="template", template="<bos> x <sep> y <eos>", max_length=150)
    config.format.vocabulary = "... <bos> <sep> <eos> <pad>"
    config.model.update(layers=layers, heads=heads, width=width, tied_head=True, dropout=0.0)
    config.optimizer.update(learning_rate=rate, schedule="linear", weight_decay=0.01, beta2=0.999)
    config.early_stop.update(look_up("stop", stop, _STOPS))
    config.test.lengths = "25,50,75,100,110,120,130,140,150"
    return config


def get_sweep() -> list[dict[str, Any]]:
    return [{"seed": seed} for seed in range(3)]
