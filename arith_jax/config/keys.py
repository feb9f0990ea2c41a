"""Declares every config key once, with its default and the values that it may take.

A stored run is read over these defaults. So a new key's default keeps the behaviour that there was
before it. `changed_defaults.py` has the way to change a default that is wrong.
"""

import dataclasses
import math
from collections.abc import Callable
from typing import Any, NamedTuple

_INT32_MAX = 2**31 - 1
MAX_SAMPLED_PAIRS = 10**7
MAX_SYMBOLS = 10_000
MAX_EXAMPLES = 10**6
MAX_BLOCKS = 256
UNTUNED, HELD_OUT, TUNING = "off", "held_out", "tuning"
"""The values of `validation.mode`: a run has no validation problems; or keeps them out of its
training and tests; or does so and is scored on them in place of any test."""
SIZES: dict[str, dict[str, int]] = {
    "nano": {"layers": 3, "heads": 3, "width": 48},
    "micro": {"layers": 4, "heads": 4, "width": 128},
    "mini": {"layers": 6, "heads": 6, "width": 192},
}


class Key(NamedTuple):
    """Describes one config key. A key whose default is None may be left out."""

    default: Any
    kind: type
    allows: Callable[[Any], bool] = lambda value: True
    wanted: str = ""
    """Says in words what `allows` allows."""
    choices: tuple[str, ...] = ()


def _whole(default: int | None, low: int, high: int = _INT32_MAX) -> Key:
    return Key(default, int, lambda x: low <= x <= high, f"from {low} to {high:,}")


def _positive(default: float) -> Key:
    return Key(default, float, lambda x: 0 < x < math.inf, "positive")


def _not_negative(default: float) -> Key:
    return Key(default, float, lambda x: 0 <= x < math.inf, "at least 0")


def _share(default: float) -> Key:
    return Key(default, float, lambda x: 0 <= x <= 1, "from 0 to 1")


def _below_one(default: float) -> Key:
    return Key(default, float, lambda x: 0 <= x < 1, "at least 0 and below 1")


def _one_of(default: str, *others: str) -> Key:
    return Key(default, str, choices=(default, *others))


def _text(default: str | None = "") -> Key:
    return Key(default, str)


def _is_canon(letters: str) -> bool:
    return letters == "".join(x for x in "ABCD" if x in letters)


_OFF, _ON = Key(False, bool), Key(True, bool)
_PROPER_SHARE = Key(None, float, lambda x: 0 < x < 1, "above 0 and below 1")


def _field(key: Key) -> Any:
    return dataclasses.field(default=key.default, metadata={"key": key})


@dataclasses.dataclass(frozen=True, kw_only=True)
class StyleKeys:
    """Declares the keys under `model` that layers read as `shape.style.NAME`."""

    context: int | None = _field(_whole(None, 2, 2**20))
    """The size of the table of absolute positions. By default, it holds the longest text."""
    rope_base: float = _field(Key(10_000.0, float, lambda x: 1 < x < math.inf, "above 1"))
    offset_margin: int = _field(_whole(0, 0, 2**10))
    """Spare rows at each end of the table of `coupled` or `abacus`, which only training reads."""
    stick_breaking: str | None = _field(Key(None, str, choices=("remainder", "with_self")))
    """Whether a token's own value gets the weight that is left, or takes its share first."""
    norm: str = _field(_one_of("layer", "rms", "none"))
    norm_epsilon: float = _field(_positive(1e-5))
    norm_position: str = _field(_one_of("before", "after", "both"))
    """On each branch's input, after each residual sum, or both."""
    qk_norm: bool = _field(_OFF)
    activation: str = _field(_one_of("gelu", "exact_gelu", "relu", "geglu", "swiglu"))
    head_width: int | None = _field(_whole(None, 1, 4_096))
    mlp_width: int | None = _field(_whole(None, 1, 2**17))
    biases: bool = _field(_ON)
    tied_head: bool = _field(_OFF)
    embedding_std: float = _field(_positive(0.02))
    init_std: float = _field(_positive(0.02))
    canon: str = _field(Key("", str, _is_canon, "some of the letters ABCD, in that order"))
    """The places that get a Canon layer: a residual, causal convolution (Allen-Zhu 2025)."""
    loops: int = _field(_whole(1, 1, MAX_BLOCKS))
    input_injection: bool = _field(_OFF)
    """Whether the embedded input is added again at the start of each later loop."""
    random_loops: float = _field(Key(0.0, float, lambda x: 0 <= x <= 1, "from 0 to 1"))
    """The share of training examples that leave the stack after a random number of loops."""


STYLE_KEYS: dict[str, Key] = {x.name: x.metadata["key"] for x in dataclasses.fields(StyleKeys)}

KEYS: dict[str, Key] = {
    "task": _text("add"),
    "seed": _whole(0, 0),
    "steps": _whole(5_000, 0),
    "batch_size": _whole(64, 1, 2**20),
    "loss": _text("cross_entropy"),
    "checkpoint_every": _whole(1_000, 1),
    "eval_every": _whole(500, 1),
    "evals_per_decade": _whole(0, 0, 1_000),
    "eval_examples": _whole(1_000, 1),
    "init_from": _text(),
    "init_step": _whole(None, 0),
    "lattice_sample": _whole(0, 0, MAX_SAMPLED_PAIRS),
    "few_shot": _OFF,
    "pretrained.name": _text(None),
    "pretrained.revision": _text(None),
    "pretrained.single_tokens": _OFF,
    "endpoint.url": _text(None),
    "endpoint.model": _text(None),
    "endpoint.api": _one_of("chat", "completions"),
    "endpoint.spare_tokens": _whole(0, 0, 10**6),
    "endpoint.drop": _text(),
    "endpoint.rename": _text(),
    "endpoint.extra_body": _text(),
    "data.digits": _whole(3, 1, 1_000),
    "data.ood_digits": _whole(4, 0, 1_000),
    "data.train_size": _whole(10_000, 1, 10**7),
    "data.test_size": _whole(10_000, 1, 10**7),
    "data.sampling": _one_of("uniform", "lengths"),
    "data.alpha": _share(0.1),
    "data.carry_share": _share(0.0),
    "data.zero_digits": _text(),
    "data.only_lengths": _text(),
    "data.b_digits": _whole(None, 1, 1_000),
    "data.train_fraction": _PROPER_SHARE,
    "data.fresh": _OFF,
    "data.curriculum": _text(),
    "data.sparse_steps": _whole(0, 0),
    "data.priming_size": _whole(0, 0, MAX_EXAMPLES),
    "data.priming_digits": _whole(None, 2, 1_000),
    "data.priming_share": _PROPER_SHARE,
    "data.bucket_lengths": _OFF,
    "data.train_file": _text(),
    "data.test_file": _text(),
    "data.labels": _one_of("true", "given"),
    "data.skip_bad_lines": _OFF,
    "data.units_first": _one_of("", "answer", "all"),
    "data.columns": _text(),
    "data.pattern": _text(),
    "data.tfds_dir": _text(),
    "early_stop.enabled": _OFF,
    "early_stop.accuracy": _share(0.99),
    "early_stop.invariance": _share(0.99),
    "early_stop.examples": _whole(1_000, 1, MAX_EXAMPLES),
    "rounds.every": _whole(0, 0),
    "rounds.first_step": _whole(0, 0),
    "rounds.growth": Key(1.0, float, lambda x: 0 <= x <= MAX_SYMBOLS, f"from 0 to {MAX_SYMBOLS:,}"),
    "rounds.problems": _whole(1_000, 1, MAX_EXAMPLES),
    "rounds.samples": _whole(1, 1),
    "rounds.temperature": _not_negative(0.0),
    "rounds.filter": _text("length"),
    "rounds.agreement": _share(0.8),
    "rounds.labels": _one_of("model", "true"),
    "rounds.new_share": _share(0.5),
    "rounds.held_back": Key(None, str, choices=("sha256", "crc32")),
    "test.lengths": _text(),
    "test.alphas": _text("0.1"),
    "test.examples": _whole(200, 1, MAX_EXAMPLES),
    "test.b_lengths": _text(),
    "test.every_checkpoint": _OFF,
    "validation.mode": _one_of(UNTUNED, HELD_OUT, TUNING),
    "validation.examples": _whole(200, 1, MAX_EXAMPLES),
    "validation.lengths": _text(),
    "format.name": _text("padded"),
    "format.operand_digits": _whole(5, 1, 1_000),
    "format.reverse_answer": _ON,
    "format.signs": _OFF,
    "format.zero_borders": _OFF,
    "format.reverse_operands": _OFF,
    "format.blank_column": _OFF,
    "format.markers": _one_of("none", "ordered", "random", "consecutive"),
    "format.max_length": _whole(100, 1, MAX_SYMBOLS),
    "format.template": _text(),
    "format.vocabulary": _text(),
    "format.spare_tokens": _text(),
    "model.architecture": _one_of("decoder", "encoder_decoder"),
    "model.size": _one_of(*SIZES),
    "model.layers": _whole(None, 1, MAX_BLOCKS),
    "model.heads": _whole(None, 1, 256),
    "model.width": _whole(None, 1, 16_384),
    "model.position": _text("absolute"),
    "model.max_distance": _whole(128, 1, 2**16),
    "model.window": _whole(0, 0, 2**16),
    "model.dropout": _below_one(0.1),
    "model.dtype": _one_of("float32", "bfloat16"),
    "model.remat": _OFF,
    **{f"model.{name}": key for name, key in STYLE_KEYS.items()},
    "model.block": _text("standard"),
    "model.mixer": _text("attention"),
    "optimizer.name": _text("adamw"),
    "optimizer.learning_rate": _positive(5e-4),
    "optimizer.schedule": _one_of("constant", "cosine", "linear"),
    "optimizer.final_share": _below_one(0.0),
    "optimizer.warmup_steps": _whole(0, 0),
    "optimizer.beta1": _below_one(0.9),
    "optimizer.beta2": _below_one(0.95),
    "optimizer.weight_decay": _not_negative(0.1),
    "optimizer.clip_norm": _positive(1.0),
}

_FOR_ANY_WEIGHTS = "model.window", "model.dropout", "model.dtype", "model.remat"
SHAPE_KEYS = tuple(x for x in KEYS if x.startswith("model.") and x not in _FOR_ANY_WEIGHTS)
"""The keys that a pretrained or served model decides for itself."""
