"""A sweep that asks when the effect holds: Xu et al.'s recipe by seed, dropout and positions."""

from ml_collections import ConfigDict

from arith_jax import load_config


def get_config() -> ConfigDict:
    config = load_config("equivalence_add")
    config.update(steps=6_000, checkpoint_every=2_000)  # Half an hour on two cores, in all.
    return config


def get_sweep() -> list[dict[str, object]]:
    return [
        {"model.position": position, "model.dropout": dropout, "seed": seed}
        for position in ("absolute", "rope", "none")
        for dropout in (0.0, 0.1)
        for seed in range(5)
    ]
