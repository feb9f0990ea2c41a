"""A pretrained model's weights, as ours."""

import json
import pathlib

import numpy as np

from arith_jax.errors import InputError
from arith_jax.pretrained.checkpoint import Checkpoint
from arith_jax.pretrained.family import Tensors
from arith_jax.pretrained.hub import Source
from arith_jax.pretrained.torch_files import NoStateDictError, read_torch_file
from arith_jax.storage import paths
from arith_jax.types import Params


def load_weights(checkpoint: Checkpoint, like: Params, seed: int) -> Params:
    """Loads the checkpoint's weights.

    Added tokens are drawn with the mean and deviation that each feature has over the others.

    As the mean of its subwords, a token could never be likelier than all of them.
    """
    rng = np.random.RandomState((seed, 5))
    family, model = checkpoint.family, checkpoint.source.name
    (embeddings,) = like["tokens"].values()
    added = embeddings.size // family.shape.width - family.shape.vocabulary
    tensors = read_tensors(checkpoint.source)

    def with_added(weights: np.ndarray, axis: int) -> np.ndarray:
        if not added:
            return weights
        size = added, *np.delete(weights.shape, axis)
        drawn = rng.normal(weights.mean(axis), weights.std(axis), size).astype(np.float32)
        return np.concatenate([weights, np.moveaxis(drawn, 0, axis)], axis)

    try:
        return family.mapped(family.named(tensors), like, with_added)[0]
    except InputError as error:
        raise InputError(f"Cannot use the weights of {model}: {error}.") from error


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
