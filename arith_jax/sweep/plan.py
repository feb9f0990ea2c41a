"""The runs that one command asks for: a grid of settings, times seeds, with their candidates."""

import collections
import itertools
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from ml_collections import ConfigDict

from arith_jax.config import schema
from arith_jax.config.keys import HELD_OUT, KEYS, TUNING
from arith_jax.config.own_code import own_pieces
from arith_jax.config.schema import changed_keys, flatten, make_config, parse_value
from arith_jax.errors import IdleKeyError, InputError, quoted
from arith_jax.experiment import Experiment
from arith_jax.storage.sweep_record import Keys, folder_name
from arith_jax.training.groups import best_group_size, group_key
from arith_jax.training.plan import Plan

MAX_RUNS = 10_000
_NEVER_TUNED = "seed", "task", "test.", "validation."

Axes = Mapping[str, Sequence[Any]]
"""Config keys, each with the values that it takes."""


class PlannedRun(NamedTuple):
    """One run of a sweep, with the keys that the grid set and its whole config."""

    name: str
    """The run's directory within the sweep, as `FOLDER/seedN`."""
    settings: Keys
    config: ConfigDict
    candidates: Sequence[Keys] = ()
    """The keys that each tuning candidate changes. No candidate is applied to `config` yet. A
    setting that is not tuned has no candidates."""

    @property
    def folder(self) -> str:
        """Returns the directory that all seeds of the run's setting share."""
        return self.name.rpartition("/")[0]


def read_axes(flag: str, texts: Sequence[str]) -> dict[str, list[Any]]:
    """Reads the axes of `--grid` or `--tune` from texts such as `model.position=rope,alibi`."""
    axes = {}
    for text in texts:
        key, equals, values = text.partition("=")
        if not (equals and values):
            raise InputError(f"Write {flag} as KEY=VALUE,VALUE, not {quoted(text)}.")
        if key in axes:
            raise InputError(f"{flag} names {key} twice.")
        axes[key] = [parse_value(key, value) for value in values.split(",")]
    return axes


def crossed(preset: Sequence[Keys], axes: Axes) -> list[dict[str, Any]]:
    """Returns a preset's list of keys, narrowed or multiplied by each axis.

    If every item of the preset has an axis's key, and its values all occur, the axis keeps just
    the items that have them. Otherwise it replaces the preset's values.
    """
    grid = [flatten(settings) for settings in preset]
    for key, values in axes.items():
        own = [settings.get(key) for settings in grid]
        if all(key in settings for settings in grid) and all(value in own for value in values):
            grid = [settings for settings, value in zip(grid, own, strict=True) if value in values]
        else:
            require_few(len(grid) * len(values))
            grid = [settings | {key: x} for settings, x in itertools.product(grid, values)]
    return grid


def require_few(count: int) -> None:
    """Refuses a sweep of this many runs, if they are too many."""
    if count > MAX_RUNS:
        raise InputError(f"A sweep has at most {MAX_RUNS:,} runs, its tuning runs included.")


def without(keys: Keys, unwanted: Collection[str]) -> dict[str, Any]:
    """Returns the keys that are not among the unwanted ones."""
    return {key: x for key, x in keys.items() if key not in unwanted}


def fingerprint(keys: Keys) -> Hashable:
    """Returns a value that is the same for the seeds of one setting, given their changed keys."""
    return frozenset(without(keys, ["seed"]).items())  # In a set, 1 and 1.0 are one value.


def plan_runs(
    base: ConfigDict, grid: Sequence[Keys], candidates: Sequence[Keys] = ()
) -> list[PlannedRun]:
    """Returns a run for each item of the grid, after checking its config with each candidate.

    A key that only some settings take, such as one scheme's option, applies to those alone.
    """
    tuned = {key for candidate in candidates for key in candidate}
    if refused := sorted(key for key in tuned if key.startswith(_NEVER_TUNED)):
        raise InputError(f"{refused[0]} cannot be tuned: it says what is measured. Use --grid.")
    require_few(len(grid))
    checker, runs = _Checker(), dict[Hashable, PlannedRun]()
    for given in grid:
        settings = without(given, tuned) | {"seed": given.get("seed", base.seed)}
        try:
            run = checker.planned(base, settings, candidates)
        except InputError as error:
            raise InputError(f"In the run {_name(settings)}: {error}") from error
        runs.setdefault((fingerprint(changed_keys(run.config)), run.config.seed), run)
    checker.require_all_taken()
    # A sweep that is stopped early then has a first seed of as many settings as it can.
    return sorted(runs.values(), key=lambda run: run.config.seed)


class _Checker:
    """Checks each setting's config once, and finds the keys that none of its pieces takes."""

    def __init__(self) -> None:
        self._idle: dict[Hashable, list[str]] = {}
        self._errors: dict[str, IdleKeyError] = {}
        self._taken = set[str]()

    def planned(self, base: ConfigDict, settings: Keys, candidates: Sequence[Keys]) -> PlannedRun:
        """Returns the run with these settings, and with those candidates that apply to it."""
        idle = [self._idle_keys(make_config(base, settings, x)) for x in candidates or [{}]]
        unused = set.intersection(*map(set, idle))
        config = make_config(base, settings, _defaults(unused))
        distinct: dict[Hashable, Keys] = {}
        for candidate, own in zip(candidates, idle, strict=False):
            keys = without(candidate, own)
            distinct.setdefault(fingerprint(changed_keys(make_config(config, keys))), keys)
        if not any(distinct.values()) or (len(distinct) == 1 and any(idle) and len(candidates) > 1):
            distinct = {}  # Nothing that is tuned applies to this setting.
        if distinct:
            config.validation.mode = HELD_OUT
        schema.check(
            make_config(config, *list(distinct.values())[:1])
        )  # The seed is still to check.
        settings = without(settings, unused)
        return PlannedRun(_name(settings, bool(distinct)), settings, config, [*distinct.values()])

    def _idle_keys(self, config: ConfigDict) -> list[str]:
        """Returns the keys that the config can take only at their defaults. It checks the rest."""
        if (known := fingerprint(changed_keys(config))) not in self._idle:
            _require_sweepable(config)
            idle = self._idle[known] = []
            while True:
                try:
                    Plan(Experiment.from_config(make_config(config, _defaults(idle))))
                    break
                except IdleKeyError as error:
                    idle.append(error.key)
                    self._errors.setdefault(error.key, error)
            self._taken.update(without(changed_keys(config), idle))
        return self._idle[known]

    def require_all_taken(self) -> None:
        """Refuses a key that no setting takes, so that a mistyped one is never ignored."""
        for key, error in self._errors.items():
            if key not in self._taken:
                raise error


def _defaults(keys: Collection[str]) -> dict[str, Any]:
    return {key: KEYS[key].default if key in KEYS else None for key in keys}


def _require_sweepable(config: ConfigDict) -> None:
    if config.validation.mode == TUNING:
        raise InputError("A sweep makes its own tuning runs. Leave out validation.mode.")
    for name in own_pieces(config).values():
        if name.startswith("__main__:"):
            raise InputError(
                f"A sweep's workers cannot import {name} from a notebook or script. Move it to a "
                "file, and name it as module:Name."
            )


def _name(settings: Keys, tuned: bool = False) -> str:
    folder = folder_name(settings, first=("task", "model.position", "model.mixer", "model.block"))
    return f"{folder}{'/tuned' * tuned}/seed{settings['seed']}"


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
