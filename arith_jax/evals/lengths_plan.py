"""Chooses and draws the problems that `eval lengths` scores."""

import dataclasses
import itertools
import numbers
from collections.abc import Iterable, Iterator, Set
from typing import Any, Self, TypeVar

import numpy as np

from arith_jax.config.keys import MAX_EXAMPLES, MAX_SYMBOLS
from arith_jax.config.schema import comma_list, length_list
from arith_jax.errors import InputError
from arith_jax.experiment import Experiment
from arith_jax.inference.sampling import Sampling
from arith_jax.storage.scores import TEST_SEED
from arith_jax.tasks.base import Problem, Task

T = TypeVar("T")
_DRAWS_PER_EXAMPLE = 50
_SYMBOLS_AT_ONCE, _MIN_AT_ONCE = 1_000_000, 64
_MAX_SYMBOLS_IN_ALL = 10**9


@dataclasses.dataclass(frozen=True)
class LengthsPlan:
    """Describes a test by length, which draws `examples` problems for each length and alpha."""

    lengths: tuple[int, ...]
    alphas: tuple[float, ...]
    examples: int
    seed: int
    b_lengths: tuple[int, ...] = ()
    """The lengths of the second operand. If this is empty, both operands have the same length."""
    sampling: Sampling | None = None
    """How to sample answers in addition to the greedy one, or None for the greedy answer alone."""
    withheld: frozenset[Problem] = frozenset()
    """A tuned run's validation problems, which no test may draw. `for_run` sets them."""
    note: str = ""
    """A message for the user if the task has no problems of a requested length, or else empty."""

    @classmethod
    def checked(
        cls,
        experiment: Experiment,
        lengths: Iterable[int],
        alphas: Iterable[float],
        examples: int,
        seed: int,
        b_lengths: Iterable[int] | None = None,
    ) -> Self:
        if b_lengths is not None and experiment.task.operand_count != 2:
            raise InputError("Lengths for b need a task with two operands.")
        asked, b_asked = _lengths(lengths), [] if b_lengths is None else _lengths(b_lengths)
        drawn, note = experiment.task.length_drawn, ""
        if missing := [n for n in asked + b_asked if drawn(n) != n]:
            note = (
                f"This task has no problems of length {missing[0]}, so {drawn(missing[0])} takes "
                "its place. Each cell has the length that its problems really have."
            )
        plan = cls(
            tuple(dict.fromkeys(map(drawn, asked))),
            tuple(map(float, _within("Alpha", alphas, numbers.Real, 0, 1))),
            int(*_within("The number of examples", [examples], numbers.Integral, 1, MAX_EXAMPLES)),
            int(*_within("The seed", [seed], numbers.Integral, 0, 2**32 - 1)),
            tuple(dict.fromkeys(map(drawn, b_asked))),
            note=note,
        )
        symbols = sum(map(max, plan.sizes())) * len(plan.alphas) * plan.examples
        if symbols > _MAX_SYMBOLS_IN_ALL:
            raise InputError(
                f"The lengths of these problems add up to {symbols:,} symbols, and the limit is "
                f"{_MAX_SYMBOLS_IN_ALL:,}. Use fewer examples."
            )
        # The format refuses a length that it cannot write, before anything is scored.
        task = experiment.task
        longest = [max(plan.lengths + plan.b_lengths)] * task.operand_count
        problem = task.draw(np.random.RandomState(0), longest, 0.1)
        for hardest in (problem, *task.worst_cases(problem.length)[:1]):
            experiment.codec.require_fitting(hardest)
        return plan

    @classmethod
    def from_config(cls, experiment: Experiment, grid: bool = False) -> Self | None:
        """Returns the plan of the test that follows training, or None if the config has none.

        With `grid`, it returns the test of each of `test.lengths` with each of `test.b_lengths`.
        """
        test = experiment.config.test
        if not (test.b_lengths if grid else test.lengths):
            return None
        lengths = length_list("test.lengths", test.lengths)
        b_lengths = length_list("test.b_lengths", test.b_lengths) if grid else None
        alphas = comma_list("test.alphas", test.alphas, float)
        return cls.checked(experiment, lengths, alphas, test.examples, TEST_SEED, b_lengths)

    def with_samples(
        self, experiment: Experiment, samples: int | None, temperature: float | None
    ) -> Self:
        """Returns a copy of the plan that also samples `samples` answers to each problem.

        The temperature is 1 by default. If `samples` is None, the plan is returned unchanged.
        """
        if samples is None:
            if temperature is not None:
                raise InputError("A temperature needs a number of samples, as in --samples=8.")
            return self
        if not experiment.source.has_weights:
            raise InputError("Sampling needs a model's weights, which an endpoint does not give.")
        sampling = Sampling.checked(samples, 1 if temperature is None else temperature, self.seed)
        sampling.require_memory(1, max(self.lengths))
        return dataclasses.replace(self, sampling=sampling)

    def for_run(self, experiment: Experiment) -> Self:
        """Returns a copy of the plan that avoids the run's validation problems.

        Finding those problems may read the run's files.
        """
        return dataclasses.replace(self, withheld=experiment.data.withheld)

    def settings(self) -> dict[str, Any]:
        """Returns the plan's settings, under the keys that a result records them by."""
        names = "lengths", "alphas", "examples", "seed", "b_lengths"
        found = {name: getattr(self, name) for name in names}
        if self.sampling:
            found |= {"samples": self.sampling.count, "temperature": self.sampling.temperature}
        return found

    def sizes(self) -> list[tuple[int, int]]:
        """Returns the pairs of lengths to test, as (first operand, every other operand)."""
        return [(a, b) for a in self.lengths for b in self.b_lengths or (a,)]

    def pieces(
        self, task: Task, length: int, trained: Set[Problem], b_length: int
    ) -> Iterator[dict[float | None, list[Problem]]]:
        """Yields the problems of one pair of lengths in chunks, each a dict from alpha to problems.

        The first chunk also has any worst-case carries, under the key None.
        """
        draws = {
            alpha: self._draws(task, length, alpha, trained, b_length) for alpha in self.alphas
        }
        worst = task.worst_cases(length) if b_length == length else []
        size = max(_SYMBOLS_AT_ONCE // max(length, b_length) // len(draws), _MIN_AT_ONCE)
        for _ in range(0, self.examples, size):
            piece: dict[float | None, list[Problem]] = {
                alpha: list(itertools.islice(problems, size)) for alpha, problems in draws.items()
            }
            yield piece | ({None: worst} if worst else {})
            worst = []

    def draw(self, task: Task, length: int, alpha: float, trained: Set[Problem]) -> list[Problem]:
        return list(self._draws(task, length, alpha, trained, length))

    def _draws(
        self, task: Task, length: int, alpha: float, trained: Set[Problem], b_length: int
    ) -> Iterator[Problem]:
        """Draws up to `examples` independent problems, and skips the `withheld` ones.

        Problems in `trained` are skipped too, unless the draws yield nothing else.
        """
        lengths = [length, *[b_length] * (task.operand_count - 1)]

        def drawn() -> Iterator[Problem]:
            rng = np.random.RandomState(
                (self.seed, 2, *dict.fromkeys(lengths), round(alpha * 10**6))
            )
            draws = (
                task.draw(rng, lengths, alpha) for _ in range(_DRAWS_PER_EXAMPLE * self.examples)
            )
            return (x for x in draws if x not in self.withheld)

        fresh = (x for x in drawn() if x not in trained)
        if (first := next(fresh, None)) is None:
            return itertools.islice(drawn(), self.examples)
        return itertools.islice(itertools.chain([first], fresh), self.examples)


def _lengths(values: Iterable[int]) -> list[int]:
    return list(map(int, _within("A length", values, numbers.Integral, 1, MAX_SYMBOLS)))


def _within(name: str, values: Iterable[T], kind: type, low: int, high: int) -> list[T]:
    distinct = list(dict.fromkeys(values)) if isinstance(values, Iterable) else []
    if not distinct:
        raise InputError(f"{name} is missing: give a list of one or more, not {values!r}.")
    for value in distinct:
        if not (isinstance(value, kind) and low <= value <= high):  # type: ignore[operator]
            raise InputError(f"{name} must be from {low} to {high:,}, not {value!r}.")
    return distinct
