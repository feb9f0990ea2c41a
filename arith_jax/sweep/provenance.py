"""Keeps a sweep's command, config file and source files in its directory, for people to read.

The program never imports these copies. Their folder's name has a hyphen, so no config can name it.
"""

import ast
import inspect
import json
import os
import pathlib
import shlex
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from ml_collections import ConfigDict

from arith_jax.config.own_code import load_pieces
from arith_jax.config.own_modules import is_own, own_imports, with_own_imports
from arith_jax.config.presets import config_file
from arith_jax.config.schema import changed_keys, make_config
from arith_jax.config.sources import hashed
from arith_jax.storage import files
from arith_jax.storage.paths import Path
from arith_jax.sweep.plan import Axes
from arith_jax.types import PathLike

_CONFIG = "config.json"


class Provenance(NamedTuple):
    """Holds a command that declares the same runs, and the files that it rests on."""

    command: str
    sources: Mapping[str, bytes]
    """Each file's content, under its path among the copies."""

    @property
    def entry(self) -> dict[str, str]:
        """Returns what `sweep.json` lists of the command."""
        digest = hashed([self.command, *map(repr, sorted(self.sources.items()))])
        return {"command": self.command, "sources": f"sources/copy-{digest[:8]}"}

    def store(self, workdir: Path) -> None:
        """Writes the command and the copies, unless they are there."""
        folder = workdir / self.entry["sources"]
        for name, content in {**self.sources, "command.txt": f"{self.command}\n".encode()}.items():
            if not (folder / name).exists():
                files.write_bytes(folder / name, content)


def provenance_of(
    config: PathLike | ConfigDict,
    workdir: PathLike,
    overrides: Mapping[str, Any],
    axes: Mapping[str, Axes],
    tune_seeds: Sequence[int] | None,
    configs: Iterable[ConfigDict],
) -> Provenance:
    """Describes one call of `run_sweep`, without the options that only say where it trains.

    Args:
        config: As the call named it. A `ConfigDict` is kept as a JSON file.
        workdir: The sweep's directory.
        overrides: The keys that it set in every run.
        axes: Those of `grid`, the seeds among them, and those of `tune`.
        tune_seeds: The tuning seeds that it named, if any.
        configs: The configs of its runs, whose pieces are copied.
    """
    pieces = {module for one in configs for _, _, module, _ in load_pieces(one)}
    modules = [x for module in pieces for x in with_own_imports(module) if is_own(x)]
    if not isinstance(config, str | os.PathLike):
        named, content = _CONFIG, json.dumps(changed_keys(make_config(config)), indent=2)
        sources = {_CONFIG: f"{content}\n".encode()}
    elif (file := config_file(named := os.fspath(config))).suffix == ".py":
        sources = {file.name: file.read_bytes()}
        modules += own_imports(ast.parse(sources[file.name]).body)
    else:  # Under the name `run.json`, the copy would be taken for a run.
        sources = {_CONFIG: file.read_bytes()}
    for module in modules:
        file = pathlib.Path(inspect.getfile(module))
        if file.suffix == ".py":
            package = module.__name__.split(".")[: None if file.stem == "__init__" else -1]
            sources["/".join([*package, file.name])] = file.read_bytes()
    return Provenance(_command(named, os.fspath(workdir), overrides, axes, tune_seeds), sources)


def _command(
    config: str,
    workdir: str,
    overrides: Mapping[str, Any],
    axes: Mapping[str, Axes],
    tune_seeds: Sequence[int] | None,
) -> str:
    """Returns a command line or, if a value has a comma or is None, the call in Python."""
    values = [x for own in axes.values() for listed in own.values() for x in listed]
    if None in (*values, *overrides.values()) or any("," in str(x) or x == "" for x in values):
        given = {**axes, "overrides": dict(overrides), "tune_seeds": tune_seeds}
        arguments = "".join(f", {name}={x!r}" for name, x in given.items() if x)
        return f"arith_jax.run_sweep({config!r}, {workdir!r}{arguments})"
    words = ["arith-jax", "sweep", f"--config={config}", f"--workdir={workdir}"]
    words += [f"--config.{key}={x}" for key, x in overrides.items()]
    for flag, own in axes.items():
        for key, listed in own.items():
            start = "--seeds=" if key == "seed" else f"--{flag}={key}="
            words.append(start + ",".join(map(str, listed)))
    words += [f"--tune_seeds={','.join(map(str, tune_seeds))}"] if tune_seeds else []
    return shlex.join(words)
