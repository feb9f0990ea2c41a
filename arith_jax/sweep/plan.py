"""The runs of a sweep: a grid of settings, times seeds."""

import collections
import hashlib
import itertools
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from ml_collections import ConfigDict

from arith_jax.config.own_code import own_pieces
from arith_jax.config.schema import flatten, make_config, parse_value, short_key
from arith_jax.errors import InputError, quoted
from arith_jax.experiment import Experiment
from arith_jax.training.groups import best_group_size, group_key
from arith_jax.training.plan import Plan

MAX_RUNS = 10_000
_LONGEST_NAME = 120

Settings = Mapping[str, Any]


class PlannedRun(NamedTuple):
    """One run of a sweep, with the keys that the grid set and its whole config."""

    name: str
    """Its directory within the sweep. It depends on the run's own settings alone."""
    settings: Settings
    config: ConfigDict


def read_axes(texts: Sequence[str]) -> dict[str, list[Any]]:
    """Reads a grid's axes from texts such as `model.position=rope,alibi`."""
    axes = {}
    for text in texts:
        key, equals, values = text.partition("=")
        if not (equals and values):
            raise InputError(f"Write a grid's axis as KEY=VALUE,VALUE, not {quoted(text)}.")
        if key in axes:
            raise InputError(f"The grid names {key} twice.")
        axes[key] = [parse_value(key, value) for value in values.split(",")]
    return axes


def plan_runs(
    base: ConfigDict, preset: Sequence[Settings], axes: Mapping[str, Sequence[Any]]
) -> list[PlannedRun]:
    """Returns the runs of the grid, after checking every one's config.

    If every setting of the preset has an axis's key, and its values all occur, the axis keeps
    just the settings that have them. Otherwise it replaces the preset's values.
    """
    grid = [flatten(settings) for settings in preset]
    for key, values in axes.items():
        own = [settings.get(key) for settings in grid]
        if all(key in settings for settings in grid) and all(value in own for value in values):
            grid = [settings for settings, value in zip(grid, own, strict=True) if value in values]
        else:
            if len(grid) * len(values) > MAX_RUNS:
                raise InputError(f"A sweep has at most {MAX_RUNS:,} runs.")
            grid = [settings | {key: x} for settings, x in itertools.product(grid, values)]

    runs: dict[str, PlannedRun] = {}
    for settings in grid:
        settings = {**settings, "seed": settings.get("seed", base.seed)}
        name = _name(settings)
        try:
            config = make_config(base, settings)
            _require_importable(config)
            Plan(Experiment.from_config(config))
        except InputError as error:
            raise InputError(f"In the run {name}: {error}") from error
        runs.setdefault(repr(flatten(config)), PlannedRun(name, settings, config))
    # A sweep that is stopped early then has a first seed of as many settings as it can.
    return sorted(runs.values(), key=lambda run: run.config.seed)


def _require_importable(config: ConfigDict) -> None:
    for name in own_pieces(config).values():
        if name.startswith("__main__:"):
            raise InputError(
                f"A sweep's workers cannot import {name} from a notebook or script. Move it to a "
                "file, and name it as module:Name."
            )


def plan_groups(
    runs: Sequence[PlannedRun], size: int | None, platform: Mapping[str, Any]
) -> list[list[PlannedRun]]:
    """Returns the groups that train in one program: of at most `size`, or as suits the platform."""
    # Each GPU may get a process of its own, but a TPU's chips all belong to one.
    devices = platform["devices"] if platform["backend"] == "tpu" else 1
    return alike_runs(runs, lambda x: size or best_group_size(x, platform["backend"], devices))


def alike_runs(
    runs: Sequence[PlannedRun], size: Callable[[ConfigDict], int]
) -> list[list[PlannedRun]]:
    """Groups the runs that could share a program, evenly, with at most `size(config)` in each."""
    alike = collections.defaultdict(list)
    for run in runs:
        alike[group_key(run.config)].append(run)
    groups = []
    for members in alike.values():
        parts = np.array_split(range(len(members)), -(-len(members) // size(members[0].config)))
        groups += [[members[index] for index in part] for part in parts]
    order = {run.name: index for index, run in enumerate(runs)}
    return sorted(groups, key=lambda group: order[group[0].name])


def _name(settings: Settings) -> str:
    words = [f"{short_key(key)}={x}" for key, x in sorted(settings.items()) if key != "seed"]
    exact = ",".join(words) or "base"
    safe = re.sub(r"[^\w.,=-]", "_", exact, flags=re.ASCII)[:_LONGEST_NAME]
    if safe != exact:
        safe += f",{hashlib.sha256(exact.encode()).hexdigest()[:8]}"
    return f"{safe}/seed{settings['seed']}"
