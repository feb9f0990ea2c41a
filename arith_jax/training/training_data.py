"""Where a run's problems come from: the built-in sampler, TFDS, or a user's files."""

import dataclasses

from arith_jax.data import own_splits
from arith_jax.errors import InputError
from arith_jax.experiment import Experiment
from arith_jax.runtime import hosts
from arith_jax.runtime.progress import say
from arith_jax.storage import files, paths
from arith_jax.storage.rundir import RunDirectory


def with_training_data(experiment: Experiment, run: RunDirectory) -> Experiment:
    """A run keeps a copy of what came from files, and resumes from it if they have gone."""
    options = experiment.config.data
    if options.tfds_dir:
        from arith_jax.data import tfds  # Slow to import.

        return dataclasses.replace(experiment, given=(tfds.read_splits(experiment), None))
    sources = list(filter(None, (options.train_file, options.test_file)))
    if not sources:
        return experiment
    if experiment.given and not all(paths.path_of(source).exists() for source in sources):
        return experiment
    splits, report = own_splits.read_splits(experiment)
    if experiment.given and experiment.splits != splits:
        raise InputError(
            f"The problems in {' and '.join(sources)} have changed since the run in {run.path} "
            "began. Restore them, or choose another work directory."
        )
    hosts.require_same("problem files", report)
    say(own_splits.describe_data(report))
    return dataclasses.replace(experiment, given=(splits, report))


def store_training_data(experiment: Experiment, run: RunDirectory) -> None:
    if experiment.data_report:
        texts = {
            name: list(map(experiment.task.write_problem, problems))
            for name, problems in zip(("d1", "d2", "d3"), experiment.splits, strict=True)
        }
        files.write_json(run.problems, {"report": experiment.data_report, **texts})
