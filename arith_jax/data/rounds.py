"""The schedule of rounds in which a model labels new problems, and the problems of each round."""

import hashlib
import math
import zlib
from collections.abc import Set

from ml_collections import ConfigDict

from arith_jax.data.space import Rng, Space
from arith_jax.tasks.base import Problem

_KEPT_BACK = 8
"""One problem in this many is never drawn for a round, so that tests can find unseen ones."""


class Rounds:
    """Tells which round a step belongs to, and how far it reaches. Round 0 has true labels alone.

    All of it follows from the config. No score, and nothing that the model wrote, has a say.
    """

    def __init__(self, config: ConfigDict) -> None:
        self._options, self._seed = config.rounds, config.seed
        self.labelled_length: int = max(config.data.digits, config.data.b_digits or 0)
        """The length of the longest problems that come with true labels."""
        self.count = self.begun_by(config.steps)

    def of_step(self, step: int) -> int:
        """Returns the round whose examples the step with this number trains on."""
        first, every = self._options.first_step, self._options.every
        return (step - first) // every + 1 if every and step >= first else 0

    def begun_by(self, step: int) -> int:
        """Returns the last round that the weights after this many steps have trained on."""
        return self.of_step(step - 1)

    def starts_at(self, step: int) -> bool:
        """Tells whether the weights after this many steps would label a new round."""
        return self.of_step(step) > self.begun_by(step)

    def next_start(self, step: int) -> float:
        """Returns the first step after this one at which a round starts, or infinity."""
        first, every = self._options.first_step, self._options.every
        return first + every * self.of_step(step) if every else math.inf

    def frontier(self, number: int) -> int:
        """Returns the length of a round's longest problems."""
        return self.labelled_length + math.ceil(round(number * self._options.growth, 9))

    def draw(self, space: Space, number: int, held_out: Set[Problem]) -> list[Problem]:
        """Returns a round's different problems: past the last frontier, or else in range."""
        rng, longest, count = (
            Rng((self._seed, 7, number)),
            self.frontier(number),
            self._options.problems,
        )
        lengths = range(min(self.frontier(number - 1) + 1, longest), longest + 1)
        if self._options.growth:
            drawn = [space.of_length(rng, int(x)) for x in rng.choice(lengths, count)]
        else:
            drawn = [space.in_range(rng) for _ in range(count)]
        worst = {x for length in {x.length for x in drawn} for x in space.task.worst_cases(length)}
        allowed = (x for x in drawn if not self._is_held_back(x))
        return [x for x in dict.fromkeys(allowed) if x not in held_out and x not in worst]

    def _is_held_back(self, problem: Problem) -> bool:
        """Tells whether no round may draw a problem.

        Runs of earlier releases chose by a CRC. That is linear, so on bits its choice is lopsided.
        """
        text = repr(problem.operands).encode()
        by_crc = self._options.held_back == "crc32"
        return (zlib.crc32(text) if by_crc else hashlib.sha256(text).digest()[0]) % _KEPT_BACK == 0
