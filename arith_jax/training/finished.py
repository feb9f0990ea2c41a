"""Whether a run's stored result still stands, and whether the run may train on."""

from typing import Any

from arith_jax.errors import InputError
from arith_jax.experiment import Experiment
from arith_jax.runtime.progress import say
from arith_jax.storage import checkpoints, files
from arith_jax.storage.identity import changes
from arith_jax.storage.rundir import RunDirectory


def standing_result(experiment: Experiment, run: RunDirectory) -> dict[str, Any] | None:
    """Returns the result of a run that exists, or None if it is still to compute.

    Raises `InputError` if the problem files have changed.
    """
    steps, stored_steps = run.config.steps, run.open(run.path).config.steps
    if steps >= stored_steps:
        return _checked(experiment, run, files.read_if_whole(run.result) if run.finished else None)
    if result := _checked(experiment, run, files.read_if_whole(run.result_at(steps))):
        return result | {"raised_to": stored_steps}
    raise InputError(
        f"The result of {run.path} at {steps:,} steps no longer stands, and the run has been "
        f"raised to {stored_steps:,}. Pass those steps."
    )


def _checked(
    experiment: Experiment, run: RunDirectory, result: dict[str, Any] | None
) -> dict[str, Any] | None:
    if result is None:
        return None
    if (run.config.data.train_file or run.config.data.test_file) and not experiment.data.lost:
        experiment.data.read_files()
    if changed := changes(result.get("identity"), experiment.identity):
        say(f"warning: The code of {' and '.join(changed)} has changed: scoring {run.path}.")
        return None
    try:
        if experiment.source.has_weights:
            checkpoints.verify(run.checkpoints, result["step"])
    except checkpoints.DamagedError as error:
        say(f"warning: {error} The run makes it again.")
        return None
    # A stored result may lack the count. Counting traces the model, which may start a backend.
    return result if "parameters" in result else result | {"parameters": experiment.parameter_count}


def require_same_code(experiment: Experiment, run: RunDirectory) -> None:
    """Refuses to train on with changed code.

    Before a step is made. Otherwise the weights would belong to neither version.
    """
    if changed := changes(run.identity, experiment.identity):
        raise InputError(
            f"The code of {' and '.join(changed)} has changed since the run in {run.path} began, "
            "so it cannot train on. Restore it, or start a new run with "
            f"--config.init_from={run.path}."
        )
