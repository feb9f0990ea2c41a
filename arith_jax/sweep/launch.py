"""Plans a sweep, and trains it here, as one shard, or on Slurm."""

import dataclasses
import shlex
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from arith_jax.config.changed_defaults import settled
from arith_jax.config.keys import KEYS
from arith_jax.config.presets import load_sweep, load_tuning, resolve_config
from arith_jax.config.schema import flatten
from arith_jax.errors import InputError
from arith_jax.storage import locks, paths
from arith_jax.storage.sweep_record import Keys, SweepRecord
from arith_jax.sweep.declare import placed, tuning_of
from arith_jax.sweep.plan import MAX_RUNS, Axes, PlannedRun, crossed, plan_runs, without
from arith_jax.sweep.provenance import provenance_of
from arith_jax.sweep.runner import Sweep
from arith_jax.sweep.shards import read_shard, shards_of, train_shard
from arith_jax.sweep.slurm import submit
from arith_jax.types import PathLike


def run_sweep(
    config: PathLike | ConfigDict,
    workdir: PathLike,
    grid: Mapping[str, Iterable[Any]] | None = None,
    seeds: Iterable[int] | None = None,
    overrides: Mapping[str, Any] | None = None,
    *,
    tune: Mapping[str, Iterable[Any]] | None = None,
    tune_seeds: Iterable[int] | None = None,
    dry_run: bool = False,
    report: bool = True,
    group: int | None = None,
    runs_per_gpu: int = 1,
    require_platform: str | None = None,
    shard: str | None = None,
    slurm: bool = False,
    shards: int | None = None,
    sbatch: str | Sequence[str] = (),
    throttle: int | None = None,
) -> dict[str, Any]:
    """Trains every combination of some config values and seeds, and writes a report on the runs.

    A setting is one combination of values, and has a run for each seed. If the config file defines
    `get_sweep()` or `get_tuning()`, then `grid` and `tune` narrow or multiply the file's lists. A
    run that fails does not stop the others. The same call resumes a sweep, and tries its failed
    runs again. docs/sweeps.md has the details.

    The runs train in worker processes. On an accelerator, call `run_sweep` before anything that
    starts JAX, so that the workers find the memory free.

    Args:
        config: A preset's name, the path of a config file, or a `ConfigDict`. A `ConfigDict` has
            no sweep of its own.
        workdir: The sweep's directory. It must be new, be empty, or hold a sweep that this call
            resumes or extends.
        grid: Maps each config key to the values that it takes, as in
            `{"model.position": ["rope", "alibi"]}`. With several keys, every combination trains.
        seeds: The seeds on which each setting trains. By default, the seeds are the config's own.
        overrides: Config keys to change in every run, with their new values.
        tune: Maps each config key that is tuned to its candidate values, as in
            `{"optimizer.learning_rate": [1e-3, 3e-3]}`. With several keys, every combination is a
            candidate. Each setting gets its own best candidate, which is chosen on validation
            problems.
        tune_seeds: The seeds on which every candidate trains. The default is 1000 and 1001.
        dry_run: If True, checks and lists the runs, and trains none.
        report: Whether to write a report at the end, into the folder `report` of `workdir`.
        group: The largest number of runs that train together in one compiled program. The default
            is 1 on a CPU, and more on an accelerator.
        runs_per_gpu: The number of worker processes that share each GPU.
        require_platform: "cpu", "gpu" or "tpu". The sweep is refused if JAX finds another platform.
        shard: A text "I/N", which divides the sweep into N shards and trains only shard I. Shards
            are counted from 0. The shard that ends last writes the report.
        slurm: If True, submits the shards that are neither finished nor queued as a Slurm job
            array, and returns at once. `slurm` cannot be combined with `shard`.
        shards: The number of shards that `slurm` makes. By default, there is one for each tuned
            setting and for each set of runs that could share a program, up to 100.
        sbatch: Options that `slurm` passes to `sbatch`, as a list or as one string such as
            `"--gpus=1 --time=30"`.
        throttle: The largest number of shards that Slurm may run at once.

    Returns:
        The dictionary that `arith-jax sweep --json` prints. Its `runs` and `tuning` list the
        reported runs and the tuning runs, each with its `name`, `settings`, `workdir` and
        `status`. After training, a finished run also has its result, and a failed run has an
        `error`. The dictionary then has the number of runs that `failed`, and the path of the
        `report`. With `slurm`, it has the `job`, and the shards that were `submitted` or already
        `queued`.

    Example:
        >>> grid = {"model.position": ["rope", "alibi"]}
        >>> plan = arith_jax.run_sweep("quickstart", "runs/sweep", grid, [0, 1], dry_run=True)
        >>> names = [row["name"] for row in plan["runs"]]  # Four runs
        >>> result = arith_jax.run_sweep("quickstart", "runs/sweep", grid, [0, 1])  # doctest: +SKIP
    """
    counts = {"group": group, "runs_per_gpu": runs_per_gpu, "shards": shards, "throttle": throttle}
    for name, count in counts.items():
        if count is not None and not (isinstance(count, int) and 1 <= count <= MAX_RUNS):
            raise InputError(
                f"{name} must be a whole number from 1 to {MAX_RUNS:,}, not {count!r}."
            )
    if shard is not None and slurm:
        raise InputError("Give shard or slurm, not both: slurm submits every shard.")
    if (shards or sbatch or throttle) and not slurm:
        raise InputError(
            "throttle, shards and sbatch are for slurm. To train one shard here, give shard=I/N."
        )
    chosen = None if shard is None else read_shard(shard)
    if seeds is not None and "seed" in (grid or {}):
        raise InputError("The grid names seed twice.")
    axes = {
        "grid": _axes({**(grid or {}), **({} if seeds is None else {"seed": seeds})}),
        "tune": _axes(tune or {}),
    }
    tune_seeds = None if tune_seeds is None else _seeds(tune_seeds)
    overrides, folder = flatten(overrides or {}), paths.path_of(workdir)
    record = SweepRecord.read(folder)
    planned = planned_runs(config, axes["grid"], axes["tune"], overrides)
    stored = list({run.folder: run.config for run in record.runs.values()}.values())
    runs = placed([run._replace(config=settled(run.config, stored)) for run in planned], record)
    tuning = tuning_of(runs, tune_seeds, record, folder)
    if tune_seeds and not tuning:
        raise InputError("tune_seeds is for a sweep that tunes. Name candidates with --tune.")
    sweep = Sweep(runs, folder, group, runs_per_gpu, report, require_platform, tuning)
    configs = (run.config for run in (*runs, *sweep.trials(runs)))
    provenance = provenance_of(config, workdir, overrides, axes, tune_seeds, configs)
    sweep = dataclasses.replace(sweep, provenance=provenance)
    if slurm:
        return submit(sweep, shards, _words(sbatch), throttle, dry_run)
    if dry_run:
        rows = sweep.listing(shards_of(sweep, chosen[1])[chosen[0]] if chosen else runs)
        checked = {"platform": sweep.machine_for([]).platform} if require_platform else {}
        return rows | checked
    if chosen:
        return train_shard(sweep, *chosen)
    prepared = sweep.prepare(runs)
    with locks.writing(sweep.workdir):
        sweep.record()
        return sweep.train(runs, *prepared) | {"report": sweep.write_report()}


def planned_runs(
    config: PathLike | ConfigDict, grid: Axes, tune: Axes, overrides: Keys
) -> list[PlannedRun]:
    """Combines the config file's own sweep and candidates with what the command gives."""
    for key in {*grid, *tune}:
        roles = {"set for every run": overrides, "an axis of the grid": grid, "tuned": tune}
        if len(named := [role for role, keys in roles.items() if key in keys]) > 1:
            raise InputError(f"{key} is both {named[0]} and {named[1]}.")
    preset, tuning = (load(config) for load in (load_sweep, load_tuning))
    swept = {key for settings in preset for key in flatten(settings)}
    axes = {**grid, **{key: [x] for key, x in overrides.items() if key in swept}}
    # A key that the command fixes is no longer the config file's to tune.
    candidates = [without(x, [*grid, *overrides]) for x in crossed(tuning, tune)]
    candidates = list({repr(x): x for x in candidates}.values()) if any(candidates) else []
    return plan_runs(resolve_config(config, overrides), crossed(preset, axes), candidates)


def _axes(given: Mapping[str, Iterable[Any]]) -> dict[str, list[Any]]:
    if not isinstance(given, Mapping):
        raise InputError(f'Give keys with their values, as in {{"steps": [1, 2]}}, not {given!r}.')
    return {key: _values(key, values) for key, values in given.items()}


def _seeds(given: Iterable[int]) -> list[int]:
    seeds = _values("tune_seeds", given)
    if not all(type(x) is int and KEYS["seed"].allows(x) for x in seeds):
        raise InputError(f"Each of tune_seeds must be {KEYS['seed'].wanted}, unlike {seeds}.")
    return seeds


def _values(key: str, values: Any) -> list[Any]:
    """Returns an axis's values, with NumPy's numbers as Python's."""
    if isinstance(values, str) or not isinstance(values, Iterable) or not (listed := list(values)):
        raise InputError(f"A sweep needs a list of one or more values for {key}, not {values!r}.")
    return [x.item() if isinstance(x, np.generic) else x for x in listed]


def _words(options: str | Sequence[str]) -> list[str]:
    try:
        return shlex.split(options) if isinstance(options, str) else list(options)
    except ValueError as error:
        raise InputError(f"Cannot read the options for sbatch: {error}.") from error
