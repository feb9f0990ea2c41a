"""A sweep of model size and training-set size: Figure 5 of Xu et al.

Takes size=paper|settled|cpu. The size `settled` has fewer steps and seeds than `paper`, so that it
ends within two hours on two cores. The size `cpu` is shorter still, and leaves out the mini model.
"""

from ml_collections import ConfigDict

from arith_jax import load_config
from arith_jax.errors import look_up

STEPS = {
    "paper": {"nano": 10_000, "micro": 10_000, "mini": 10_000},
    "cpu": {"nano": 5_000, "micro": 2_000},
    "settled": {"nano": 7_000, "micro": 6_000, "mini": 5_000},
}
SEEDS = {"paper": 3, "cpu": 1, "settled": 2}


def get_config(size: str = "paper") -> ConfigDict:
    look_up("size", size, STEPS)
    config = load_config("equivalence_add")
    config.eval_every = 250
    return config


def get_sweep(size: str = "paper") -> list[dict[str, object]]:
    return [
        {"model.size": model, "data.train_size": pairs, "steps": steps, "seed": seed}
        for model, steps in STEPS[size].items()
        for pairs in (20_000, 50_000)
        for seed in range(1 if (size, model) == ("settled", "mini") else SEEDS[size])
    ]
