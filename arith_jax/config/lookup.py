"""Finds the piece that a config names: ours by name, a user's by import."""

import importlib
import importlib.machinery
import inspect
import os
import pathlib
import re
import sys
from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

from arith_jax.errors import InputError, look_up, quoted

T = TypeVar("T", bound=type)
_data_folders: set[pathlib.Path] = set()


def find_piece(kind: str, name: str, built_in: Mapping[str, T], base: type) -> T:
    """Returns a subclass of `base`."""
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
    """Returns whatever `package.module:Name` stands for."""
    if not re.fullmatch(r"\w+(\.\w+)*:\w+", name) or ".py:" in name:
        raise InputError(f"Name your own {kind} as package.module:Name, not {quoted(name)}.")
    module, _, attribute = name.partition(":")
    # A console script, unlike `python`, does not look in the current directory.
    if os.getcwd() not in sys.path and not _within(os.getcwd(), _data_folders):
        sys.path.append(os.getcwd())
    try:
        return getattr(importlib.import_module(module), attribute)
    except Exception as error:  # It is the user's code, which may raise anything.
        cause = " ".join(str(error).split())
        raise InputError(
            f"Cannot load the {kind} {name}: {type(error).__name__}: {cause}. Its module must be "
            "installed, on PYTHONPATH or in the current directory."
        ) from error


def keep_imports_out_of(folder: pathlib.Path, pieces: Mapping[str, str]) -> None:
    """Raises `InputError` if importing one of these pieces would run a file in the folder.

    From then on, a current directory inside the folder is not searched for modules either.
    """
    own = {folder.absolute(), folder.resolve()}
    _data_folders.update(own)
    for name in pieces.values():
        parts, places = name.partition(":")[0].split("."), [*sys.path, os.getcwd()]
        if ".".join(parts) in sys.modules:
            continue
        for part in parts:  # Each package is found without being imported.
            spec = importlib.machinery.PathFinder.find_spec(part, places) if part else None
            if spec is None:
                break
            if spec.origin and _within(spec.origin, own):
                raise InputError(
                    f"The piece {quoted(name)} would be imported from {spec.origin}, inside the "
                    "run that is being opened. If you trust that code, move it out of the run."
                )
            places = list(spec.submodule_search_locations or ())


def _within(path: str, folders: Iterable[pathlib.Path]) -> bool:
    forms = pathlib.Path(path).absolute(), pathlib.Path(path).resolve()
    return any(form.is_relative_to(folder) for folder in folders for form in forms)
