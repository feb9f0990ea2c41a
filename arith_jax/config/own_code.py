"""A hash of the source of a user's own pieces, so that a change to one shows."""

import contextlib
import hashlib
import inspect
import sys
from typing import Any, Self

from ml_collections import ConfigDict

from arith_jax.config.lookup import import_named
from arith_jax.config.sources import Sources, without_docstrings

_PIECES = {"task": "task", "format.name": "format", "model.position": "position scheme"}
_PIECES |= {
    "model.block": "block",
    "model.mixer": "mixer",
    "optimizer.name": "optimizer",
    "loss": "loss",
    "rounds.filter": "filter",
}
_digests: dict[int, tuple[Any, "Digest"]] = {}


class Digest(str):
    """Holds the hash of a piece's code, and the hash that stored runs may hold for it."""

    earlier: str
    """The first way of hashing, which counts docstrings and reads only top-level definitions."""
    earlier_is_whole: bool
    """Whether that way misses nothing that the piece rests on."""

    @classmethod
    def of(cls, parts: list[str], earlier_parts: list[str], earlier_is_whole: bool) -> Self:
        digest = cls(_hashed(["second way", *parts]))
        digest.earlier, digest.earlier_is_whole = _hashed(earlier_parts), earlier_is_whole
        return digest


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


def own_code(config: ConfigDict) -> dict[str, str]:
    """Returns the `Digest` of each of the user's pieces, under the key that names it."""
    return {
        key: _digest(import_named(_PIECES[key.partition("#")[0]], name), *name.split(":"))
        for key, name in own_pieces(config).items()
    }


def _digest(piece: Any, module: str, name: str) -> Digest:
    """Hashes a piece once, so that its digest stays that of the code that was loaded."""
    if id(piece) not in _digests:
        whole, top_level = (Sources(x).of(sys.modules[module], name) for x in (True, False))
        if not top_level:  # A notebook's cells are no file.
            members = getattr(piece, "__dict__", {}).items()
            top_level = [_member(piece), *(_member(x) for key, x in members if key[:2] != "__")]
        parts = list(map(without_docstrings, whole or top_level))
        _digests[id(piece)] = piece, Digest.of(parts, top_level, len(parts) == len(top_level))
    return _digests[id(piece)][1]


def _hashed(parts: list[str]) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def _member(value: Any) -> str:
    with contextlib.suppress(OSError, TypeError):
        return inspect.getsource(value)
    return repr(value) if isinstance(value, int | float | str | tuple) else ""
