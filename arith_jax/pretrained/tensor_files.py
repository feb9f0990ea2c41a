"""Reads the tensors of a model's folder or repository, in any of the forms that it may have."""

import json
import pathlib

import numpy as np

from arith_jax.errors import InputError
from arith_jax.pretrained.family import Tensors
from arith_jax.pretrained.gpt2 import HEAD
from arith_jax.pretrained.hub import Source
from arith_jax.pretrained.torch_files import NoStateDictError, read_torch_file
from arith_jax.storage import paths


def has_own_head(tensors: Tensors) -> bool:
    """Tells whether a GPT-2 has a stored head that differs from its embeddings.

    `transformers` then uses that head, even if the config says that the two are tied.
    """
    embeddings = [x for name, x in tensors.items() if name.endswith("wte.weight")]
    return HEAD in tensors and any(not np.array_equal(x, tensors[HEAD]) for x in embeddings)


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
