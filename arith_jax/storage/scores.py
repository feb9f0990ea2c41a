"""What a stored score records beside its counts, and how it is stored for good."""

import datetime
import hashlib
import json
from collections.abc import Mapping
from typing import Any, NamedTuple, Self

from arith_jax.runtime import hosts
from arith_jax.storage import files
from arith_jax.storage.paths import Path

TEST_SEED = 0
"""Draws the problems of every run's test by length, so that all runs meet the same ones."""
TEST, EXTRA = "test", "extra"
"""A score's role. A `TEST` is the run's own model on problems of `TEST_SEED`, and only it can enter
a table. Any other seed, an edit, changed code or a lower precision makes a score `EXTRA`."""
_VARYING = "seconds", "platform"


class Exposure(NamedTuple):
    """Says how long the problems were that a checkpoint's weights have met."""

    training_length: int
    """The length of the longest problems in the training range."""
    longest_trained: int
    """The longest that the weights are known to have met: in data, priming, rounds or a run that
    they came from. Under a curriculum it may be below `training_length`."""
    trained_elsewhere: bool
    """Whether the weights also had training of which there is no record, as imported ones have."""

    @classmethod
    def of(cls, stored: Mapping[str, Any]) -> Self:
        """Reads the exposure from a stored result, which has its fields as keys."""
        return cls(*(stored[key] for key in cls._fields))


def store_score(folder: Path, score: Mapping[str, Any]) -> tuple[dict[str, Any], Path]:
    """Stores a score under a name that its content gives, so that no score replaces another.

    Returns the score as it reads back, and its file. If the same problems got the same answers
    before, that file stays as it is.
    """
    lasting = json.dumps({key: x for key, x in score.items() if key not in _VARYING})
    path = folder / f"step{score['step']}_{hashlib.sha256(lasting.encode()).hexdigest()[:12]}.json"
    dated = {**score, "created": datetime.datetime.now(datetime.UTC).isoformat()}
    if not hosts.on_lead(lambda: files.read_if_whole(path) is not None):
        files.write_json(path, dated)
    return json.loads(json.dumps(dated)), path
