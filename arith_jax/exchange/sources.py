"""Reads the file or folder that `import` is given, and finds out which kind of model it holds."""

import contextlib
import dataclasses
import hashlib
import json
from collections.abc import Iterator
from typing import Any

from arith_jax.errors import InputError, quoted, require_extra
from arith_jax.exchange.found import Found, refusal
from arith_jax.exchange.gpt2 import FoundGpt2
from arith_jax.exchange.llama import FoundLlama, has_llama_names
from arith_jax.pretrained.checkpoint import FAMILIES, read_config, read_tokenizer
from arith_jax.pretrained.gpt2 import HEAD
from arith_jax.pretrained.hub import Source
from arith_jax.pretrained.tensor_files import read_safetensors, read_tensors
from arith_jax.pretrained.torch_files import NoStateDictError, read_torch_file
from arith_jax.storage import files, paths
from arith_jax.storage.paths import Path

OWN_TYPE, OWN_FILE = "arith_jax", "arith_jax.json"
"""What `export` calls a model that is no GPT-2, and where it leaves the run's config."""
_FOLDERS: dict[str, type[FoundGpt2 | FoundLlama]] = {
    "gpt2": FoundGpt2,
    "llama": FoundLlama,
    "qwen3": FoundLlama,
}
_CLASSES = (
    *("GPT2LMHeadModel", "GPT2Model", "LlamaForCausalLM", "LLaMAForCausalLM", "Qwen3ForCausalLM"),
)


def read_source(path: Path) -> Found:
    """Returns the weights that a PyTorch file, a safetensors file or a model's folder holds."""
    if paths.is_remote(path) and (path.is_dir() or path.suffix == ".safetensors"):
        raise refusal(path, "only a PyTorch file is read from a bucket. Copy it here first")
    if not path.is_dir() and not path.is_file():
        raise refusal(path, "there is no such file or folder")
    return _read_folder(path) if path.is_dir() else _read_file(path)


def _read_file(path: Path) -> Found:
    whole: dict[str, Any] = {}
    if path.suffix == ".safetensors":
        require_extra("pretrained", "A safetensors file", "safetensors")
        tensors = read_safetensors(paths.local(path))
    else:
        with _refusing(path, NoStateDictError):
            tensors, whole = read_torch_file(path)
    if has_llama_names(tensors):
        raise refusal(
            path,
            "it has the tensors of a Llama or Qwen3, whose heads and rope base only a config.json "
            "states. Import the folder that save_pretrained writes",
        )
    arguments = whole.get("model_args")
    has_heads = isinstance(arguments, dict) and "n_head" in arguments
    stated = {"heads": whole["model_args"]["n_head"]} if has_heads else {}
    with _refusing(path):
        found = FoundGpt2.of(path, tensors, hashlib.sha256(path.read_bytes()).hexdigest(), stated)
    if whole and not any(name.endswith(HEAD) for name in tensors):  # PyTorch stores a tied one too.
        raise refusal(path, f"it lacks the tensor {HEAD}")
    return found


def _read_folder(path: Path) -> Found:
    require_extra("pretrained", "A model's folder", "safetensors", "tokenizers")
    source = Source(str(path), None).pinned()
    config = read_config(source)
    if (kind := config["model_type"]) not in (*_FOLDERS, OWN_TYPE):
        cause = f"its architecture is {quoted(kind)}, which is none of {', '.join(_FOLDERS)}"
        raise refusal(path, cause + ". Use it as pretrained.name" * (kind in FAMILIES))
    tensors = read_tensors(source)
    digest = hashlib.sha256(b"".join(tensors[x].tobytes() for x in sorted(tensors))).hexdigest()
    own = files.read_json(path / OWN_FILE).get("config") if source.file(OWN_FILE) else None
    if kind == OWN_TYPE:
        if own is None:
            raise refusal(path, f"it has lost its {OWN_FILE}")
        return Found(path, tensors, digest, config=own)
    with _refusing(path):
        found = _FOLDERS[kind].of_folder(path, tensors, digest, config)
    tokens = _tokens(source)
    ends, own_class = _ends(source, config, tokens or []), _own_class(config)
    return dataclasses.replace(found, tokens=tokens, ends=ends, own_class=own_class, config=own)


def _own_class(config: dict[str, Any]) -> str | None:
    """Names a class of the author's own, which keeps its parent's `model_type` in the config."""
    named = config.get("architectures") or []
    unknown = [str(x) for x in (named if isinstance(named, list) else [named]) if x not in _CLASSES]
    return next(iter(unknown), "auto_map" if config.get("auto_map") else None)


def _ends(source: Source, config: dict[str, Any], tokens: list[str]) -> tuple[int, ...]:
    """Returns each id that the tokenizer or one of the two configs names as the end token."""

    def setting(name: str, key: str) -> Any:
        path = source.file(name)
        try:
            return json.loads(path.read_bytes()).get(key) if path else None
        except (ValueError, AttributeError) as error:
            raise InputError(f"{path} is damaged.") from error

    names = (setting(f"{x}.json", "eos_token") for x in ("tokenizer_config", "special_tokens_map"))
    texts = (x.get("content") if isinstance(x, dict) else x for x in names)
    ends: list[Any] = [tokens.index(x) for x in texts if x in tokens]
    for stated in (setting("generation_config.json", "eos_token_id"), config.get("eos_token_id")):
        ends += stated if isinstance(stated, list) else [stated]
    return tuple(dict.fromkeys(x for x in ends if isinstance(x, int)))


def _tokens(source: Source) -> list[str] | None:
    """Returns the tokenizer's tokens in the order of their ids, or None without a tokenizer."""
    if not (source.file("tokenizer.json") or source.file("vocab.json")):
        return None
    by_id = {index: token for token, index in read_tokenizer(source).get_vocab().items()}
    return [by_id.get(index, f"<{index}>") for index in range(max(by_id, default=-1) + 1)]


@contextlib.contextmanager
def _refusing(path: Path, kind: type[InputError] = InputError) -> Iterator[None]:
    """Turns an error whose message is a clause into the refusal of this path."""
    try:
        yield
    except kind as error:
        raise refusal(path, str(error)) from error
