"""The interface of weights that were found in a file or folder, before they become a run's."""

import dataclasses
from typing import Any, ClassVar

import numpy as np
from flax import traverse_util

from arith_jax.errors import InputError, quoted
from arith_jax.pretrained.family import Tensors
from arith_jax.storage.paths import Path
from arith_jax.types import Params

HEAD = "lm_head.weight"
_BY_TOKEN = "tokens/", "head/"


def refusal(path: Path, cause: str) -> InputError:
    """Returns the error that says why a file or folder cannot be imported."""
    return InputError(f"Cannot import {path}: {cause}.")


@dataclasses.dataclass(frozen=True)
class Found:
    """Holds a model's tensors and what its files say of it.

    In this class the tensors have our names, as `export` writes them. A subclass maps other names.
    """

    path: Path
    tensors: Tensors
    sha256: str
    stated: dict[str, Any] = dataclasses.field(default_factory=dict)
    """The keys under `model` that its files state."""
    tokens: list[str] | None = None
    """The tokenizer's, in the order of their ids."""
    end: int | None = None
    config: dict[str, Any] | None = None
    """The run's, if `export` wrote it."""

    token_table: ClassVar[str | None] = None
    """The name of its embeddings, unless the names are ours."""

    @property
    def has_our_names(self) -> bool:
        return self.token_table is None

    @property
    def vocabulary_size(self) -> int:
        assert self.token_table is not None
        return len(self.tensors[self.token_table])

    def refusal(self, cause: str) -> InputError:
        return refusal(self.path, cause)

    def shape(self) -> dict[str, Any]:
        """Returns the keys under `model` that the weights decide."""
        return {}

    def name_of(self, ours: str) -> str:
        """Returns its name for one of our weights."""
        return ours

    def converted(self, ours: str, weights: np.ndarray) -> np.ndarray:
        """Returns the tensor that `name_of` names, as our weight of this name."""
        return weights

    def params(self, like: Params, ids: list[int] | None = None) -> Params:
        """Returns the weights in the structure of `like`. `ids` has its id for each of ours."""
        wanted = traverse_util.flatten_dict(like, sep="/")
        sources = {name: self.name_of(name) for name in wanted}
        for stray in sorted(self.tensors.keys() ^ set(sources.values())):
            fault = "has an unknown" if stray in self.tensors else "lacks the"
            raise self.refusal(f"it {fault} tensor {quoted(stray, 80)}")
        params = {}
        for name, source in sources.items():
            weights = np.atleast_1d(self.tensors[source])
            if ids and name.startswith(_BY_TOKEN) and len(weights) == len(ids):
                weights = weights[ids]
            params[name] = np.ascontiguousarray(self.converted(name, weights), np.float32)
            if params[name].shape != wanted[name].shape:
                raise self.refusal(f"{source} has the shape {self.tensors[source].shape}")
            if not np.isfinite(params[name]).all():
                raise self.refusal(f"{source} holds NaN or infinity")
        return traverse_util.unflatten_dict(params, sep="/")
