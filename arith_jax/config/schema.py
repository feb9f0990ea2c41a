"""Every config key: its default, and the values that it may take.

A stored run is read over these defaults. So a default never changes, and a new key's default
keeps the behaviour that there was before it.
"""

import contextlib
import math
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from ml_collections import ConfigDict
from ml_collections.config_dict import placeholder

from arith_jax.errors import InputError, quoted, unknown

T = TypeVar("T")

_INT32_MAX = 2**31 - 1
MAX_SAMPLED_PAIRS = 10**7
MAX_SYMBOLS = 10_000
MAX_EXAMPLES = 10**6
MAX_BLOCKS = 256
OPTIONS = "options."
"""Keys under it belong to the task, format, scheme, block or optimizer that takes them."""
SIZES: dict[str, dict[str, int]] = {
    "nano": {"layers": 3, "heads": 3, "width": 48},
    "micro": {"layers": 4, "heads": 4, "width": 128},
    "mini": {"layers": 6, "heads": 6, "width": 192},
}


def default_config() -> ConfigDict:
    """A new config holding every key at its default. Presets and config files start from it."""
    config = ConfigDict(
        {
            "task": "add",
            "seed": 0,
            "steps": 5_000,
            "batch_size": 64,
            "checkpoint_every": 1_000,
            "eval_every": 500,
            "evals_per_decade": 0,
            "eval_examples": 1_000,
            "init_from": "",
            "init_step": placeholder(int),
            "lattice_sample": 0,
            "few_shot": False,
            "options": {},
            "pretrained": {
                "name": placeholder(str),
                "revision": placeholder(str),
                "single_tokens": False,
            },
            "endpoint": {
                "url": placeholder(str),
                "model": placeholder(str),
                "api": "chat",
                "spare_tokens": 0,
                "drop": "",
                "rename": "",
                "extra_body": "",
            },
            "data": {
                "digits": 3,
                "ood_digits": 4,
                "train_size": 10_000,
                "test_size": 10_000,
                "sampling": "uniform",
                "alpha": 0.1,
                "carry_share": 0.0,
                "zero_digits": "",
                "only_lengths": "",
                "b_digits": placeholder(int),
                "train_fraction": placeholder(float),
                "fresh": False,
                "curriculum": "",
                "sparse_steps": 0,
                "priming_size": 0,
                "priming_digits": placeholder(int),
                "priming_share": placeholder(float),
                "bucket_lengths": False,
                "train_file": "",
                "test_file": "",
                "skip_bad_lines": False,
                "units_first": "",
                "columns": "",
                "pattern": "",
                "tfds_dir": "",
            },
            "early_stop": {
                "enabled": False,
                "accuracy": 0.99,
                "invariance": 0.99,
                "examples": 1_000,
            },
            "test": {"lengths": "", "alphas": "0.1", "examples": 200},
            "format": {
                "name": "padded",
                "operand_digits": 5,
                "reverse_answer": True,
                "signs": False,
                "reverse_operands": False,
                "blank_column": False,
                "markers": "none",
                "max_length": 100,
                "template": "",
                "vocabulary": "",
                "spare_tokens": "",
            },
            "model": {
                "architecture": "decoder",
                "size": "nano",
                "layers": placeholder(int),
                "heads": placeholder(int),
                "width": placeholder(int),
                "position": "absolute",
                "max_distance": 128,
                "context": placeholder(int),
                "window": 0,
                "dropout": 0.1,
                "dtype": "float32",
                "remat": False,
                "norm": "layer",
                "norm_position": "before",
                "activation": "gelu",
                "mlp_width": placeholder(int),
                "biases": True,
                "tied_head": False,
                "embedding_std": 0.02,
                "init_std": 0.02,
                "loops": 1,
                "input_injection": False,
                "block": "standard",
            },
            "optimizer": {
                "name": "adamw",
                "learning_rate": 5e-4,
                "schedule": "constant",
                "warmup_steps": 0,
                "beta1": 0.9,
                "beta2": 0.95,
                "weight_decay": 0.1,
                "clip_norm": 1.0,
            },
        }
    )
    config.lock()
    config.options.unlock()  # Each piece names its own.
    return config


_INTEGER_RANGES = {
    "seed": (0, _INT32_MAX),
    "steps": (0, _INT32_MAX),
    "batch_size": (1, 2**20),
    "checkpoint_every": (1, _INT32_MAX),
    "eval_every": (1, _INT32_MAX),
    "eval_examples": (1, _INT32_MAX),
    "lattice_sample": (0, MAX_SAMPLED_PAIRS),
    "data.digits": (1, 1_000),
    "data.b_digits": (1, 1_000),
    "early_stop.examples": (1, MAX_EXAMPLES),
    "data.ood_digits": (0, 1_000),
    "data.sparse_steps": (0, _INT32_MAX),
    "data.priming_size": (0, MAX_EXAMPLES),
    "data.priming_digits": (2, 1_000),
    "evals_per_decade": (0, 1_000),
    "init_step": (0, _INT32_MAX),
    "data.train_size": (1, 10**7),
    "data.test_size": (1, 10**7),
    "format.operand_digits": (1, 1_000),
    "format.max_length": (1, MAX_SYMBOLS),
    "test.examples": (1, MAX_EXAMPLES),
    "endpoint.spare_tokens": (0, 10**6),
    "model.max_distance": (1, 2**16),
    "model.context": (2, 2**20),
    "model.window": (0, 2**16),
    "model.layers": (1, MAX_BLOCKS),
    "model.heads": (1, 256),
    "model.width": (1, 16_384),
    "model.mlp_width": (1, 2**17),
    "model.loops": (1, MAX_BLOCKS),
    "optimizer.warmup_steps": (0, _INT32_MAX),
}
_FRACTIONS = ("model.dropout", "optimizer.beta1", "optimizer.beta2")
_POSITIVE = (
    "optimizer.learning_rate",
    "optimizer.clip_norm",
    "model.embedding_std",
    "model.init_std",
)
_ONLY_WITH = {
    "init_step": "init_from",
    "data.priming_digits": "data.priming_size",
    "data.priming_share": "data.priming_size",
}
_NEVER_WITH = (
    ("data.fresh", "data.train_file"),
    ("data.sparse_steps", "data.fresh"),
    ("data.train_fraction", "data.train_file"),
    ("data.train_fraction", "data.test_file"),
    *((f"data.{key}", "few_shot") for key in ("fresh", "curriculum", "priming_size")),
    *((f"data.{key}", "few_shot") for key in ("sparse_steps", "train_fraction")),
    ("init_from", "few_shot"),
)
CHOICES = {
    "data.sampling": ("uniform", "lengths"),
    "data.units_first": ("", "answer", "all"),
    "endpoint.api": ("chat", "completions"),
    "format.markers": ("none", "ordered", "random", "consecutive"),
    "model.architecture": ("decoder", "encoder_decoder"),
    "model.size": tuple(SIZES),
    "model.dtype": ("float32", "bfloat16"),
    "model.norm": ("layer", "rms", "none"),
    "model.norm_position": ("before", "after", "both"),
    "model.activation": ("gelu", "exact_gelu", "relu", "geglu", "swiglu"),
    "optimizer.schedule": ("constant", "cosine", "linear"),
}
_FOR_ANY_WEIGHTS = "window", "dropout", "dtype", "remat"
SHAPE_KEYS = tuple(f"model.{key}" for key in default_config().model if key not in _FOR_ANY_WEIGHTS)
"""A pretrained or served model brings its own."""


def flatten(config: ConfigDict | Mapping[str, Any]) -> dict[str, Any]:
    """The leaves under dotted keys, such as `model.position`."""
    flat = {}
    for key, value in config.items():
        if isinstance(value, ConfigDict | Mapping):
            flat.update({f"{key}.{inner}": leaf for inner, leaf in flatten(value).items()})
        else:
            flat[key] = value
    return flat


def changed_keys(config: ConfigDict) -> dict[str, Any]:
    """The dotted keys that differ from their defaults, with their values."""
    defaults = flatten(default_config())
    return {key: value for key, value in flatten(config).items() if value != defaults.get(key)}


def make_config(*layers: ConfigDict | Mapping[str, Any]) -> ConfigDict:
    """The defaults, overridden by each layer in turn. Keys may be nested or dotted."""
    config = default_config()
    defaults = flatten(config)
    for layer in layers:
        for key, value in flatten(layer).items():
            if key.startswith(OPTIONS):
                _set_option(config, key, value)
                continue
            if key not in defaults:
                raise unknown("config key", key, defaults)
            group, _, leaf = key.rpartition(".")
            holder = config[group] if group else config
            holder[leaf] = _typed(key, value, holder.get_type(leaf), defaults[key] is None)
    return config


def _set_option(config: ConfigDict, key: str, value: Any) -> None:
    name, value = key.removeprefix(OPTIONS), value.item() if hasattr(value, "item") else value
    if not name.isidentifier() or not isinstance(value, int | float | str | None):
        raise InputError(f"Config key {key} must be options.NAME, with a number, text or Boolean.")
    if name in config.options:
        del config.options[name]  # A ConfigDict would hold it to the earlier value's type.
    if value is not None:
        config.options[name] = value


def _typed(key: str, value: Any, kind: type, optional: bool) -> Any:
    value = value.item() if hasattr(value, "item") else value  # NumPy's scalars
    if kind is float and type(value) is int:
        return float(value)
    if type(value) is not kind and not (optional and value is None):
        raise InputError(f"Config key {key} takes {kind.__name__} values, not {value!r}.")
    return value


def comma_list(name: str, text: str, convert: Callable[[str], T]) -> list[T]:
    try:
        return [convert(part) for part in text.split(",")]
    except ValueError as error:
        kind = "whole numbers" if convert is int else "numbers"
        raise InputError(f"{name} takes {kind} between commas, not {quoted(text)}.") from error


def parse_value(key: str, text: str) -> Any:
    """A key's value, as it is typed on a command line."""
    if key.startswith(OPTIONS):  # Its type is not known before its piece is.
        for kind in (int, float):
            with contextlib.suppress(ValueError):
                return kind(text)
        return {"true": True, "false": False}.get(text.lower(), text)
    config = default_config()
    if key not in flatten(config):
        raise unknown("config key", key, flatten(config))
    group, _, leaf = key.rpartition(".")
    kind = (config[group] if group else config).get_type(leaf)
    try:
        return {"true": True, "false": False}[text.lower()] if kind is bool else kind(text)
    except (KeyError, ValueError) as error:
        cause = f"Config key {key} takes {kind.__name__} values, not {quoted(text)}."
        raise InputError(cause) from error


def short_key(key: str) -> str:
    """For names and labels: `position` for `model.position`, and `format` for `format.name`."""
    return key.removesuffix(".name").rpartition(".")[2]


def check(config: ConfigDict) -> None:
    """Raises `InputError` for a value that is out of range."""
    flat = flatten(config)

    def require(key: str, holds: bool, wanted: str) -> None:
        if not holds:
            raise InputError(f"Config key {key} must be {wanted}, not {flat[key]}.")

    for key, (low, high) in _INTEGER_RANGES.items():
        require(key, flat[key] is None or low <= flat[key] <= high, f"from {low} to {high:,}")
    for key in _FRACTIONS:
        require(key, 0 <= flat[key] < 1, "at least 0 and below 1")
    for key, default in (("data.alpha", 0.1), ("data.carry_share", 0)):
        require(key, 0 <= flat[key] <= 1, "from 0 to 1")
        if config.data.sampling == "uniform":
            require(key, flat[key] == default, f"{default} unless data.sampling is lengths")
    for key in ("early_stop.accuracy", "early_stop.invariance"):
        require(key, 0 <= flat[key] <= 1, "from 0 to 1")
    for key in _POSITIVE:
        require(key, 0 < flat[key] < math.inf, "positive")
    require("optimizer.weight_decay", 0 <= config.optimizer.weight_decay < math.inf, "at least 0")
    for key, choices in CHOICES.items():
        if flat[key] not in choices:
            raise unknown(key, flat[key], choices)
    for key in ("format.template", "format.vocabulary"):
        if config.format.name != "template" and ":" not in config.format.name:
            require(key, not flat[key], "empty unless format.name is template")
    for key in ("data.train_fraction", "data.priming_share"):
        require(key, flat[key] is None or 0 < flat[key] < 1, "above 0 and below 1")
    for key, needed in _ONLY_WITH.items():
        require(key, flat[key] is None or bool(flat[needed]), f"left out without {needed}")
    for key, other in _NEVER_WITH:
        require(key, not (flat[key] and flat[other]), f"left out with {other}")
    model = config.model
    if model.position != "absolute":
        require("model.context", model.context is None, "left out unless positions are absolute")
    if model.loops == 1:
        require("model.input_injection", not model.input_injection, "False unless the model loops")
    if model.norm == "none":
        require("model.norm_position", model.norm_position == "before", "left out without a norm")
    most = MAX_BLOCKS // (model.layers or SIZES[model.size]["layers"])
    require("model.loops", model.loops <= most, f"at most {most}, for {MAX_BLOCKS} blocks in all")


def dimensions(model: ConfigDict) -> dict[str, int]:
    """Layers, heads and width: those of `model.size`, except where a key overrides them."""
    sizes = {name: model[name] or value for name, value in SIZES[model.size].items()}
    if sizes["width"] % sizes["heads"]:
        raise InputError(
            f"The model's width ({sizes['width']}) must be a multiple of its number of heads "
            f"({sizes['heads']}): set model.width or model.heads."
        )
    return sizes
