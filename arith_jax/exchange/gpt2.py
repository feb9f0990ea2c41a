"""Maps the weights of minGPT, nanoGPT and transformers' GPT-2 onto ours."""

import dataclasses
import re
from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np

from arith_jax.errors import InputError, quoted
from arith_jax.exchange.found import HEAD, Found
from arith_jax.pretrained.family import Tensors, activation_of, require_settings
from arith_jax.pretrained.gpt2 import FUSED, gpt2_name
from arith_jax.storage.paths import Path

_TOKENS, _POSITIONS = "transformer.wte.weight", "transformer.wpe.weight"
_FUSED, _MLP = "transformer.h.0.attn.c_attn.weight", "transformer.h.0.mlp.c_fc.weight"
_WRAPPERS = re.compile(r"^(_orig_mod\.|module\.|model\.)*(transformer\.)?")
_CAUSAL_MASK = re.compile(r".*\.attn\.(masked_)?bias")


@dataclasses.dataclass(frozen=True)
class FoundGpt2(Found):
    """Holds tensors under minGPT's names and in its layout, without a tied head."""

    from_transformers: bool = False
    """Whether its matrices were in that library's layout, which makes it a GPT-2."""

    token_table: ClassVar = _TOKENS

    @classmethod
    def of(cls, path: Path, tensors: Tensors, sha256: str, stated: dict[str, Any]) -> Self:
        """Takes tensors in any of the three layouts. Raises `InputError` with a clause."""
        named = {
            name if name == HEAD else f"transformer.{name}": x
            for whole, x in tensors.items()
            if not _CAUSAL_MASK.fullmatch(whole)
            for name in [_WRAPPERS.sub("", whole)]
        }
        # Of two tied tensors, safetensors keeps either.
        if HEAD in named and np.array_equal(named.setdefault(_TOKENS, named[HEAD]), named[HEAD]):
            del named[HEAD]
        for name in (_TOKENS, _POSITIONS, _FUSED, _MLP):
            if name not in named or named[name].ndim != 2:
                raise InputError(
                    f"it has no matrix {name}, so it is no minGPT, nanoGPT or GPT-2. Its tensors "
                    f"are {quoted(', '.join(tensors), 120)}"
                )
        # transformers keeps inputs by outputs.
        if turned := len(named[_FUSED]) == named[_TOKENS].shape[1]:
            named = {k: x.T if k.startswith("transformer.h.") else x for k, x in named.items()}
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
        if config.get("tie_word_embeddings", True):
            if any(name.endswith("wte.weight") for name in tensors):  # transformers reads no head.
                tensors = {name: x for name, x in tensors.items() if name != HEAD}
        elif HEAD not in tensors:
            raise InputError(f"its head is not tied, and it lacks the tensor {HEAD}")
        return dataclasses.replace(cls.of(path, tensors, sha256, stated), from_transformers=True)

    def shape(self) -> dict[str, Any]:
        width, hidden = self.tensors[_TOKENS].shape[1], len(self.tensors[_MLP])
        return {
            "layers": sum(name.endswith(".ln_1.weight") for name in self.tensors),
            "width": width,
            "mlp_width": None if hidden == 4 * width else hidden,
            "context": len(self.tensors[_POSITIONS]),
            "biases": any(name.endswith(".bias") for name in self.tensors),
            "tied_head": HEAD not in self.tensors,
        }

    def name_of(self, ours: str) -> str:
        try:
            return gpt2_name(ours)
        except KeyError:
            raise self.refusal(f"this config's model has {ours}, and a GPT-2 has none") from None

    def converted(self, ours: str, weights: np.ndarray) -> np.ndarray:
        *_, module, leaf = ours.split("/")
        if module in FUSED and len(weights) % len(FUSED) == 0:
            return np.split(weights, len(FUSED))[FUSED.index(module)]
        return weights.T if leaf == "table" else weights
