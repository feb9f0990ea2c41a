"""A pretrained model's weights, as ours."""

import json
import pathlib

import numpy as np
from flax import traverse_util

from arith_jax.errors import InputError
from arith_jax.pretrained.checkpoint import Checkpoint
from arith_jax.pretrained.family import Tensors
from arith_jax.pretrained.hub import Source
from arith_jax.pretrained.torch_files import NoStateDictError, read_torch_file
from arith_jax.storage import paths
from arith_jax.types import Params

_VOCABULARY_AXES = {"tokens/rows": 0, "tokens/table": 1, "head/kernel": 0, "head_bias": 0}


def load_weights(checkpoint: Checkpoint, like: Params, seed: int) -> Params:
    """Loads the checkpoint's weights.

    Added tokens are drawn with the mean and deviation that each feature has over the others.

    As the mean of its subwords, a token could never be likelier than all of them.
    """
    rng = np.random.RandomState((seed, 5))
    family, model = checkpoint.family, checkpoint.source.name
    (embeddings,) = like["tokens"].values()
    added = embeddings.size // family.shape.width - family.shape.vocabulary
    tensors = {k.removeprefix(family.prefix): x for k, x in read_tensors(checkpoint.source).items()}
    params = {}
    for name, wanted in traverse_util.flatten_dict(like, sep="/").items():
        misfit = InputError(f"The weights of {model} do not fit its config.json, at {name}.")
        try:
            weights = np.ascontiguousarray(family.weight(name, tensors), np.float32)
            if added and (axis := _VOCABULARY_AXES.get(name)) is not None:
                size = added, *np.delete(weights.shape, axis)
                drawn = rng.normal(weights.mean(axis), weights.std(axis), size).astype(np.float32)
                weights = np.concatenate([weights, np.moveaxis(drawn, 0, axis)], axis)
        except KeyError as error:
            raise InputError(f"The weights of {model} lack the tensor {error}.") from error
        except (ValueError, IndexError) as error:
            raise misfit from error
        if weights.shape != wanted.shape:
            raise misfit
        if not np.isfinite(weights).all():
            raise InputError(f"The weights of {model} hold NaN or infinity, at {name}.")
        params[name] = weights
    return traverse_util.unflatten_dict(params, sep="/")


def read_tensors(source: Source) -> Tensors:
    path = source.first_of("model.safetensors", "model.safetensors.index.json", "pytorch_model.bin")
    if path is None:
        raise InputError(
            f"{source.name} has no weights: no model.safetensors or pytorch_model.bin."
        )
    if path.suffix == ".safetensors":
        return read_safetensors(path)
    if path.suffix == ".json":
        try:
            names = sorted(set(json.loads(path.read_bytes())["weight_map"].values()))
            shards = {name: source.file(pathlib.PurePath(name).name) for name in names}
        except (json.JSONDecodeError, UnicodeError, KeyError, TypeError, AttributeError) as error:
            raise InputError(f"{path} is damaged.") from error
        tensors: dict[str, np.ndarray] = {}
        for name, shard in shards.items():
            if shard is None:
                raise InputError(f"{source.name} lacks the file {name!r}, which its index names.")
            tensors |= read_safetensors(shard)
        return tensors
    try:
        return read_torch_file(paths.as_path(path))[0]
    except NoStateDictError as error:
        raise InputError(f"Cannot use {path}: {error}.") from error


def read_safetensors(path: pathlib.Path) -> Tensors:
    from safetensors import SafetensorError
    from safetensors.numpy import load_file

    try:
        return load_file(path)
    except (SafetensorError, TypeError, AttributeError) as error:
        raise InputError(f"Cannot read {path}: {error}. Download or save it again.") from error
