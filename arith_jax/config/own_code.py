"""Names the pieces of a config that are the user's own, and hashes their source."""

import sys
from collections.abc import Iterator
from types import ModuleType
from typing import Any

from ml_collections import ConfigDict

from arith_jax.config.lookup import import_named
from arith_jax.config.side_effects import side_effects
from arith_jax.config.sources import Sources, hashed, members_of, without_docstrings

_PIECES = {"task": "task", "format.name": "format", "model.position": "position scheme"}
_PIECES |= {
    "model.block": "block",
    "model.mixer": "mixer",
    "optimizer.name": "optimizer",
    "loss": "loss",
    "rounds.filter": "filter",
}


def mixer_names(config: ConfigDict) -> list[str]:
    """Returns the mixers that `model.mixer` lists."""
    return [name.strip() for name in config.model.mixer.split(",")]


def own_pieces(config: ConfigDict) -> dict[str, str]:
    """Returns the keys that name a piece of the user's, with that name.

    A second mixer of the user's stands under `model.mixer#2`.
    """
    pieces = {key: config[key] for key in _PIECES if key != "model.mixer" and ":" in config[key]}
    for index, name in enumerate(dict.fromkeys(x for x in mixer_names(config) if ":" in x)):
        pieces["model.mixer" + f"#{index + 1}" * bool(index)] = name
    return pieces


def load_pieces(config: ConfigDict) -> Iterator[tuple[str, Any, ModuleType, str]]:
    """Imports the user's pieces, and yields each one's key, the piece, its module and its name."""
    for key, text in own_pieces(config).items():
        piece = import_named(_PIECES[key.partition("#")[0]], text)
        module, name = text.split(":")
        yield key, piece, sys.modules[module], name


def code_hash(piece: Any, module: ModuleType, name: str) -> str:
    """Hashes a piece's definition, all that it names, and all that may change those on import."""
    sources = Sources()
    parts = sources.of(module, name)
    parts += side_effects(sources, module) if sources.reached else members_of(piece)
    return hashed(["third method", *map(without_docstrings, parts)])
