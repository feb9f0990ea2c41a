"""Types and constants that every part of the package shares."""

import os
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    import numpy as np

Params = dict[str, Any]
"""A model's weights, nested by module as Flax holds them."""
PathLike = str | os.PathLike[str]
NO_TOKEN = -1
"""The token id, -1, that stands for no token.

Arrays of token ids are padded with `NO_TOKEN`. In an environment's `Reply`, a `forced` of
`NO_TOKEN` leaves the next token to the model, and a `stored` of `NO_TOKEN` stores nothing.
"""
PRECISIONS = "highest", "high", "default"
"""Of matrix products in evaluation, as JAX names them."""


class AttentionMap(NamedTuple):
    """One attention's weights on one problem, with the tokens that label its rows and columns."""

    name: str
    weights_HxQxK: "np.ndarray"
    queries: tuple[str, ...]
    keys: tuple[str, ...]
