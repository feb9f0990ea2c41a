"""Reads other people's small GPT-2s: minGPT's and nanoGPT's files, and transformers' folders."""

import dataclasses
import hashlib
import re
from typing import Any

import numpy as np
from flax import traverse_util

from arith_jax.errors import InputError, quoted, require_extra
from arith_jax.pretrained.checkpoint import read_config, read_tokenizer
from arith_jax.pretrained.family import Tensors, activation_of, require_settings
from arith_jax.pretrained.gpt2 import FUSED, gpt2_name
from arith_jax.pretrained.hub import Source
from arith_jax.pretrained.torch_files import NoStateDictError, read_torch_file
from arith_jax.pretrained.weights import read_safetensors, read_tensors
from arith_jax.storage import files, paths
from arith_jax.storage.paths import Path
from arith_jax.types import Params

OWN_TYPE, OWN_FILE = "arith_jax", "arith_jax.json"
"""What `export` calls a model that is no GPT-2, and where it leaves the run's config."""
_TOKENS, _POSITIONS, _HEAD = "transformer.wte.weight", "transformer.wpe.weight", "lm_head.weight"
_FUSED, _MLP = "transformer.h.0.attn.c_attn.weight", "transformer.h.0.mlp.c_fc.weight"
_WRAPPERS = re.compile(r"^(_orig_mod\.|module\.|model\.)*(transformer\.)?")
_CAUSAL_MASK = re.compile(r".*\.attn\.(masked_)?bias")


@dataclasses.dataclass(frozen=True)
class Found:
    """What a file or folder holds, and says of itself."""

    path: Path
    tensors: Tensors
    """Under minGPT's names and in its layout, unless they have ours."""
    sha256: str
    stated: dict[str, Any] = dataclasses.field(default_factory=dict)
    """Keys under `model` that the shapes do not show."""
    tokens: list[str] | None = None
    """The tokenizer's, in the order of their ids."""
    end: int | None = None
    config: dict[str, Any] | None = None
    """The run's, if `export` wrote it."""
    from_transformers: bool = False
    """Whether its matrices were in that library's layout, which makes it a GPT-2."""

    @property
    def has_our_names(self) -> bool:
        return self.stated.get("model_type") == OWN_TYPE

    def refusal(self, cause: str) -> InputError:
        return _refusal(self.path, cause)

    def shape(self) -> dict[str, Any]:
        """The keys under `model` that the tensors show."""
        width, hidden = self.tensors[_TOKENS].shape[1], len(self.tensors[_MLP])
        return {
            "layers": sum(name.endswith(".ln_1.weight") for name in self.tensors),
            "width": width,
            "mlp_width": None if hidden == 4 * width else hidden,
            "context": len(self.tensors[_POSITIONS]),
            "biases": any(name.endswith(".bias") for name in self.tensors),
            "tied_head": _HEAD not in self.tensors,
        }

    @property
    def vocabulary_size(self) -> int:
        return len(self.tensors[_TOKENS])

    def params(self, like: Params, ids: list[int] | None = None) -> Params:
        """`ids` has the source's id for each of the format's tokens."""
        wanted = traverse_util.flatten_dict(like, sep="/")
        sources = {name: name if self.has_our_names else gpt2_name(name) for name in wanted}
        for stray in sorted(self.tensors.keys() ^ set(sources.values())):
            fault = "has an unknown" if stray in self.tensors else "lacks the"
            raise self.refusal(f"it {fault} tensor {quoted(stray, 80)}")
        params = {}
        for name, source in sources.items():
            weights = np.atleast_1d(self.tensors[source])
            if not self.has_our_names:
                weights = _as_ours(name, weights, ids if source in (_TOKENS, _HEAD) else None)
            params[name] = np.ascontiguousarray(weights, np.float32)
            if weights.shape != wanted[name].shape:
                raise self.refusal(f"{source} has the shape {self.tensors[source].shape}")
            if not np.isfinite(params[name]).all():
                raise self.refusal(f"{source} holds NaN or infinity")
        return traverse_util.unflatten_dict(params, sep="/")


def read_source(path: Path) -> Found:
    if paths.is_remote(path) and (path.is_dir() or path.suffix == ".safetensors"):
        raise _refusal(path, "only a PyTorch file is read from a bucket. Copy it here first")
    if path.is_dir():
        return _read_folder(path)
    if not path.is_file():
        raise _refusal(path, "there is no such file or folder")
    digest, stated = hashlib.sha256(path.read_bytes()).hexdigest(), {}
    if path.suffix == ".safetensors":
        require_extra("pretrained", "A safetensors file", "safetensors")
        tensors, transposed = _standard(path, read_safetensors(paths.local(path)))
        return Found(path, tensors, digest, from_transformers=transposed)
    try:
        stored, whole = read_torch_file(path)
    except NoStateDictError as error:
        raise _refusal(path, str(error)) from error
    if isinstance(arguments := whole.get("model_args"), dict) and "n_head" in arguments:
        stated["heads"] = arguments["n_head"]
    tensors, transposed = _standard(path, stored)
    if not any(name.endswith(_HEAD) for name in stored):  # PyTorch stores a tied head too.
        raise _refusal(path, f"it lacks the tensor {_HEAD}")
    return Found(path, tensors, digest, stated, from_transformers=transposed)


def _refusal(path: Path, cause: str) -> InputError:
    return InputError(f"Cannot import {path}: {cause}.")


def _read_folder(path: Path) -> Found:
    require_extra("pretrained", "A model's folder", "safetensors", "tokenizers")
    source = Source(str(path), None).pinned()
    config = read_config(source)
    if (kind := config["model_type"]) not in ("gpt2", OWN_TYPE):
        raise _refusal(path, f"its architecture is {quoted(kind)}, not gpt2. Try pretrained.name")
    tensors = read_tensors(source)
    digest = hashlib.sha256(b"".join(tensors[x].tobytes() for x in sorted(tensors))).hexdigest()
    own = files.read_json(path / OWN_FILE).get("config") if source.file(OWN_FILE) else None
    if kind == OWN_TYPE:
        if own is None:
            raise _refusal(path, f"it has lost its {OWN_FILE}")
        return Found(path, tensors, digest, {"model_type": kind}, config=own)
    try:
        require_settings(
            config,
            scale_attn_weights=True,
            scale_attn_by_inverse_layer_idx=False,
        )
        activation = activation_of(config.get("activation_function", "gelu_new"))
    except InputError as error:
        raise _refusal(path, str(error)) from error
    if config.get("tie_word_embeddings", True):
        if any(name.endswith("wte.weight") for name in tensors):  # transformers then reads no head.
            tensors = {name: x for name, x in tensors.items() if name != _HEAD}
    elif _HEAD not in tensors:
        raise _refusal(path, f"its head is not tied, and it lacks the tensor {_HEAD}")
    stated = {"heads": config.get("n_head", 12), "activation": activation}
    stated["norm_epsilon"] = config.get("layer_norm_epsilon", 1e-5)
    tokens = None
    if source.file("tokenizer.json") or source.file("vocab.json"):
        ids = read_tokenizer(source).get_vocab()
        by_id = {index: token for token, index in ids.items()}
        tokens = [by_id.get(index, f"<{index}>") for index in range(max(by_id, default=-1) + 1)]
    end = config.get("eos_token_id")
    return Found(path, _standard(path, tensors)[0], digest, stated, tokens, end, own, True)


def _standard(path: Path, tensors: Tensors) -> tuple[Tensors, bool]:
    """Returns the tensors in minGPT's layout, without a tied head, and whether that turned them."""
    named = {
        name if name == _HEAD else f"transformer.{name}": x
        for whole, x in tensors.items()
        if not _CAUSAL_MASK.fullmatch(whole)
        for name in [_WRAPPERS.sub("", whole)]
    }
    # Of two tied tensors, safetensors keeps either.
    if _HEAD in named and np.array_equal(named.setdefault(_TOKENS, named[_HEAD]), named[_HEAD]):
        del named[_HEAD]
    for name in (_TOKENS, _POSITIONS, _FUSED, _MLP):
        if name not in named or named[name].ndim != 2:
            cause = f"it has no matrix {name}, so it is no minGPT, nanoGPT or GPT-2"
            raise _refusal(path, cause)
    if len(named[_FUSED]) == named[_TOKENS].shape[1]:  # transformers keeps inputs by outputs.
        return {k: x.T if k.startswith("transformer.h.") else x for k, x in named.items()}, True
    return named, False


def _as_ours(name: str, weights: np.ndarray, ids: list[int] | None) -> np.ndarray:
    *_, module, leaf = name.split("/")
    if module in FUSED and len(weights) % len(FUSED) == 0:
        weights = np.split(weights, len(FUSED))[FUSED.index(module)]
    if ids and len(weights) == len(ids):
        weights = weights[ids]
    return weights.T if leaf == "table" else weights
