"""Keeps compiled programs from one run to the next, in a process that trains many."""

import dataclasses
from collections.abc import Hashable, Sequence
from typing import Any

from arith_jax.inference.batching import Batcher
from arith_jax.training.groups import group_key
from arith_jax.training.run_state import RunState


@dataclasses.dataclass(frozen=True)
class Programs:
    """Holds what has been compiled for runs of one shape: to train them, and to score them."""

    training: dict[Hashable, Any] = dataclasses.field(default_factory=dict)
    scoring: Batcher = dataclasses.field(default_factory=Batcher)


class KeptPrograms:
    """Hands the last runs' programs to the next runs, if all of them could have been one group.

    Only a sweep's worker has one. Elsewhere, the code of a user's pieces may change between runs.
    """

    def __init__(self) -> None:
        self._key: Hashable = None
        self._programs = Programs()

    def of(self, runs: Sequence[RunState]) -> Programs:
        """Returns the programs for these runs, and lets go of any for another shape."""
        key = group_key(runs[0].experiment.config), tuple(runs[0].feed.shapes)
        if key != self._key:
            self._key, self._programs = key, Programs()
        return self._programs
