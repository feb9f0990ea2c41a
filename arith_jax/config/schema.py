"""Builds a config from the keys in `keys.py`, and checks its values."""

import contextlib
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from ml_collections import ConfigDict
from ml_collections.config_dict import placeholder

from arith_jax.config.keys import KEYS, MAX_BLOCKS, MAX_SYMBOLS, SIZES
from arith_jax.errors import IdleKeyError, InputError, quoted, unknown

T = TypeVar("T")

OPTIONS = "options."
"""Keys under it belong to the task, format, scheme, block or optimizer that takes them."""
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
    ("rounds.every", "early_stop.enabled"),
)


def default_config() -> ConfigDict:
    """Creates a config in which every key has its default value.

    Presets start from this config, and so can a config file of your own. The config is locked, so
    assigning to a key that does not exist raises an error. Only `config.options` takes new keys,
    because each piece names its own options. docs/configuration.md lists the keys.

    Returns:
        A new `ConfigDict`. Changing it affects no other config.

    Example:
        >>> config = arith_jax.default_config()
        >>> config.steps = 100
        >>> config.model.update(position="rope", layers=2)
    """
    nested: dict[str, Any] = {"options": {}}
    for name, key in KEYS.items():
        group, _, leaf = name.rpartition(".")
        holder = nested.setdefault(group, {}) if group else nested
        holder[leaf] = placeholder(key.kind) if key.default is None else key.default
    config = ConfigDict(nested)
    config.lock()
    config.options.unlock()  # Each piece names its own.
    return config


def flatten(config: ConfigDict | Mapping[str, Any]) -> dict[str, Any]:
    """Returns the leaves under dotted keys, such as `model.position`."""
    flat = {}
    for key, value in config.items():
        if isinstance(value, ConfigDict | Mapping):
            flat.update({f"{key}.{inner}": leaf for inner, leaf in flatten(value).items()})
        else:
            flat[key] = value
    return flat


def changed_keys(config: ConfigDict) -> dict[str, Any]:
    """Returns the dotted keys that differ from their defaults, with their values."""
    flat = flatten(config).items()
    return {key: x for key, x in flat if key not in KEYS or x != KEYS[key].default}


def make_config(*layers: ConfigDict | Mapping[str, Any]) -> ConfigDict:
    """Returns the defaults, overridden by each layer in turn. Keys may be nested or dotted."""
    config = default_config()
    for layer in layers:
        for key, value in flatten(layer).items():
            if key.startswith(OPTIONS):
                _set_option(config, key, value)
                continue
            group, _, leaf = key.rpartition(".")
            value = _typed(key, value)
            (config[group] if group else config)[leaf] = value
    return config


def _set_option(config: ConfigDict, key: str, value: Any) -> None:
    name, value = key.removeprefix(OPTIONS), value.item() if hasattr(value, "item") else value
    if not name.isidentifier() or not isinstance(value, int | float | str | None):
        raise InputError(f"Config key {key} must be options.NAME, with a number, text or Boolean.")
    if name in config.options:
        del config.options[name]  # A ConfigDict would hold it to the earlier value's type.
    if value is not None:
        config.options[name] = value


def _kind_of(key: str) -> type:
    if key not in KEYS:
        raise unknown("config key", key, KEYS)
    return KEYS[key].kind


def _typed(key: str, value: Any) -> Any:
    kind, optional = _kind_of(key), KEYS[key].default is None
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


def length_list(name: str, text: str) -> list[int]:
    """Reads lengths between commas. LO:HI and LO:HI:STEP are ranges, which leave out HI."""
    lengths = list[int]()
    for part in text.split(","):
        try:
            bounds = [int(x) for x in part.split(":", 2)]
            found = range(*bounds) if len(bounds) > 1 else bounds
        except ValueError as error:
            raise InputError(
                f"{name} takes whole numbers between commas, or ranges such as 41:101, not "
                f"{quoted(text)}."
            ) from error
        if not found:
            raise InputError(f"{name} has the empty range {quoted(part)}: LO:HI leaves out HI.")
        lengths += found[: MAX_SYMBOLS + 1]  # Any more would hold a length that is refused.
    return lengths


def parse_value(key: str, text: str) -> Any:
    """Reads a key's value as it is typed on a command line."""
    if key.startswith(OPTIONS):  # Its type is not known before its piece is.
        for number in (int, float):
            with contextlib.suppress(ValueError):
                return number(text)
        return {"true": True, "false": False}.get(text.lower(), text)
    kind = _kind_of(key)
    try:
        return {"true": True, "false": False}[text.lower()] if kind is bool else kind(text)
    except (KeyError, ValueError) as error:
        cause = f"Config key {key} takes {kind.__name__} values, not {quoted(text)}."
        raise InputError(cause) from error


def short_key(key: str) -> str:
    """Shortens a key for labels: `model.position` to `position`, and `format.name` to `format`."""
    return key.removesuffix(".name").rpartition(".")[2]


def check(config: ConfigDict) -> None:
    """Raises `InputError` for a value that is out of range."""
    flat = flatten(config)

    def require(key: str, holds: bool, wanted: str) -> None:
        if not holds:
            raise InputError(f"Config key {key} must be {wanted}, not {flat[key]}.")

    for name, rule in KEYS.items():
        require(name, flat[name] is None or rule.allows(flat[name]), rule.wanted)
        if rule.choices and flat[name] not in (*rule.choices, rule.default):
            raise unknown(name, flat[name], rule.choices)
    if config.data.sampling == "uniform":
        for name in ("data.alpha", "data.carry_share"):
            default = KEYS[name].default
            require(name, flat[name] == default, f"{default:g} unless data.sampling is lengths")
    for key in ("format.template", "format.vocabulary"):
        if config.format.name != "template" and ":" not in config.format.name:
            require(key, not flat[key], "empty unless format.name is template")
    for key, needed in _ONLY_WITH.items():
        require(key, flat[key] is None or bool(flat[needed]), f"left out without {needed}")
    for key, other in _NEVER_WITH:
        require(key, not (flat[key] and flat[other]), f"left out with {other}")
    for key in ("test.b_lengths", "test.every_checkpoint"):
        require(key, not flat[key] or bool(config.test.lengths), "left out without test.lengths")
    if not config.data.train_file:
        require("data.labels", config.data.labels == "true", "true without data.train_file")
    if config.rounds.every:
        require("rounds.first_step", config.rounds.first_step < config.steps, "below steps")
    if config.optimizer.schedule == "constant":
        require("optimizer.final_share", not config.optimizer.final_share, "0 at a constant rate")
    model = config.model
    if model.position != "absolute" and model.context is not None:
        raise _idle("model.context", flat, "positions are absolute")
    if model.stick_breaking and model.position != "stick_breaking" and ":" not in model.position:
        raise _idle("model.stick_breaking", flat, "positions are stick_breaking")
    takes_offsets = model.position in ("abacus", "coupled") or ":" in model.position
    if model.test_offset_share and not takes_offsets:
        raise _idle("model.test_offset_share", flat, "positions are abacus or coupled")
    takes_base = model.position == "rope" or ":" in model.position
    if not takes_base and model.rope_base != KEYS["model.rope_base"].default:
        raise _idle("model.rope_base", flat, "positions are rope")
    if model.loops == 1:
        require("model.input_injection", not model.input_injection, "False unless the model loops")
        require("model.random_loops", not model.random_loops, "0 unless the model loops")
    if model.norm == "none":
        require("model.norm_position", model.norm_position == "before", "left out without a norm")
    most = MAX_BLOCKS // (model.layers or SIZES[model.size]["layers"])
    require("model.loops", model.loops <= most, f"at most {most}, for {MAX_BLOCKS} blocks in all")


def _idle(key: str, flat: Mapping[str, Any], condition: str) -> IdleKeyError:
    return IdleKeyError(
        f"Config key {key} must be left out unless {condition}, not {flat[key]}.", key
    )


def dimensions(model: ConfigDict) -> dict[str, int]:
    """Returns layers, heads and width: those of `model.size`, except where a key overrides them."""
    sizes = {name: model[name] or value for name, value in SIZES[model.size].items()}
    if sizes["width"] % sizes["heads"] and not model.head_width:
        raise InputError(
            f"The model's width ({sizes['width']}) must be a multiple of its number of heads "
            f"({sizes['heads']}): set model.width, model.heads or model.head_width."
        )
    return sizes
