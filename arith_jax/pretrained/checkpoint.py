"""A pretrained model without its weights: its family, config and tokenizer."""

import dataclasses
import functools
import json
import pathlib
from typing import TYPE_CHECKING, Any

from ml_collections import ConfigDict

from arith_jax.errors import InputError, require_extra
from arith_jax.pretrained.deberta import Deberta
from arith_jax.pretrained.family import Family
from arith_jax.pretrained.gpt2 import Gpt2
from arith_jax.pretrained.hub import Source
from arith_jax.pretrained.spelling import by_characters
from arith_jax.pretrained.t5 import T5
from arith_jax.pretrained.tensor_files import has_own_head, read_tensors
from arith_jax.storage import files
from arith_jax.storage.paths import Path

if TYPE_CHECKING:
    from tokenizers import Tokenizer

FAMILIES: dict[str, type[Family]] = {"t5": T5, "gpt2": Gpt2, "deberta": Deberta}


@dataclasses.dataclass(frozen=True)
class Checkpoint:
    """Holds all that is needed to build a pretrained model and spell its text."""

    source: Source
    config: dict[str, Any]
    tokenizer: "Tokenizer"
    family: Family
    by_characters: bool
    """Whether it reads a format's own text. A run keeps the way that it began with."""

    def store(self, path: Path) -> None:
        """Writes this description.

        With it and the weights, a run needs neither the hub nor the folder.
        """
        parts: dict[str, Any] = {"config": self.config, "tokenizer": self.tokenizer.to_str()}
        parts["by_characters"] = self.by_characters
        files.write_json(path, dataclasses.asdict(self.source) | parts)


def find_checkpoint(options: ConfigDict, stored: Path | None) -> Checkpoint:
    """Finds the pretrained model.

    `options` is `config.pretrained`. A run's own copy comes first.
    """
    require_extra(
        "pretrained", "A pretrained model", "huggingface_hub", "safetensors", "tokenizers"
    )
    if stored and stored.exists():
        from tokenizers import Tokenizer

        copy = files.read_json(stored)
        if copy["name"] == options.name:
            source = Source(copy["name"], copy["revision"])
            checkpoint = _checked(source, copy["config"], Tokenizer.from_str(copy["tokenizer"]))
            return dataclasses.replace(checkpoint, by_characters=copy.get("by_characters", False))
    source = Source(options.name, options.revision)
    return _read(source) if source.is_folder else _read_once(source)


def read_config(source: Source) -> dict[str, Any]:
    """Reads the `config.json` of a pinned source."""
    path = source.file("config.json")
    assert path is not None
    try:
        config = json.loads(path.read_bytes())
        return config | {"model_type": str(config["model_type"])}
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise InputError(f"{path} is damaged, or names no model_type.") from error


def _read(source: Source) -> Checkpoint:
    source = source.pinned()
    config = read_config(source)
    if (kind := config["model_type"]) not in FAMILIES:
        raise InputError(
            f"{source.name} has the architecture {kind!r}, and only {', '.join(FAMILIES)} run in "
            "process. To prompt any other, serve it and set endpoint.url."
        )
    if kind == "gpt2" and source.is_folder:
        written = tuple(
            x.stat().st_mtime_ns for x in pathlib.Path(source.name).expanduser().glob("*.*")
        )
        config |= {"tie_word_embeddings": False} if _stores_own_head(source, written) else {}
    return _checked(source, config, read_tokenizer(source))


@functools.lru_cache(4)
def _stores_own_head(source: Source, written: tuple[int, ...]) -> bool:
    """Reads a folder's weights, but only once while its files keep their times."""
    try:
        return has_own_head(read_tensors(source))
    except InputError:  # Loading the weights will say what is wrong with them.
        return False


_read_once = functools.lru_cache(4)(_read)  # A sweep asks for each of its runs.


def _checked(source: Source, config: dict[str, Any], tokenizer: "Tokenizer") -> Checkpoint:
    tokenizer.no_padding()
    tokenizer.no_truncation()
    characters = by_characters(tokenizer)
    try:
        family = FAMILIES[config["model_type"]](config, tokenizer)
        shape = family.shape
        sizes = shape.vocabulary, shape.layers, shape.heads, shape.width, shape.max_distance
        whole = all(type(size) is int and size > 0 for size in sizes)
        if (
            not whole
            or shape.layers > 256
            or (shape.width % shape.heads and not shape.style.head_width)
        ):
            raise InputError("its config has a size that is out of range")
        named = (*family.closing, *([] if characters else [family.end]))
        if not all(0 <= x < shape.vocabulary for x in named):
            raise InputError("its config names a token that it has no embedding for")
        if tokenizer.get_vocab_size() > shape.vocabulary:
            raise InputError("its tokenizer has more tokens than it has embeddings")
    except KeyError as error:
        raise InputError(f"Cannot use {source.name}: its config.json lacks {error}.") from error
    except (InputError, TypeError, AttributeError, ArithmeticError) as error:
        raise InputError(f"Cannot use {source.name}: {error}.") from error
    return Checkpoint(source, config, tokenizer, family, characters)


def read_tokenizer(source: Source) -> "Tokenizer":
    from tokenizers import ByteLevelBPETokenizer, Tokenizer

    found = source.first_of("tokenizer.json", "vocab.json")
    whole = found if found and found.name == "tokenizer.json" else None
    parts = [] if whole else list(map(source.file, ("vocab.json", "merges.txt")))
    if not all(parts):
        raise InputError(
            f"{source.name} has neither tokenizer.json, nor vocab.json and merges.txt. Save its "
            "tokenizer with transformers' save_pretrained."
        )
    try:
        if whole:
            return Tokenizer.from_file(str(whole))
        return Tokenizer.from_str(ByteLevelBPETokenizer(*map(str, parts)).to_str())
    except Exception as error:  # The library raises no narrower type.
        raise InputError(f"The tokenizer of {source.name} is damaged: {error}.") from error
