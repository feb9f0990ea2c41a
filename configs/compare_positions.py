"""A sweep of every position scheme on addition, with markers and without. Takes size=cpu|large.

Within each panel, all schemes get the same data, format, model and steps.
"""

from ml_collections import ConfigDict

from arith_jax import InputError, default_config

SCHEMES = [
    *("none", "absolute", "sinusoidal", "t5", "deberta", "rope", "alibi", "fire", "randomized"),
    *("marker", "coupled", "abacus", "column"),
]


def get_config(size: str = "cpu") -> ConfigDict:
    config = default_config()
    config.data.update(sampling="lengths", carry_share=0.25)
    config.format.update(name="aligned", reverse_operands=True, markers="consecutive")
    config.model.dropout = 0.0
    config.optimizer.update(schedule="cosine", warmup_steps=100)
    if size == "cpu":
        config.update(steps=6_000, batch_size=32, eval_every=500, checkpoint_every=3_000)
        config.eval_examples = 200
        config.data.update(digits=4, ood_digits=5, train_size=20_000, test_size=400)
        config.test.lengths = "2,3,4,5,6,8,12"
        config.format.max_length = 12
        config.model.update(layers=2, heads=4, width=48)
        config.optimizer.learning_rate = 3e-3
    elif size == "large":
        config.update(steps=50_000, batch_size=256, eval_every=2_500, checkpoint_every=10_000)
        config.data.update(digits=20, ood_digits=30, train_size=1_000_000, test_size=2_000)
        config.test.update(lengths="5,10,20,25,30,40,60,100", examples=1_000)
        config.format.max_length = 100
        config.model.update(layers=6, heads=8, width=256)
        config.optimizer.update(learning_rate=5e-4, warmup_steps=1_000)
    else:
        raise InputError(f"The size of compare_positions is cpu or large, not {size!r}.")
    return config


def get_sweep() -> list[dict[str, object]]:
    return [
        {"format.markers": markers, "model.position": scheme, "seed": seed}
        for markers in ("consecutive", "none")
        for scheme in SCHEMES
        if (markers, scheme) != ("none", "marker")
        for seed in range(3)
    ]
