"""Qian et al.'s few-shot prompts, with no training. Takes model=gpt2|endpoint, task and method.

As a sweep, it has every task and method that is not named. GPT-2's context sets the lengths.
"""

from typing import Any

from ml_collections import ConfigDict

from arith_jax import InputError, default_config
from arith_jax.methods import TUTOR_EXAMPLES, method_keys

METHODS = {
    "copy": ["plain", "tutor"],
    "reverse": ["plain", "tutor"],
    "add": ["plain", "coarse_steps", "fine_steps", "calls", "tutor"],
}
LENGTHS = {"copy": "5,20", "reverse": "5,10", "add": "2,5"}
EXAMPLES = 4


def get_config(model: str = "gpt2", task: str = "copy", method: str = "plain") -> ConfigDict:
    if model not in ("gpt2", "endpoint"):
        raise InputError(f"The model of few_shot is gpt2 or endpoint, not {model!r}.")
    config = default_config()
    config.update(few_shot=True, steps=0, seed=42)
    config.pretrained.name = "openai-community/gpt2" if model == "gpt2" else None
    config.data.update(digits=5, ood_digits=6, test_size=16, sampling="lengths")
    config.test.examples = 16
    config.update_from_flattened_dict(_settings(task, method))
    return config


def get_sweep(task: str = "", method: str = "") -> list[dict[str, Any]]:
    tasks = [task] if task else list(METHODS)
    return [_settings(x, y) for x in tasks for y in ([method] if method else METHODS[x])]


def _settings(task: str, method: str) -> dict[str, Any]:
    return method_keys(task, method) | {
        "data.train_size": TUTOR_EXAMPLES if method == "tutor" else EXAMPLES,
        "test.lengths": "5,20" if method == "tutor" else LENGTHS.get(task, LENGTHS["add"]),
        "test.alphas": "0.1,1" if task == "copy" else "0.1",
    }
