"""Stores a loaded model's weights, edited or not, as a run of its own."""

import contextlib
from collections.abc import Iterator
from typing import Any

from arith_jax.errors import InputError
from arith_jax.evals.loaded_model import LoadedModel
from arith_jax.inference.answerer import Model
from arith_jax.models.context import no_hooks
from arith_jax.runtime import hosts
from arith_jax.storage import checkpoints, files, paths
from arith_jax.storage.identity import weights_digest
from arith_jax.storage.rundir import RunDirectory
from arith_jax.types import PathLike

_MAX_PROBED = 1_000


def save_as_run(loaded: LoadedModel, workdir: PathLike) -> None:
    """Writes a run that has the model's config, and the model's weights as step 0.

    Like an imported run, the new run has no record of what the weights were trained on. Some
    problems of the test split are scored, so that a report can tell whether the model learned its
    training range.
    """
    with run_from(loaded, workdir, kind="saved"):
        pass


@contextlib.contextmanager
def run_from(source: LoadedModel, workdir: PathLike, **origin: Any) -> Iterator[RunDirectory]:
    """Creates a run whose step 0 has the source's weights, and yields it while holding its lock.

    If `workdir` already holds that run, it is opened instead. `origin` is recorded in `run.json`,
    and must have a `kind`.
    """
    experiment, earlier = source.experiment, source.run
    if experiment.hooks is not no_hooks:
        raise InputError(
            "Only weights can be saved, and this model has edited activations. Make the change in "
            "the weights, or save a model from `edited(params=...)` alone."
        )
    origin["sha256"] = weights_digest(source.params)
    run = RunDirectory(paths.path_of(workdir), experiment.config, origin)
    hosts.on_lead(run.exists)  # It refuses a directory that holds anything else.
    with run.writing(experiment.identity, experiment.parameter_count):
        if not hosts.on_lead(lambda: checkpoints.saved_steps(run.checkpoints)):
            for path in (earlier.problems, earlier.validation, earlier.earlier, earlier.pretrained):
                if path.exists():  # The config rests on these.
                    files.write_bytes(run.path / path.name, path.read_bytes())
            store_probe(run, source, source)
            hosts.on_lead(lambda: checkpoints.save(run.checkpoints, 0, params=source.params))
        yield run


def store_probe(run: RunDirectory, source: LoadedModel, model: Model) -> None:
    """Scores `model` on the first problems of the test split, and writes the run's `import.json`.

    `model` has the run's newest weights. The file also records the work directory and step of
    `source`, from which the run started.
    """
    done = model.complete(model.experiment.data.splits.test[:_MAX_PROBED])
    record = {"workdir": str(paths.absolute(source.run.path)), "step": source.step}
    record |= {"probed": len(done), "correct": sum(x.correct for x in done)}
    files.write_json(run.path / "import.json", record)
