"""Which problems `eval lengths` scores."""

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
from arith_jax.tasks.base import Problem, Task

T = TypeVar("T")
_DRAWS_PER_EXAMPLE = 50
_SYMBOLS_AT_ONCE, _MIN_AT_ONCE = 1_000_000, 64
_MAX_SYMBOLS_IN_ALL = 10**9


@dataclasses.dataclass(frozen=True)
class LengthsPlan:
    """The problems of a test by length: `examples` for each length and alpha."""

    lengths: tuple[int, ...]
    alphas: tuple[float, ...]
    examples: int
    seed: int
    b_lengths: tuple[int, ...] = ()
    """Of the second operand. Without any, it is as long as the first."""
    sampling: Sampling | None = None
    """Set if each problem is also sampled, beside its greedy answer."""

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
            tuple(map(int, _within("A length", lengths, numbers.Integral, 1, MAX_SYMBOLS))),
            tuple(map(float, _within("Alpha", alphas, numbers.Real, 0, 1))),
            int(*_within("The number of examples", [examples], numbers.Integral, 1, MAX_EXAMPLES)),
            int(*_within("The seed", [seed], numbers.Integral, 0, 2**32 - 1)),
            ()
            if b_lengths is None
            else tuple(map(int, _within("A length", b_lengths, numbers.Integral, 1, MAX_SYMBOLS))),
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
    def from_config(cls, experiment: Experiment) -> Self | None:
        """Returns the test that follows training, if the config asks for one."""
        test = experiment.config.test
        if not test.lengths:
            return None
        lengths = length_list("test.lengths", test.lengths)
        alphas = comma_list("test.alphas", test.alphas, float)
        return cls.checked(experiment, lengths, alphas, test.examples, seed=0)

    def with_samples(
        self, experiment: Experiment, samples: int | None, temperature: float | None
    ) -> Self:
        """Returns the plan that also draws this many samples of each problem, if any."""
        if samples is None:
            if temperature is not None:
                raise InputError("A temperature needs a number of samples, as in --samples=8.")
            return self
        if not experiment.source.has_weights:
            raise InputError("Sampling needs a model's weights, which an endpoint does not give.")
        sampling = Sampling.checked(samples, 1 if temperature is None else temperature, self.seed)
        sampling.require_memory(1, max(self.lengths))
        return dataclasses.replace(self, sampling=sampling)

    def settings(self) -> dict[str, Any]:
        """Returns what a result records of the plan."""
        found = {name: x for name, x in vars(self).items() if name != "sampling"}
        if self.sampling:
            found |= {"samples": self.sampling.count, "temperature": self.sampling.temperature}
        return found

    def sizes(self) -> list[tuple[int, int]]:
        """Returns the lengths of the first operand, and of any other."""
        return [(a, b) for a in self.lengths for b in self.b_lengths or (a,)]

    def pieces(
        self, task: Task, length: int, trained: Set[Problem], b_length: int
    ) -> Iterator[dict[float | None, list[Problem]]]:
        """Yields a few problems at a time for each alpha.

        The worst-case carries have the alpha None.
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

    def problems(self, task: Task, trained: Set[Problem]) -> Iterator[Problem]:
        for length, b_length in self.sizes():
            for piece in self.pieces(task, length, trained, b_length):
                yield from itertools.chain(*piece.values())

    def draw(self, task: Task, length: int, alpha: float, trained: Set[Problem]) -> list[Problem]:
        return list(self._draws(task, length, alpha, trained, length))

    def _draws(
        self, task: Task, length: int, alpha: float, trained: Set[Problem], b_length: int
    ) -> Iterator[Problem]:
        """Draws independent problems, and skips training problems unless no other comes up."""
        lengths = [length, *[b_length] * (task.operand_count - 1)]

        def drawn(count: int) -> Iterator[Problem]:
            rng = np.random.RandomState(
                (self.seed, 2, *dict.fromkeys(lengths), round(alpha * 10**6))
            )
            return (task.draw(rng, lengths, alpha) for _ in range(count))

        fresh = (x for x in drawn(_DRAWS_PER_EXAMPLE * self.examples) if x not in trained)
        if (first := next(fresh, None)) is None:
            return drawn(self.examples)
        return itertools.islice(itertools.chain([first], fresh), self.examples)


def _within(name: str, values: Iterable[T], kind: type, low: int, high: int) -> list[T]:
    distinct = list(dict.fromkeys(values)) if isinstance(values, Iterable) else []
    if not distinct:
        raise InputError(f"{name} is missing: give a list of one or more, not {values!r}.")
    for value in distinct:
        if not (isinstance(value, kind) and low <= value <= high):  # type: ignore[operator]
            raise InputError(f"{name} must be from {low} to {high:,}, not {value!r}.")
    return distinct
