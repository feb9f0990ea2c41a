"""What a result belongs to: the weights, the content of the data, and the user's own code."""

import hashlib
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np
from ml_collections import ConfigDict

from arith_jax.config.own_code import code_hash, load_pieces
from arith_jax.storage import legacy

Identity = dict[str, str]
"""Hashes under `weights`, `data.train_file` and `data.test_file`, and the key of each own piece."""
_ONLY_TRAIN = "optimizer.name", "loss", "rounds.filter"
_digests: dict[int, tuple[Any, "Digest"]] = {}


class Digest(str):
    """Holds the hash of a piece's code."""

    earlier: list[str]
    """The same code's hashes by the methods of earlier releases, which stored runs may hold."""


def own_code(config: ConfigDict) -> dict[str, Digest]:
    """Returns the hash of each of the user's pieces, under the key that names the piece.

    A piece is hashed once, so that its hash stays that of the code that was loaded.
    """
    found = {}
    for key, piece, module, name in load_pieces(config):
        if id(piece) not in _digests:
            digest = Digest(code_hash(piece, module, name))
            digest.earlier = legacy.code_hashes(piece, module, name)
            _digests[id(piece)] = piece, digest
        found[key] = _digests[id(piece)][1]
    return found


def weights_digest(params: Any) -> str:
    digest = hashlib.sha256()
    for weights in jax.tree.leaves(params):
        digest.update(np.ascontiguousarray(weights).data)
    return digest.hexdigest()[:16]


def changes(stored: Mapping[str, str] | None, present: Mapping[str, str]) -> list[str]:
    """Returns the keys whose hashes differ. A key that either side lacks is not compared.

    Each method of hashing has a salt of its own, so only the method that made a hash can match it.
    """

    def differs(key: str, value: str) -> bool:
        now = present.get(key, value)
        return value not in (now, *(now.earlier if isinstance(now, Digest) else ()))

    return [key for key, value in (stored or {}).items() if differs(key, value)]


def answering(identity: Mapping[str, str]) -> Identity:
    """Leaves out the pieces that only train, whose code cannot change what weights answer."""
    return {key: value for key, value in identity.items() if key not in _ONLY_TRAIN}
