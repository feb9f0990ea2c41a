"""Plans a sweep, and trains it here, as one shard, or on Slurm."""

import os
import shlex
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from arith_jax.config.presets import load_sweep, resolve_config
from arith_jax.config.schema import flatten
from arith_jax.errors import InputError
from arith_jax.storage import locks, paths
from arith_jax.sweep.plan import MAX_RUNS, PlannedRun, plan_runs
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
    dry_run: bool = False,
    report: bool = True,
    group: int | None = None,
    runs_per_gpu: int = 1,
    require_platform: str | None = None,
    shard: str | None = None,
    slurm: bool = False,
    shards: int | None = None,
    sbatch: str | Sequence[str] = (),
) -> dict[str, Any]:
    """Trains a grid of settings and seeds, and returns what `arith-jax sweep --json` prints.

    A run that fails has an `error` in the result, and the others go on. See docs/sweeps.md.

    Args:
        config: A preset's name, a config file, or a `ConfigDict`, which has no sweep of its own.
        workdir: A new or empty directory, or one that holds this sweep.
        grid: The values of each config key, as in `{"model.position": ["rope", "alibi"]}`.
        seeds: The seeds of each setting.
        overrides: Config keys to change in every run.
        dry_run: Checks and lists the runs, and trains none.
        report: Whether to end with a report, in the work directory's `report`.
        group: The most runs that train in one program.
        runs_per_gpu: How many processes share each GPU.
        require_platform: "cpu", "gpu" or "tpu", to fail on any other.
        shard: "I/N" trains the I-th of N shards alone, counted from 0.
        slurm: Submits the missing shards as a job array, and returns at once.
        shards: How many shards `slurm` makes. Default: one for each group.
        sbatch: Options for `sbatch`, as in "--gpus=1 --time=30".
    """
    for name, count in {"group": group, "runs_per_gpu": runs_per_gpu, "shards": shards}.items():
        if count is not None and not (isinstance(count, int) and 1 <= count <= MAX_RUNS):
            raise InputError(
                f"{name} must be a whole number from 1 to {MAX_RUNS:,}, not {count!r}."
            )
    if shard is not None and slurm:
        raise InputError("Give shard or slurm, not both: slurm submits every shard.")
    if (shards or sbatch) and not slurm:
        raise InputError(
            "shards and sbatch are for slurm. To train one shard here, give shard=I/N."
        )
    chosen = None if shard is None else read_shard(shard)
    runs = _planned(config, grid or {}, seeds, flatten(overrides or {}))
    sweep = Sweep(runs, paths.path_of(workdir), group, runs_per_gpu, report, require_platform)
    if slurm:
        return submit(sweep, shards, _words(sbatch), dry_run)
    if dry_run:
        rows = sweep.listing(shards_of(sweep, chosen[1])[chosen[0]] if chosen else runs)
        checked = {"platform": sweep.machine_for(runs).platform} if require_platform else {}
        return {"runs": rows} | checked
    if chosen:
        return train_shard(sweep, *chosen)
    pending, machine = sweep.pending(runs), sweep.machine_for(runs)
    with locks.writing(sweep.workdir):
        sweep.record()
        result = sweep.train(runs, pending, machine)
        return result | {"report": sweep.write_report() if result["failed"] < len(runs) else None}


def _planned(
    config: PathLike | ConfigDict,
    grid: Mapping[str, Iterable[Any]],
    seeds: Iterable[int] | None,
    overrides: Mapping[str, Any],
) -> list[PlannedRun]:
    if seeds is not None and "seed" in grid:
        raise InputError("The grid names seed twice.")
    given = dict(grid) if seeds is None else {**grid, "seed": seeds}
    axes = {key: _values(key, values) for key, values in given.items()}
    preset = load_sweep(os.fspath(config)) if isinstance(config, str | os.PathLike) else [{}]
    swept = {key for settings in preset for key in flatten(settings)}
    for key, value in overrides.items():
        if key in axes:
            raise InputError(f"{key} is both set for every run and an axis of the grid.")
        if key in swept:
            axes[key] = [value]
    return plan_runs(resolve_config(config, overrides), preset, axes)


def _values(key: str, values: Any) -> list[Any]:
    """Returns an axis's values, with NumPy's numbers as Python's."""
    if isinstance(values, str) or not isinstance(values, Iterable) or not (listed := list(values)):
        raise InputError(f"The grid needs a list of one or more values for {key}, not {values!r}.")
    return [x.item() if isinstance(x, np.generic) else x for x in listed]


def _words(options: str | Sequence[str]) -> list[str]:
    try:
        return shlex.split(options) if isinstance(options, str) else list(options)
    except ValueError as error:
        raise InputError(f"Cannot read the options for sbatch: {error}.") from error
