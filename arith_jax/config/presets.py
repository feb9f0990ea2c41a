"""Turns `PRESET` or `FILE.py`, with optional `:name=value,...` arguments, into a config."""

import ast
import inspect
import os
import runpy
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from arith_jax.config.schema import make_config
from arith_jax.errors import InputError, look_up, quoted, unknown
from arith_jax.types import PathLike


def preset_files() -> dict[str, Path]:
    package = Path(__file__).parent.parent
    # A wheel carries `configs/` inside the package; a checkout has it alongside.
    folder = package / "_configs" if (package / "_configs").is_dir() else package.parent / "configs"
    return {path.stem: path for path in sorted(folder.glob("[!_]*.py"))}


def describe_preset(name: str) -> str:
    docstring = ast.get_docstring(ast.parse(preset_files()[name].read_bytes())) or ""
    return docstring.partition("\n")[0]


def resolve_config(
    config: PathLike | ConfigDict, overrides: Mapping[str, Any] | None
) -> ConfigDict:
    base = load_config(config) if isinstance(config, str | os.PathLike) else config
    return make_config(base, overrides or {})


def load_config(specification: PathLike) -> ConfigDict:
    """Returns a new config, for a config of your own to start from.

    Args:
        specification: A preset's name or a file, with any arguments, as in "tutor:task=add".
    """
    config = _call(os.fspath(specification), "get_config")
    if not isinstance(config, ConfigDict | Mapping):
        raise InputError(f"get_config() in {specification} must return a ConfigDict.")
    return make_config(config)


def load_sweep(specification: str) -> list[Mapping[str, Any]]:
    """Returns the keys that each run of the config's sweep changes.

    Without a sweep, there is one run.
    """
    sweep = _call(specification, "get_sweep")
    if sweep is None:
        return [{}]
    if not (isinstance(sweep, list) and sweep and all(isinstance(x, Mapping) for x in sweep)):
        raise InputError(f"get_sweep() in {specification} must return a list of dicts.")
    return sweep


def _call(specification: str, function: str) -> Any:
    """Passes the function those arguments that it takes. Gives None if the file lacks it."""
    name, _, argument_text = specification.partition(":")
    if name.endswith(".py") or Path(name).name != name or Path(name).is_file():
        path = Path(name).expanduser()
        if path.suffix != ".py" or not path.is_file():
            raise InputError(f"The config {name} is not a Python file that exists.")
        if (folder := str(path.resolve().parent)) not in sys.path:
            sys.path.append(folder)  # It may import, or name pieces in, the files beside it.
    else:
        path = look_up("preset", name, preset_files())
    try:
        names = runpy.run_path(str(path))
        if not callable(names.get("get_config")):
            raise InputError(f"The config file {path} defines no get_config().")
        if function not in names:
            return None
        accepted = inspect.signature(names["get_config"]).parameters
        arguments = _arguments(name, argument_text, list(accepted))
        taken = inspect.signature(names[function]).parameters
        return names[function](**{key: x for key, x in arguments.items() if key in taken})
    except InputError:
        raise
    except Exception as error:
        cause = " ".join(str(error).split())
        raise InputError(
            f"The config file {path} failed: {type(error).__name__}: {cause}"
        ) from error


def _arguments(name: str, text: str, accepted: list[str]) -> dict[str, str]:
    if text and not accepted:
        raise InputError(f"The config {name} takes no arguments. Set keys with --config.KEY=VALUE.")
    arguments = {}
    for assignment in filter(None, text.split(",")):
        key, equals, value = assignment.partition("=")
        if not equals:
            raise InputError(f"Write the config argument {quoted(assignment)} as name=value.")
        if key not in accepted:
            raise unknown(f"argument of {name}", key, accepted)
        arguments[key] = value
    return arguments
