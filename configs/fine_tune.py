"""A sweep of Qian et al.'s methods on pretrained models. Takes size=cpu|base|long|paper.

The size `cpu` is plain and marked copying with t5-small. The size `base` is the same with the
paper's model, rate and batch, for the steps that marked copying makes in half an hour on one core.
The size `long` is plain copying with t5-small, trained on up to 80 digits with many repeats.
"""

from typing import Any

from ml_collections import ConfigDict

from arith_jax.errors import look_up
from arith_jax.methods import fine_tuning, method_keys, papers_keys

MARKERS = {
    "cpu": ["none", "ordered", "random", "consecutive"],
    "base": ["none", "random"],
    "long": ["none"],
}
PLAIN = ["plain", "plain+ordered", "plain+random"]
STEPS = ["fine_steps", "fine_steps+ordered", "fine_steps+random"]
T5 = {"copy": PLAIN, "reverse": [*PLAIN, *STEPS], "add": [*PLAIN, *STEPS, "references"]}
DEBERTA = {"copy": ["plain"], "reverse": ["plain", "fine_steps"], "add": ["plain", "fine_steps"]}


def get_config(size: str = "cpu") -> ConfigDict:
    models = {"cpu": "cpu", "base": "paper", "long": "cpu", "paper": "paper"}
    config = fine_tuning(look_up("size", size, models))
    config.update_from_flattened_dict(method_keys("copy", "plain") | papers_keys("copy"))
    if size != "paper":
        config.update(steps=200, eval_every=100, eval_examples=64)
        config.data.test_size = 64
        config.format.max_length = 25  # The markers are then single letters.
        config.test.update(lengths="5,7,10,20", examples=64)
    if size in ("cpu", "long"):
        config.optimizer.update(learning_rate=5e-4, schedule="cosine")
    if size == "long":
        config.update(steps=700, batch_size=8, eval_examples=32, checkpoint_every=350)
        config.data.update(digits=80, ood_digits=0, alpha=0.8, train_size=10_000)
        config.data.bucket_lengths = True
        config.format.max_length = 80
        config.test.lengths = "5,20,40,80"
    return config


def get_sweep(size: str = "cpu") -> list[dict[str, Any]]:
    if size in MARKERS:
        return [{"format.markers": markers} for markers in MARKERS[size]]
    return [
        {"pretrained.name": name} | method_keys(task, method) | papers_keys(task)
        for name, tasks in (("google-t5/t5-base", T5), ("microsoft/deberta-base", DEBERTA))
        for task, methods in tasks.items()
        for method in methods
    ]
