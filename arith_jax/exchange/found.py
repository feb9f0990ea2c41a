"""The interface of weights that were found in a file or folder, before they become a run's."""

import dataclasses
from typing import Any, ClassVar

import numpy as np

from arith_jax.errors import InputError, quoted
from arith_jax.pretrained.family import TensorMap, Tensors
from arith_jax.storage.paths import Path
from arith_jax.types import Params


def refusal(path: Path, cause: str) -> InputError:
    """Returns the error that says why a file or folder cannot be imported."""
    return InputError(f"Cannot import {path}: {cause}.")


@dataclasses.dataclass(frozen=True)
class Found(TensorMap):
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
    ends: tuple[int, ...] = ()
    """The ids that its files name as the end of an output, the most trusted first."""
    own_class: str | None = None
    """The name of its class or code, if that is not one of transformers' own."""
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

    def weight(self, name: str, tensors: Tensors) -> np.ndarray:
        return tensors[name]

    def params(self, like: Params, ids: list[int] | None = None) -> Params:
        """Returns the weights in the structure of `like`. `ids` has its id for each of ours."""

        def in_our_order(weights: np.ndarray, axis: int) -> np.ndarray:
            return weights.take(ids, axis) if ids and weights.shape[axis] == len(ids) else weights

        try:
            params, unused = self.mapped(self.tensors, like, in_our_order)
        except InputError as error:
            raise self.refusal(str(error)) from error
        if unused:
            raise self.refusal(f"it has an unknown tensor {quoted(unused[0], 80)}")
        return params
