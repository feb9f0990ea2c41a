"""Which problems `eval lengths` scores."""

import dataclasses
import itertools
import numbers
from collections.abc import Iterable, Iterator, Set
from typing import Self, TypeVar

import numpy as np

from arith_jax.config.schema import MOST_EXAMPLES, MOST_SYMBOLS, comma_list
from arith_jax.errors import InputError
from arith_jax.experiment import Experiment
from arith_jax.tasks.base import Problem, Task

T = TypeVar("T")
_DRAWS_PER_EXAMPLE = 50


@dataclasses.dataclass(frozen=True)
class LengthsPlan:
    """The problems of a test by length: `examples` for each length and alpha."""

    lengths: tuple[int, ...]
    alphas: tuple[float, ...]
    examples: int
    seed: int
    b_lengths: tuple[int, ...] = ()
    """Of the second operand. Without any, it is as long as the first."""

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
        plan = cls(
            tuple(map(int, _within("A length", lengths, numbers.Integral, 1, MOST_SYMBOLS))),
            tuple(map(float, _within("Alpha", alphas, numbers.Real, 0, 1))),
            int(*_within("The number of examples", [examples], numbers.Integral, 1, MOST_EXAMPLES)),
            int(*_within("The seed", [seed], numbers.Integral, 0, 2**32 - 1)),
            ()
            if b_lengths is None
            else tuple(map(int, _within("A length", b_lengths, numbers.Integral, 1, MOST_SYMBOLS))),
        )
        # The format refuses a length that it cannot write, before anything is scored.
        task = experiment.task
        longest = [max(plan.lengths + plan.b_lengths)] * task.operand_count
        problem = task.draw(np.random.RandomState(0), longest, 0.1)
        for hardest in (problem, *task.worst_cases(problem.length)[:1]):
            experiment.codec.require_fitting(hardest)
        return plan

    @classmethod
    def from_config(cls, experiment: Experiment) -> Self | None:
        """The test that follows training, if the config asks for one."""
        test = experiment.config.test
        if not test.lengths:
            return None
        lengths = comma_list("test.lengths", test.lengths, int)
        alphas = comma_list("test.alphas", test.alphas, float)
        return cls.checked(experiment, lengths, alphas, test.examples, seed=0)

    def sizes(self) -> list[tuple[int, int]]:
        """The lengths of the first operand, and of any other."""
        return [(a, b) for a in self.lengths for b in self.b_lengths or (a,)]

    def sets(
        self, task: Task, length: int, trained: Set[Problem], b_length: int
    ) -> dict[float | None, list[Problem]]:
        """For each alpha. The worst-case carries have the alpha None."""
        sets: dict[float | None, list[Problem]] = {
            alpha: self.draw(task, length, alpha, trained, b_length) for alpha in self.alphas
        }
        if b_length == length and (worst := task.worst_cases(length)):
            sets[None] = [problem for problem in worst if problem not in trained] or worst
        return sets

    def problems(self, task: Task, trained: Set[Problem]) -> Iterator[Problem]:
        for length, b_length in self.sizes():
            yield from itertools.chain(*self.sets(task, length, trained, b_length).values())

    def draw(
        self, task: Task, length: int, alpha: float, trained: Set[Problem], b_length: int = 0
    ) -> list[Problem]:
        """Independent draws that pass over training problems, unless no other comes up."""
        lengths = [length, *[b_length or length] * (task.operand_count - 1)]
        rng = np.random.RandomState((self.seed, 2, *dict.fromkeys(lengths), round(alpha * 10**6)))
        drawn: list[Problem] = []
        fresh: list[Problem] = []
        while len(fresh) < self.examples and len(drawn) < _DRAWS_PER_EXAMPLE * self.examples:
            drawn.append(task.draw(rng, lengths, alpha))
            if drawn[-1] not in trained:
                fresh.append(drawn[-1])
        return fresh or drawn[: self.examples]


def _within(name: str, values: Iterable[T], kind: type, low: int, high: int) -> list[T]:
    distinct = list(dict.fromkeys(values)) if isinstance(values, Iterable) else []
    if not distinct:
        raise InputError(f"{name} is missing: give a list of one or more, not {values!r}.")
    for value in distinct:
        if not (isinstance(value, kind) and low <= value <= high):  # type: ignore[operator]
            raise InputError(f"{name} must be from {low} to {high:,}, not {value!r}.")
    return distinct
