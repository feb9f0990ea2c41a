"""Finds the piece that a config names: ours by name, a user's by import."""

import importlib
import inspect
import os
import re
import sys
from collections.abc import Mapping
from typing import Any, TypeVar

from arith_jax.errors import InputError, look_up, quoted

T = TypeVar("T", bound=type)


def find_piece(kind: str, name: str, built_in: Mapping[str, T], base: type) -> T:
    """A subclass of `base`."""
    if ":" not in name:
        return look_up(kind, name, built_in)
    found = import_named(kind, name)
    if not (isinstance(found, type) and issubclass(found, base)):
        raise InputError(f"The {kind} {name} must subclass arith_jax.extend.{base.__name__}.")
    if inspect.isabstract(found):
        missing = ", ".join(sorted(getattr(found, "__abstractmethods__", ())))
        raise InputError(f"The {kind} {name} must define: {missing}.")
    return found  # type: ignore[return-value]


def import_named(kind: str, name: str) -> Any:
    """Whatever `package.module:Name` stands for."""
    if not re.fullmatch(r"\w+(\.\w+)*:\w+", name) or ".py:" in name:
        raise InputError(f"Name your own {kind} as package.module:Name, not {quoted(name)}.")
    module, _, attribute = name.partition(":")
    # A console script, unlike `python`, does not look in the current directory.
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())
    try:
        return getattr(importlib.import_module(module), attribute)
    except Exception as error:  # It is the user's code, which may raise anything.
        cause = " ".join(str(error).split())
        raise InputError(
            f"Cannot load the {kind} {name}: {type(error).__name__}: {cause}. Its module must be "
            "installed, on PYTHONPATH or in the current directory."
        ) from error
