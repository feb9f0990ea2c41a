"""Starts a run from another run's weights."""

import hashlib
from typing import Any

import jax
import numpy as np
from flax import traverse_util

from arith_jax.data.inherited import record_of
from arith_jax.data.seen import UNKNOWN
from arith_jax.errors import InputError
from arith_jax.evals.loaded_model import LoadedModel
from arith_jax.experiment import Experiment
from arith_jax.runtime import devices
from arith_jax.storage import paths
from arith_jax.types import Params

_BY_TOKEN = {"tokens/table": 1, "tokens/rows": 0, "head/kernel": 0}
"""The weights that have a vector for each token, each with the axis that indexes the tokens."""
_BY_POSITION = "positions/embedding/table"


def inherit(experiment: Experiment) -> tuple[Params, dict[str, Any]]:
    """Returns a run's initial weights, copied from the run that `init_from` names, and a record.

    The record says where the weights came from and what they were trained on. A token that both
    runs have keeps its vectors, even if its id differs. Weights that the source run lacks are
    initialized at random.
    """
    config = experiment.config
    source = LoadedModel.load(config.init_from, config.init_step)
    theirs = traverse_util.flatten_dict(source.params, sep="/")
    _require_same_model(source, experiment)
    random = devices.run_once(
        lambda seed: experiment.initial_params(jax.random.key(seed)), config.seed
    )
    ours = traverse_util.flatten_dict(jax.tree.map(np.array, random), sep="/")
    new = sorted(ours.keys() - theirs.keys())
    for name in sorted(ours.keys() & theirs.keys()):
        if name in _BY_TOKEN and experiment.source.reads_symbols:
            old, ids = source.experiment.format.ids, experiment.format.ids
            places = [[table[x] for x in ids if x in old] for table in (ids, old)]
            into, taken = (np.moveaxis(x[name], _BY_TOKEN[name], 0) for x in (ours, theirs))
            into[places[0]] = taken[places[1]]
            new += [name] * (len(places[0]) < len(ids))
        elif ours[name].shape == theirs[name].shape:
            ours[name] = theirs[name]
        elif name == _BY_POSITION:
            shared = min(ours[name].shape[1], theirs[name].shape[1])
            ours[name][:, :shared] = theirs[name][:, :shared]
            new += [name] * (shared < ours[name].shape[1])
        else:
            raise InputError(
                f"The weights {name} have the shape {theirs[name].shape} in {source.run.path}, and "
                f"{ours[name].shape} here. init_from needs the same model."
            )
    digest = hashlib.sha256(b"".join(theirs[name].tobytes() for name in sorted(theirs)))
    data, task = source.experiment.data, source.experiment.task
    splits, earlier = (None, None) if source.seen is UNKNOWN else (data.splits, data.earlier)
    return traverse_util.unflatten_dict(ours, sep="/"), {
        "workdir": str(paths.absolute(source.run.path)),
        "step": source.step,
        "sha256": digest.hexdigest(),
        "new_weights": new,
        "unused_weights": sorted(theirs.keys() - ours.keys()),
        "longest_trained": source.exposure.longest_trained,
        "trained_elsewhere": source.exposure.trained_elsewhere,
        **record_of(source.seen, splits, task, source.run.config.task, earlier),
    }


def _require_same_model(source: LoadedModel, experiment: Experiment) -> None:
    """Raises `InputError` if the source run has another architecture, size or pretrained model.

    The weights' shapes alone need not show such a difference, as with another number of heads.
    """

    def keys_of(x: Experiment) -> dict[str, Any]:
        sizes = {f"model.{name}": getattr(x.shape, name) for name in ("layers", "heads", "width")}
        own = {"model.architecture": x.config.model.architecture, **sizes}
        return {"pretrained.name": x.config.pretrained.name, **({} if x.source.pretrained else own)}

    theirs, ours = keys_of(source.experiment), keys_of(experiment)
    if differing := [f"--config.{key}={x}" for key, x in theirs.items() if ours.get(key) != x]:
        raise InputError(f"init_from needs the model of {source.run.path}: {' '.join(differing)}.")
