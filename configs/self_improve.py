"""Self-improvement (Lee et al. 2025) at a size for a CPU. Takes task=copy|add.

The model has true labels for up to 10 symbols, and positions that know nothing of the task. Each
round it labels problems one symbol longer. It trains on the copies that have the commonest length,
or on the sums on which six samples agree. Sums are padded with zeros to one width: without that,
a model this small gets too few longer ones right to learn from.

The sweep has three controls: no rounds, no filter, and true labels throughout.
"""

from typing import Any

from ml_collections import ConfigDict

from arith_jax import default_config
from arith_jax.errors import look_up

_TASKS: dict[str, dict[str, Any]] = {
    "copy": {
        "steps": 7_000,
        "rounds.first_step": 2_000,
        "rounds.every": 200,
        "format.name": "plain",
        "format.max_length": 60,
        "test.lengths": "10,15,20,25,30,35,40,50,60",
    },
    "add": {
        "steps": 4_900,
        "eval_every": 700,
        "rounds.first_step": 3_500,
        "rounds.every": 100,
        "rounds.growth": 0.5,
        "rounds.problems": 1_000,
        "rounds.filter": "vote",
        "rounds.samples": 6,
        "rounds.temperature": 1.0,
        "rounds.agreement": 1.0,
        "format.name": "padded",
        "format.operand_digits": 20,
        "format.signs": True,
        "format.reverse_operands": True,
        "model.position": "rope",
        "optimizer.weight_decay": 0.4,
        "optimizer.final_share": 0.05,
        "test.lengths": "10,11,12,13,14,15,16,17,18,20",
    },
}
_CONTROLS: list[dict[str, Any]] = [
    {"rounds.every": 0},
    {"rounds.filter": "none"},
    {"rounds.labels": "true"},
]


def get_config(task: str = "copy") -> ConfigDict:
    config = default_config()
    config.update(task=task, batch_size=32, eval_every=1_000, eval_examples=64)
    config.data.update(digits=10, ood_digits=0, sampling="lengths", test_size=400)
    config.data.update(fresh=True, train_size=1, bucket_lengths=True)
    config.rounds.problems = 1_500
    config.model.update(position="alibi", layers=2, heads=4, width=64, mlp_width=128, dropout=0.0)
    config.model.update(embedding_std=1.0, init_std=0.125)
    config.optimizer.update(name="muon", learning_rate=5e-3, schedule="cosine", final_share=0.1)
    config.optimizer.update(warmup_steps=100, weight_decay=0.0, beta2=0.999)
    config.test.examples = 500
    config.update_from_flattened_dict(look_up("task", task, _TASKS))
    return config


def get_sweep(task: str = "copy") -> list[dict[str, Any]]:
    seeds = range(3, 6) if task == "add" else range(3)  # For sums, 0 to 2 were seen in tuning.
    return [keys | {"seed": seed} for keys in ({}, *_CONTROLS) for seed in seeds]
