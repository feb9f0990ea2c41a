"""Stores a loaded model's weights, edited or not, as a run of its own."""

from arith_jax.errors import InputError
from arith_jax.evals.loaded_model import LoadedModel
from arith_jax.models.context import no_hooks
from arith_jax.runtime import hosts
from arith_jax.storage import checkpoints, files, paths
from arith_jax.storage.identity import weights_digest
from arith_jax.storage.rundir import RunDirectory
from arith_jax.types import PathLike

_MAX_PROBED = 1_000


def save_as_run(loaded: LoadedModel, workdir: PathLike) -> None:
    """Writes a run that has the model's config, and its weights as step 0.

    Like an imported run, it has no record of what the weights were trained on. Some problems of
    the test split are scored, from which a report tells whether the model fit.
    """
    experiment, source = loaded.experiment, loaded.run
    if experiment.hooks is not no_hooks:
        raise InputError(
            "Only weights can be saved, and this model has edited activations. Make the change in "
            "the weights, or save a model from `edited(params=...)` alone."
        )
    origin = {"kind": "saved", "sha256": weights_digest(loaded.params)}
    run = RunDirectory(paths.path_of(workdir), experiment.config, origin)
    hosts.on_lead(run.exists)  # It refuses a directory that holds anything else.
    done = loaded.complete(experiment.data.splits.test[:_MAX_PROBED])
    record = {"workdir": str(paths.absolute(source.path)), "step": loaded.step}
    record |= {"probed": len(done), "correct": sum(x.correct for x in done)}
    with run.writing(experiment.identity, experiment.parameter_count):
        for path in (source.problems, source.validation, source.earlier, source.pretrained):
            if path.exists():  # The config rests on these.
                files.write_bytes(run.path / path.name, path.read_bytes())
        files.write_json(run.path / "import.json", record)
        if not hosts.on_lead(lambda: checkpoints.saved_steps(run.checkpoints)):
            hosts.on_lead(lambda: checkpoints.save(run.checkpoints, 0, params=loaded.params))
