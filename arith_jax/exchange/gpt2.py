"""Reads the shape of a minGPT, nanoGPT or GPT-2 from its tensors and its config."""

import dataclasses
from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np

from arith_jax.errors import InputError
from arith_jax.exchange.found import Found
from arith_jax.pretrained.family import Tensors, activation_of, require_settings
from arith_jax.pretrained.gpt2 import HEAD, MLP, POSITIONS, TOKENS, Gpt2Map, in_one_layout
from arith_jax.storage.paths import Path


@dataclasses.dataclass(frozen=True)
class FoundGpt2(Gpt2Map, Found):
    """Holds tensors under minGPT's names and in its layout, without a tied head."""

    from_transformers: bool = False
    """Whether its matrices were in that library's layout, which makes it a GPT-2."""

    token_table: ClassVar = TOKENS

    @classmethod
    def of(cls, path: Path, tensors: Tensors, sha256: str, stated: dict[str, Any]) -> Self:
        """Takes tensors in any of the three layouts. Raises `InputError` with a clause."""
        named, turned = in_one_layout(tensors)
        if HEAD in named and np.array_equal(named[TOKENS], named[HEAD]):
            del named[HEAD]
        return cls(path, named, sha256, stated, from_transformers=turned)

    @classmethod
    def of_folder(
        cls, path: Path, tensors: Tensors, sha256: str, config: Mapping[str, Any]
    ) -> Self:
        """Takes a folder's tensors and `config.json`. Raises `InputError` with a clause."""
        require_settings(config, scale_attn_weights=True, scale_attn_by_inverse_layer_idx=False)
        stated = {
            "heads": config.get("n_head", 12),
            "activation": activation_of(config.get("activation_function", "gelu_new")),
            "norm_epsilon": config.get("layer_norm_epsilon", 1e-5),
        }
        # A stored head that differs from the embeddings counts, whatever the config says.
        if not config.get("tie_word_embeddings", True) and HEAD not in tensors:
            raise InputError(f"its head is not tied, and it lacks the tensor {HEAD}")
        return dataclasses.replace(cls.of(path, tensors, sha256, stated), from_transformers=True)

    def shape(self) -> dict[str, Any]:
        width, hidden = self.tensors[TOKENS].shape[1], len(self.tensors[MLP])
        return {
            "layers": sum(name.endswith(".ln_1.weight") for name in self.tensors),
            "width": width,
            "mlp_width": None if hidden == 4 * width else hidden,
            "context": len(self.tensors[POSITIONS]),
            "biases": any(name.endswith(".bias") for name in self.tensors),
            "tied_head": HEAD not in self.tensors,
        }
