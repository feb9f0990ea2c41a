"""A sweep of Qian et al.'s tasks, formats and attentions, from scratch. Takes size=cpu|muon|paper.

As in the paper, training problems have uniform symbols, and alpha varies in the tests. Under the
recipe of `cpu`, several settings do not learn their training range. The size `muon` trains those
that a claim needs again, with the same model and data, under a recipe that was chosen on seed 100.
"""

from typing import Any

from ml_collections import ConfigDict

from arith_jax import InputError, default_config
from arith_jax.methods import papers_keys

MARKERS = "none", "ordered", "random"
FORMATS = {
    "copy": [("plain", markers) for markers in MARKERS],
    "reverse": [*(("plain", markers) for markers in MARKERS), ("fine_steps", "none")],
    "add": [
        *(("plain", markers) for markers in MARKERS),
        ("coarse_steps", "none"),
        *(("fine_steps", markers) for markers in MARKERS),
    ],
}
RETRAINED = [
    ("reverse", "plain", "random", "t5"),
    *(("add", "plain", markers, "t5") for markers in MARKERS),
    ("add", "plain", "none", "deberta"),
    *(("add", name, "none", "t5") for name in ("coarse_steps", "fine_steps")),
]
SHORTER_SUMS = {"data.digits": 3, "data.ood_digits": 4, "test.lengths": "2,3,4,5"}


def get_config(size: str = "cpu") -> ConfigDict:
    config = default_config()
    config.update(task="copy", batch_size=16)
    config.data.update(digits=5, ood_digits=6, sampling="lengths")
    config.test.alphas = "0.1,0.5,0.8,1"
    config.format.name = "plain"
    config.model.update(architecture="encoder_decoder", position="t5")
    if size in ("cpu", "muon"):
        config.update(steps=3_500, eval_every=500, checkpoint_every=2_000, eval_examples=200)
        config.data.update(train_size=10_000, test_size=200)
        config.test.update(lengths="3,5,6,7,10", examples=100)
        config.format.max_length = 10
        config.model.update(layers=2, heads=4, width=48, dropout=0.0)
        config.optimizer.update(learning_rate=3e-3, schedule="cosine", warmup_steps=100)
        if size == "muon":
            config.model.update(embedding_std=1.0, init_std=48**-0.5)
            config.optimizer.update(name="muon", learning_rate=5e-3, weight_decay=0.0, beta2=0.999)
    elif size == "paper":
        config.update(eval_every=1_250, checkpoint_every=6_250)
        config.update_from_flattened_dict(_paper_settings("copy"))
        config.data.test_size = 1_000
        config.model.update(layers=12, heads=12, width=768)
        config.optimizer.update(learning_rate=5e-5, beta2=0.999, weight_decay=0.0)
    else:
        raise InputError(f"The size of locating is cpu, muon or paper, not {size!r}.")
    return config


def get_sweep(size: str = "cpu") -> list[dict[str, Any]]:
    return [
        {"task": task, "format.name": name, "format.markers": markers, "model.position": position}
        | (_paper_settings(task) if size == "paper" else SHORTER_SUMS if task == "add" else {})
        | {"seed": seed}
        for task, formats in FORMATS.items()
        for name, markers in formats
        for position in ("t5", "deberta")
        if size != "muon" or (task, name, markers, position) in RETRAINED
        for seed in range(3)
    ]


def _paper_settings(task: str) -> dict[str, Any]:
    keys = papers_keys(task)
    return keys | {"steps": 200 * keys["data.train_size"] // 16}  # Epochs that are not rounded up.
