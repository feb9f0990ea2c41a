"""Trains a user's scheme under the protocol of the published table, and reports it there."""

from collections.abc import Mapping
from typing import Any

from arith_jax.comparison.published import (
    METHOD,
    Protocol,
    published_protocols,
    published_runs,
    require_same_protocol,
    with_published,
)
from arith_jax.comparison.reading import read_runs
from arith_jax.comparison.rows import RunRow
from arith_jax.comparison.settings import grouped
from arith_jax.config.schema import changed_keys, flatten
from arith_jax.errors import InputError
from arith_jax.storage import paths
from arith_jax.storage.sweep_record import RECORD, Tuning
from arith_jax.sweep.launch import planned_runs, run_sweep
from arith_jax.sweep.runner import report_on
from arith_jax.types import PathLike

PRESET = "compare_positions:size=standard"
_PLAIN_ROW = {
    "model.architecture": "decoder",
    "model.position": "none",
    "model.mixer": "attention",
    "model.canon": "",
    "format.markers": "none",
}
"""The keys in which the preset's settings differ. Fixing them all leaves one setting in a panel."""


def compare_with_published(
    workdir: PathLike, overrides: Mapping[str, Any], *, dry_run: bool = False, report: bool = True
) -> dict[str, Any]:
    """Adds your position scheme, mixer or block to the published comparison of schemes.

    Your model is tuned, trained and scored under the protocol of the published rows, and is then
    reported among them. Only your model trains, since the published scores ship with the package.
    The same call resumes the work, and a call with other keys adds another row.

    Args:
        workdir: The directory for your runs, which becomes a sweep's directory.
        overrides: The config keys that describe your model, such as `{"model.position":
            "fading:Fading"}`. Without `model.position`, the scheme is `none`. The key `task` picks
            one panel. By default, the model trains in every published panel of its architecture.
        dry_run: If True, checks and lists the runs, and trains none.
        report: Whether to write the report, into the folder `report` of `workdir`.

    Returns:
        The dictionary that `arith-jax compare --json` prints, which has the keys of `run_sweep`'s.

    Raises:
        InputError: If a key would change the protocol, as `steps` or `model.width` would. The
            message names the keys, and nothing has been trained.

    Example:
        >>> keys = {"model.position": "rope", "model.rope_base": 100.0, "task": "add"}
        >>> plan = arith_jax.compare_with_published("runs/low_base", keys, dry_run=True)
        >>> result = arith_jax.compare_with_published("runs/low_base", keys)  # doctest: +SKIP
    """
    given, folder = flatten(overrides), paths.path_of(workdir)
    if not given.keys() & set(METHOD):
        raise InputError("Name the model to compare, as with model.position=my_file:MyScheme.")
    keys, panels = _PLAIN_ROW | given, published_protocols(published_runs())
    of_panels = [RunRow(x.keys) for x in panels.values()]
    fitting = [x for x in of_panels if x["model.architecture"] == keys["model.architecture"]]
    grid = {"task": [x["task"] for x in fitting or of_panels]} | {k: [x] for k, x in keys.items()}
    tune_seeds = next(iter(panels.values())).tuning.seeds

    for runs in grouped(planned_runs(PRESET, grid, {}, {}), lambda run: run.folder):
        tuning, seeds = Tuning([*runs[0].candidates], tune_seeds), [x.config.seed for x in runs]
        protocol = Protocol(changed_keys(runs[0].config), tuning, seeds)
        require_same_protocol("This model", protocol, panels)
    if (folder / RECORD).exists():  # Its report would be refused only after the training.
        with_published(read_runs([folder]).runs)
    result = run_sweep(PRESET, workdir, grid, tune_seeds=tune_seeds, dry_run=dry_run, report=False)
    return result | ({"report": report_on(folder, True)} if report and not dry_run else {})
