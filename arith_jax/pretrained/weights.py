"""A pretrained model's weights, as ours."""

import numpy as np

from arith_jax.errors import InputError
from arith_jax.pretrained.checkpoint import Checkpoint
from arith_jax.pretrained.tensor_files import has_own_head, read_tensors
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
    if family.shape.style.tied_head and has_own_head(tensors):
        raise InputError(
            f"The config of {model} ties its head to its embeddings, but it stores another head. "
            "Download it to a folder, and name that in a new run, which then uses the stored head."
        )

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
