"""What a result belongs to: the weights, the content of the data, and the user's own code."""

import hashlib
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np

from arith_jax.config.own_code import Digest

Identity = dict[str, str]
"""Hashes under `weights`, `data.train_file` and `data.test_file`, and the key of each own piece."""
_ONLY_TRAIN = "optimizer.name", "loss", "rounds.filter"


def weights_digest(params: Any) -> str:
    digest = hashlib.sha256()
    for weights in jax.tree.leaves(params):
        digest.update(np.ascontiguousarray(weights).data)
    return digest.hexdigest()[:16]


def changes(stored: Mapping[str, str] | None, present: Mapping[str, str]) -> list[str]:
    """Returns the keys whose hashes differ. A key that either side lacks is not compared."""

    def differs(key: str, value: str) -> bool:
        now = present.get(key, value)
        return value not in (now, now.earlier if isinstance(now, Digest) else now)

    return [key for key, value in (stored or {}).items() if differs(key, value)]


def answering(identity: Mapping[str, str]) -> Identity:
    """Leaves out the pieces that only train, whose code cannot change what weights answer."""
    return {key: value for key, value in identity.items() if key not in _ONLY_TRAIN}
