"""Position schemes and mixers compared. Takes size=standard|cpu|large, and stage=test|choose.

Within each panel, all get the same data, size and steps. The size `standard` trains 18 schemes and
two recurrent mixers on 10 symbols, on sums and on copies of repeated digits. Each there has the
better of two initial scales, which stage=choose finds on another seed and at other lengths. The
sizes `cpu` and `large` train 13 schemes on sums, with markers and without, under one recipe. At 4
digits, `cpu` is only a quick look.
"""

from typing import Any

from ml_collections import ConfigDict

from arith_jax import InputError, default_config
from arith_jax.errors import look_up

SCHEMES = [
    *("none", "absolute", "sinusoidal", "t5", "deberta", "rope", "alibi", "fire", "randomized"),
    *("marker", "coupled", "abacus", "column"),
]
STANDARD = [*SCHEMES, "hard_alibi", "cope", "forgetting", "stick_breaking", "path"]
MIXERS = ["lstm", "deltanet"]
SCALES = {
    "unit": {"model.embedding_std": 1.0, "model.init_std": 0.125},
    "small": {"model.embedding_std": 0.02, "model.init_std": 0.02},
}
BETTER_SMALL: dict[tuple[str, str], list[str]] = {
    ("add", "decoder"): ["sinusoidal", "randomized", "column", "lstm"],
    ("copy", "decoder"): ["sinusoidal", "randomized", "abacus", "column", "path", "lstm"],
    ("copy", "encoder_decoder"): [],
}
"""For each panel, the schemes and mixers for which stage=choose picked the small scale."""
_LENGTHS = {"test": "10,11,12,15,20,30", "choose": "9,13"}
_COPY = {"format.name": "plain", "format.reverse_operands": False, "steps": 2_000}
_COPY |= {"data.alpha": 0.8, "data.carry_share": 0.0, "test.alphas": "0.8"}


def get_config(size: str = "cpu", stage: str = "test") -> ConfigDict:
    lengths = look_up("stage", stage, _LENGTHS)
    if stage != "test" and size != "standard":
        raise InputError("Only the size standard of compare_positions has the stage choose.")
    config = default_config()
    config.data.update(sampling="lengths", carry_share=0.25)
    config.format.update(name="aligned", reverse_operands=True, markers="consecutive")
    config.model.dropout = 0.0
    config.optimizer.update(schedule="cosine", warmup_steps=100)
    if size == "standard":
        config.update(steps=3_000, batch_size=32, eval_every=1_000, checkpoint_every=3_000)
        config.eval_examples = 100
        config.data.update(digits=10, ood_digits=13, test_size=400)
        config.data.update(fresh=True, train_size=1, bucket_lengths=True)
        config.test.lengths = lengths
        config.format.update(markers="none", max_length=30)
        config.model.update(layers=2, heads=4, width=64, mlp_width=128)
        config.optimizer.update(name="muon", learning_rate=5e-3, weight_decay=0.0, beta2=0.999)
        config.update_from_flattened_dict(SCALES["unit"])
    elif size == "cpu":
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
        raise InputError(f"The size of compare_positions is standard, cpu or large, not {size!r}.")
    return config


def get_sweep(size: str = "cpu", stage: str = "test") -> list[dict[str, Any]]:
    if size == "standard":
        return [run for panel in BETTER_SMALL for run in _standard_runs(*panel, stage)]
    return [
        {"format.markers": markers, "model.position": scheme, "seed": seed}
        for markers in ("consecutive", "none")
        for scheme in SCHEMES
        if (markers, scheme) != ("none", "marker")
        for seed in range(3)
    ]


def _standard_runs(task: str, architecture: str, stage: str) -> list[dict[str, Any]]:
    names = [*STANDARD, *MIXERS] if architecture == "decoder" else ["absolute", "deberta", "marker"]
    runs = []
    for name in names:
        keys = {"task": task, "model.architecture": architecture, "model.position": name}
        if name in MIXERS:
            keys |= {"model.position": "none", "model.mixer": name}
        keys |= {"format.markers": "consecutive" if name == "marker" else "none"}
        own = keys | (_COPY if task == "copy" else {})
        if stage == "choose":
            runs += [own | scale | {"seed": 100} for scale in SCALES.values()]
        else:
            chosen = "small" if name in BETTER_SMALL[task, architecture] else "unit"
            runs += [own | SCALES[chosen] | {"seed": seed} for seed in range(3)]
    return runs
