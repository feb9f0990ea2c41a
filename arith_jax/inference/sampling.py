"""Draws tokens at a temperature.

A sample's randomness depends only on its problem, the seed and its index among that problem's
samples.
"""

import collections
import dataclasses
import hashlib
import math
import numbers
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple, TypeVar

import jax
import numpy as np

from arith_jax.errors import InputError
from arith_jax.runtime import memory
from arith_jax.runtime.keys import key_of
from arith_jax.tasks.base import Problem

T = TypeVar("T", bound=Hashable)
_BYTES_OF_A_SAMPLE, _BYTES_OF_A_TOKEN = 200, 8
_HOTTEST = 1e30
"""The highest temperature that sampling uses. All tokens are equally likely there, and a higher
temperature would overflow float32."""


class Draws(NamedTuple):
    """Holds the random seeds and the temperature of each rollout in a batch."""

    seeds_2xB: Any
    temperatures_B: Any

    def perturb(self, logits_VxB: jax.Array, step: jax.Array) -> jax.Array:
        """Adds Gumbel noise, so that the largest logit is a draw from the tempered softmax."""

        def noise(seeds_2: jax.Array) -> jax.Array:
            key = jax.random.fold_in(jax.random.fold_in(key_of(seeds_2[0]), seeds_2[1]), step)
            return jax.random.gumbel(key, logits_VxB.shape[:1])

        return logits_VxB + self.temperatures_B * jax.vmap(noise, 1, 1)(self.seeds_2xB)


@dataclasses.dataclass(frozen=True)
class Sampling:
    """Says how many outputs to draw for each problem, and how. A temperature of 0 is greedy."""

    count: int = 1
    temperature: float = 0.0
    seed: int = 0

    @classmethod
    def checked(cls, count: Any, temperature: Any, seed: Any) -> "Sampling":
        """Returns a user's settings, or raises `InputError` for the first that is out of range."""
        if not (isinstance(count, numbers.Integral) and int(count) >= 1):
            raise InputError(f"The number of samples must be whole and at least 1, not {count!r}.")
        if not (isinstance(temperature, numbers.Real) and 0 <= float(temperature) < math.inf):
            raise InputError(f"The temperature must be finite and at least 0, not {temperature!r}.")
        if not (isinstance(seed, numbers.Integral) and 0 <= int(seed) < 2**32):
            raise InputError(f"The seed must be from 0 to {2**32 - 1:,}, not {seed!r}.")
        return cls(int(count), min(float(temperature), _HOTTEST), int(seed))

    def require_memory(self, problems: int, length: int) -> None:
        """Raises `InputError` if the samples would not fit in the host's memory.

        `problems` is the number of problems, and `length` is the length of their longest operand.
        """
        total = problems * self.count
        needed = total * (_BYTES_OF_A_SAMPLE + _BYTES_OF_A_TOKEN * length)
        memory.require_enough(
            f"Drawing {total:,} samples", needed, memory.host_bytes(), "Draw fewer"
        )

    def draws(self, problems: Sequence[Problem]) -> Draws:
        """Returns the seeds and temperature of each rollout, with the rollouts as the first axis.

        There are `count` consecutive rollouts for each problem.
        """
        hashes = (hashlib.shake_128(repr((self.seed, x.operands)).encode()) for x in problems)
        seeds_Nx2 = np.frombuffer(b"".join(x.digest(8 * self.count) for x in hashes), "<u4")
        temperatures_N = np.full(
            len(problems) * self.count, min(self.temperature, _HOTTEST), np.float32
        )
        return Draws(seeds_Nx2.reshape(-1, 2), temperatures_N)


GREEDY = Sampling()


def majority(votes: Sequence[T]) -> tuple[T | None, int]:
    """Returns the commonest vote and its count. A tie goes to the one that came first."""
    return next(iter(collections.Counter(votes).most_common(1)), (None, 0))
