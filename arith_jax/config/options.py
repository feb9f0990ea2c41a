"""Hands the keys under `options` to the pieces that take them."""

import functools
import inspect
from collections.abc import Mapping
from typing import Any, TypeVar

from ml_collections import ConfigDict

from arith_jax.config.lookup import import_named
from arith_jax.errors import IdleKeyError, InputError, unknown

T = TypeVar("T", bound=type)


class Options:
    """Gives each class the options that its `configurable` names, as class attributes."""

    def __init__(self, config: ConfigDict) -> None:
        self._config, self._given = config, config.options.to_dict()
        self._offered: set[str] = set()

    def applied(self, piece: T) -> T:
        """Returns the class itself, or a subclass that has the config's values."""
        names = getattr(piece, "configurable", ())
        self._offered.update(names)
        chosen = {
            x: _typed(x, self._given[x], getattr(piece, x)) for x in names if x in self._given
        }
        return _subclass(piece, tuple(chosen.items())) if chosen else piece

    def require_all_taken(self) -> None:
        """Refuses an option that no piece takes, so that a mistyped one is never ignored."""
        # A function's first parameters are what the trainer gives it.
        functions = (
            ("optimizer", "optimizer.name", 0),
            ("loss", "loss", 2),
            ("filter", "rounds.filter", 1),
        )
        for kind, key, first in functions:
            if self._given and ":" in self._config[key]:
                named = inspect.signature(import_named(kind, self._config[key])).parameters
                self._offered.update(set(list(named)[first:]) - {"loss_mask"})
        for name in sorted(self._given.keys() - self._offered):
            cause = f"No piece of this config takes options, so options.{name} is idle."
            if self._offered:
                cause = str(unknown("option for this config's pieces", name, self._offered))
            raise IdleKeyError(cause, f"options.{name}")


def taken_by(function: Any, options: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the options that a function's parameters name."""
    named = inspect.signature(function).parameters
    return {name: value for name, value in options.items() if name in named}


def _typed(name: str, value: Any, default: Any) -> Any:
    if type(default) is float and type(value) is int:
        return float(value)
    if type(default) is str:  # A command line cannot tell "10" from 10.
        return str(value)
    if default is not None and type(value) is not type(default):
        kind = type(default).__name__
        raise InputError(f"Config key options.{name} takes {kind} values, not {value!r}.")
    return value


@functools.cache
def _subclass(piece: Any, values: tuple[tuple[str, Any], ...]) -> Any:
    # In a Flax module, an attribute overrides a field's default only if it is annotated.
    fields = getattr(piece, "__dataclass_fields__", {})
    annotations = {name: fields[name].type for name, _ in values if name in fields}
    body = {"__module__": piece.__module__, "__annotations__": annotations, **dict(values)}
    return type(piece)(piece.__name__, (piece,), body)
