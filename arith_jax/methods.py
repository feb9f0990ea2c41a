"""Qian et al.'s methods and settings, which their presets share."""

from typing import Any

from ml_collections import ConfigDict

from arith_jax.config.schema import make_config
from arith_jax.errors import look_up

TUTOR_EXAMPLES = 15
_BATCH, _EPOCHS = 16, 200
_LENGTHS = 1, 2, 3, 4, 5, 6, 7, 8, 10, 15, 20, 30, 40, 60, 80
# The training problems, and the longest test.
_DATA = {"copy": (2_000, 80), "reverse": (1_000, 30), "add": (1_000, 30)}


def method_keys(task: str, method: str) -> dict[str, Any]:
    """Returns the config keys of a method: a format, perhaps with markers, as in `plain+random`."""
    name, _, markers = method.partition("+")
    return {"task": task, "format.name": name, "format.markers": markers or "none"}


def papers_keys(task: str, tutored: bool = False) -> dict[str, Any]:
    """Returns the paper's examples, epochs and test lengths."""
    examples, longest = look_up("task", task, _DATA)
    examples = TUTOR_EXAMPLES if tutored else examples
    return {
        "steps": _EPOCHS * -(-examples // _BATCH),
        "data.train_size": examples,
        "format.max_length": longest,
        "test.lengths": ",".join(str(length) for length in _LENGTHS if length <= longest),
    }


def fine_tuning(size: str) -> ConfigDict:
    """Returns the paper's recipe, on its base model or, with the size `cpu`, on the small one."""
    name = look_up("size", size, {"cpu": "google-t5/t5-small", "paper": "google-t5/t5-base"})
    return make_config(
        {
            "seed": 42,
            "batch_size": _BATCH,
            "eval_every": 1_000,
            "checkpoint_every": 5_000,
            "pretrained.name": name,
            "data": {"digits": 5, "ood_digits": 6, "test_size": 200, "sampling": "lengths"},
            "test.alphas": "0.1,0.5,0.8,1",
            "optimizer": {"learning_rate": 5e-5, "beta2": 0.999, "weight_decay": 0.0},
        }
    )
