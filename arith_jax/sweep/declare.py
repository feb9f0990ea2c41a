"""Fits a command's runs into what its directory has declared already, before anything trains."""

import itertools
from collections.abc import Hashable, Iterator, Sequence

from arith_jax.comparison.choice import read_trial
from arith_jax.config.keys import TUNING
from arith_jax.config.schema import changed_keys, make_config
from arith_jax.errors import InputError
from arith_jax.experiment import Experiment
from arith_jax.storage.paths import Path
from arith_jax.storage.rundir import FAILED, RunDirectory
from arith_jax.storage.sweep_record import Keys, SweepRecord, Tuning, trial_name
from arith_jax.sweep.plan import PlannedRun, fingerprint, require_few, without

_FIRST_TUNING_SEED, _TUNING_SEEDS = 1_000, 2
_DRAW_VALIDATION = "task", "options.", "data."


def placed(runs: Sequence[PlannedRun], record: SweepRecord) -> list[PlannedRun]:
    """Returns the runs, each under the name that its setting already has in the sweep, if any.

    A setting is matched by its config, so a new axis retrains nothing. Failing that, it is matched
    by the grid's keys, so that more `steps` continue its runs.
    """
    known = record.runs.values()
    by_config = {fingerprint(x.config): x.folder for x in known}
    by_settings = {
        (fingerprint(x.settings), x.folder in record.tuning): x.folder for x in known if x.settings
    }
    named: dict[str, PlannedRun] = {}
    for run in runs:
        tuned, folder = bool(run.candidates), by_config.get(fingerprint(changed_keys(run.config)))
        if folder is None or (folder in record.tuning) != tuned:
            folder = by_settings.get((fingerprint(run.settings), tuned), run.folder)
        if (name := f"{folder}/seed{run.config.seed}") in named:
            raise InputError(f"Two runs would share the directory {name}. Choose another workdir.")
        named[name] = run._replace(name=name)
    return list(named.values())


def tuning_of(
    runs: Sequence[PlannedRun], seeds: Sequence[int] | None, record: SweepRecord, workdir: Path
) -> dict[str, Tuning]:
    """Returns how each tuned setting of these runs is tuned, by its folder.

    The candidates and seeds of earlier commands stay, so a narrower command cannot undo a choice.
    Only a candidate that could not be trained is dropped, once a command no longer names it.
    """
    reported = {run.config.seed for run in runs} | {run.seed for run in record.runs.values()}
    earlier = list(dict.fromkeys(x for tuning in record.tuning.values() for x in tuning.seeds))
    free = (x for x in itertools.count(_FIRST_TUNING_SEED) if x not in reported)
    default = earlier or list(itertools.islice(free, _TUNING_SEEDS))
    if both := reported.intersection([*earlier, *(seeds or ())]):
        raise InputError(
            f"The seed {min(both)} would both tune and be reported. A reported seed must have had "
            "no say in the choice: change --seeds or --tune_seeds."
        )
    found = {}
    for run in {run.folder: run for run in runs if run.candidates}.values():
        before = record.tuning.get(run.folder, Tuning([], []))
        named = {_fingerprint(run, keys): keys for keys in run.candidates}
        kept = {
            known: keys
            for keys in before.candidates
            if (known := _fingerprint(run, keys)) in named
            or not _failed(run, keys, before, workdir)
        }
        candidates = [*kept.values(), *(x for known, x in named.items() if known not in kept)]
        own = list(dict.fromkeys([*before.seeds, *(seeds or before.seeds or default)]))
        found[run.folder] = Tuning(candidates, own)
        require_few(len(runs) + sum(len(x.candidates) * len(x.seeds) for x in found.values()))
        _require_same_problems(run, candidates)
    return found


def trials_of(run: PlannedRun, tuning: Tuning) -> Iterator[PlannedRun]:
    """Yields the tuning runs of a run's setting: each candidate on each tuning seed."""
    for keys, seed in itertools.product(tuning.candidates, tuning.seeds):
        settings = {**run.settings, **keys, "seed": seed}
        config = make_config(run.config, keys, {"seed": seed, "validation.mode": TUNING})
        yield PlannedRun(trial_name(run.folder, keys, seed), settings, config)


def directory_of(run: PlannedRun, workdir: Path) -> RunDirectory:
    """Returns the directory of a planned run, which need not exist yet."""
    return RunDirectory(workdir / run.name, run.config)


def _fingerprint(run: PlannedRun, candidate: Keys) -> Hashable:
    return fingerprint(changed_keys(make_config(run.config, candidate)))


def _failed(run: PlannedRun, candidate: Keys, tuning: Tuning, workdir: Path) -> bool:
    trials = trials_of(run, Tuning([candidate], tuning.seeds))
    return any(read_trial(directory_of(x, workdir)).status == FAILED for x in trials)


def _require_same_problems(run: PlannedRun, candidates: Sequence[Keys]) -> None:
    """Refuses candidates that would not all be scored on the same validation problems."""
    drawing = (
        {k: x for k, x in keys.items() if k.startswith(_DRAW_VALIDATION)} for keys in candidates
    )
    distinct = dict(zip(map(fingerprint, drawing), candidates, strict=True))
    try:
        first, *others = (
            (keys, Experiment.from_config(make_config(run.config, keys)).data.validation)
            for keys in distinct.values()
        )
    except InputError as error:
        raise InputError(f"In the run {run.name}: {error}") from error
    for keys, problems in others:
        if problems != first[1]:
            same = [key for key in keys if keys[key] == first[0].get(key)]
            differing = (
                x for x in without({**first[0], **keys}, same) if x.startswith(_DRAW_VALIDATION)
            )
            raise InputError(
                f"{' and '.join(differing)} cannot be tuned here, since the candidates would be "
                "scored on different validation problems. Use --grid."
            )
