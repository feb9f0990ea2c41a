"""Loads a preset or a config file, with any `:name=value,...` arguments, or a `run.json`."""

import ast
import inspect
import json
import os
import runpy
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from arith_jax.config.changed_defaults import stored_config
from arith_jax.config.lookup import keep_imports_out_of
from arith_jax.config.own_code import own_pieces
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
    """Loads a preset or a config file as a new config, which you can change and then train.

    Args:
        specification: A preset's name, or the path of a config file. A Python file is run, and
            must define `get_config()`. Arguments for that function follow a colon, with commas
            between them, as in "tutor:task=add,view=short". The file may also be a JSON object of
            config keys, or a run's `run.json`, which gives that run's config. `endpoint.url` is
            never taken from a JSON file, so that your API key cannot go to a server that only a
            stored file names.

    Returns:
        A new `ConfigDict` that has every config key. Keys that the preset or file does not set
        have their defaults.

    Raises:
        InputError: If there is no such preset or file, or if the file does not give a config.

    Example:
        >>> config = arith_jax.load_config("tutor:task=add")
        >>> config.steps = 100
        >>> stored = arith_jax.load_config("runs/quickstart/run.json")
    """
    config = _call(os.fspath(specification), "get_config")
    if not isinstance(config, ConfigDict | Mapping):
        raise InputError(f"get_config() in {specification} must return a ConfigDict.")
    return make_config(config)


def load_sweep(config: PathLike | ConfigDict) -> list[Mapping[str, Any]]:
    """Returns the keys that each run of a config file's sweep changes, or one empty run."""
    return _listed(config, "get_sweep")


def load_tuning(config: PathLike | ConfigDict) -> list[Mapping[str, Any]]:
    """Returns the keys that each of a config file's candidates changes, or one empty candidate."""
    return _listed(config, "get_tuning")


def _listed(config: PathLike | ConfigDict, function: str) -> list[Mapping[str, Any]]:
    found = _call(os.fspath(config), function) if isinstance(config, str | os.PathLike) else None
    if found is None:
        return [{}]
    if not (isinstance(found, list) and found and all(isinstance(x, Mapping) for x in found)):
        raise InputError(f"{function}() in {config} must return a list of dicts.")
    return found


def config_file(specification: str) -> Path:
    """Returns the file that a preset's name or a path stands for."""
    name = specification.partition(":")[0]
    if not (name.endswith((".py", ".json")) or Path(name).name != name or Path(name).is_file()):
        return look_up("preset", name, preset_files())
    path = Path(name).expanduser()
    if path.suffix not in (".py", ".json") or not path.is_file():
        raise InputError(f"The config {name} is not a Python or JSON file that exists.")
    return path


def _read_json(path: Path) -> ConfigDict:
    """Reads a run's `run.json`, or a JSON object of config keys. It is data, so nothing is run."""
    try:
        content = json.loads(path.read_bytes())
    except ValueError as error:
        raise InputError(f"The config {path} is not JSON: {error}.") from error
    if not isinstance(content, dict) or ("format_version" in content) != isinstance(
        content.get("config"), dict
    ):
        raise InputError(f"{path} is neither a run's run.json nor a JSON object of config keys.")
    config = stored_config(content["config"]) if "config" in content else make_config(content)
    if "config" in content:
        keep_imports_out_of(path.parent, own_pieces(config))
    if config.endpoint.url:  # Your key must not go to a server that only a stored file names.
        config.endpoint.url = None
    return config


def _call(specification: str, function: str) -> Any:
    """Passes the function those arguments that it takes. Gives None if the file lacks it."""
    (name, _, argument_text), path = specification.partition(":"), config_file(specification)
    if path.suffix == ".json":
        _arguments(name, argument_text, [])
        return _read_json(path) if function == "get_config" else None
    if name not in preset_files() and (folder := str(path.resolve().parent)) not in sys.path:
        sys.path.append(folder)  # It may import, or name pieces in, the files beside it.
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
