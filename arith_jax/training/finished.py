"""Checks whether a run's stored result is still valid, and whether its training may continue."""

from typing import Any

from arith_jax.config.own_code import own_pieces
from arith_jax.errors import InputError
from arith_jax.experiment import Experiment
from arith_jax.runtime.progress import say
from arith_jax.storage import checkpoints
from arith_jax.storage.identity import Identity, changes
from arith_jax.storage.rundir import RunDirectory


def standing_result(experiment: Experiment, run: RunDirectory) -> dict[str, Any] | None:
    """Returns the stored result of an existing run, or None if it has yet to be computed.

    A result whose checkpoint is damaged must be computed again. If the run has been extended beyond
    the steps that the config asks for, the result gives the larger number as `raised_to`, and a
    missing or invalid result raises `InputError`.

    Also raises `InputError` if the user's code or problem files have changed since the run began.
    """
    require_same_code(run, run.identity)
    steps, stored_steps = run.config.steps, run.open(run.path).config.steps
    result = _checked(experiment, run, run.stored_result())
    if steps >= stored_steps:
        return result
    if result:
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
    require_same_code(run, result["identity"])  # It may have a finer hash than the run itself.
    try:
        if experiment.source.has_weights:
            checkpoints.verify(run.checkpoints, result["step"])
    except checkpoints.DamagedError as error:
        say(f"warning: {error} The run makes it again.")
        return None
    return result


def require_same_code(run: RunDirectory, stored: Identity) -> None:
    """Raises `InputError` if any of the user's code in the run no longer has its `stored` hash.

    That code is whatever the config names as the user's own, such as a task or a format. Further
    training would give weights that belong to neither version of the code, and scoring again would
    put the old weights' results under the new code's name.
    """
    if changed := stored and changes(stored, run.present_code()):
        pieces = own_pieces(run.config)
        named = " and ".join(f"{pieces[key]} ({key})" for key in changed)
        raise InputError(
            f"The code of {named} has changed since the run in {run.path} began, so that run can "
            "neither train on nor be scored again. Restore the code, or choose another work "
            f"directory. --config.init_from={run.path} starts a new run from its weights."
        )
