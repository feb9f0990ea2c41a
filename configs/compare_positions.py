"""Position schemes and mixers compared. Takes size=standard|cpu|large.

Within each panel, all get the same data, size and steps. The size `standard` makes the published
table. It trains 18 schemes, two recurrent mixers and two models with Canon layers on 10 symbols, on
sums and on copies of repeated digits, and tunes each among the same six candidates. The published
scores come from `--tune_seeds=1000`. The sizes `cpu` and `large` train 13 schemes on sums, with
markers and without, under one recipe. At 4 digits, `cpu` is only a quick look.
"""

from typing import Any

from ml_collections import ConfigDict

from arith_jax import InputError, default_config

SCHEMES = [
    *("none", "absolute", "sinusoidal", "t5", "deberta", "rope", "alibi", "fire", "randomized"),
    *("marker", "coupled", "abacus", "column"),
]
_BY_CONTENT = ["hard_alibi", "cope", "forgetting", "stick_breaking", "path"]
_ROW = {
    "model.position": "none",
    "model.mixer": "attention",
    "model.canon": "",
    "format.markers": "none",
}
_UNIT_SCALE = {"model.embedding_std": 1.0, "model.init_std": 0.125}
_SMALL_SCALE = {"model.embedding_std": 0.02, "model.init_std": 0.02}
_SUMS = {"task": "add", "steps": 3_000, "data.curriculum": "3:300", "data.bucket_lengths": False}
"""The recipe was chosen on seeds 100 to 102, as the one under which most schemes learned the
training range. It is not in `get_config`, whose users may set shorter lengths."""
_COPIES = {"task": "copy", "steps": 2_000, "format.name": "plain", "format.reverse_operands": False}
_COPIES |= {"data.alpha": 0.8, "data.carry_share": 0.0, "test.alphas": "0.8"}


def get_config(size: str = "cpu") -> ConfigDict:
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
        config.test.lengths = "10,11,12,15,20,30"
        config.format.update(markers="none", max_length=30)
        config.model.update(layers=2, heads=4, width=64, mlp_width=128)
        config.optimizer.update(name="muon", learning_rate=5e-3, weight_decay=0.0, beta2=0.999)
        config.update_from_flattened_dict(_UNIT_SCALE)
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


def get_sweep(size: str = "cpu") -> list[dict[str, Any]]:
    if size == "standard":
        return [setting | {"seed": seed} for setting in _standard() for seed in range(10, 15)]
    return [
        {"format.markers": markers, "model.position": scheme, "seed": seed}
        for markers in ("consecutive", "none")
        for scheme in SCHEMES
        if (markers, scheme) != ("none", "marker")
        for seed in range(3)
    ]


def get_tuning(size: str = "cpu") -> list[dict[str, Any]]:
    if size != "standard":
        return [{}]
    return [
        {"optimizer.learning_rate": rate} | scale
        for rate in (1.5e-3, 5e-3, 1.5e-2)
        for scale in (_UNIT_SCALE, _SMALL_SCALE)
    ]


def _standard() -> list[dict[str, Any]]:
    """Returns the settings of three panels: sums, copies, and copies by an encoder and a decoder.

    Every setting has all the keys of `_ROW`, so that `--grid` can pick settings by any of them.
    """
    rows = {name: _ROW | {"model.position": name} for name in (*SCHEMES, *_BY_CONTENT)}
    rows["marker"]["format.markers"] = "consecutive"
    decoders = [
        *rows.values(),
        *(_ROW | {"model.mixer": mixer} for mixer in ("lstm", "deltanet")),
        *(rows[name] | {"model.canon": "ABCD"} for name in ("none", "rope")),
    ]
    panels = [
        (_SUMS, "decoder", decoders),
        (_COPIES, "decoder", decoders),
        (_COPIES, "encoder_decoder", [rows[x] for x in ("absolute", "deberta", "marker")]),
    ]
    return [
        task | {"model.architecture": architecture} | row
        for task, architecture, own in panels
        for row in own
    ]
