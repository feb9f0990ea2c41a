"""Keeps compiled programs from one run to the next, in a process that trains many."""

import dataclasses
from collections.abc import Hashable, Sequence
from typing import Any

from arith_jax.inference.batching import Batcher
from arith_jax.training.groups import group_key
from arith_jax.training.run_state import RunState


@dataclasses.dataclass(frozen=True)
class Programs:
    """Holds the compiled programs that train and score runs of one shape."""

    training: dict[Hashable, Any] = dataclasses.field(default_factory=dict)
    scoring: Batcher = dataclasses.field(default_factory=Batcher)


class KeptPrograms:
    """Reuses one group's compiled programs for the next, if both could have been a single group.

    Only a sweep's worker keeps programs in this way. In any other process, the user's own code,
    such as a position scheme, may change between runs.
    """

    def __init__(self) -> None:
        self._key: Hashable = None
        self._programs = Programs()

    def of(self, runs: Sequence[RunState]) -> Programs:
        """Returns the programs for these runs, and drops any that were kept for another shape."""
        key = group_key(runs[0].experiment.config), tuple(runs[0].feed.shapes)
        if key != self._key:
            self._key, self._programs = key, Programs()
        return self._programs
