"""What the formats share that show their work."""

import abc
import functools
from collections.abc import Iterator
from typing import ClassVar, NamedTuple

from ml_collections import ConfigDict

from arith_jax.errors import InputError
from arith_jax.formats.base import RESULT
from arith_jax.formats.plain import Plain
from arith_jax.tasks.base import Problem, Symbols, Task
from arith_jax.tasks.digits import zero_padded

STEPS = "steps:"


class Worked(Plain):
    """A plain question, and then steps in words of the format's own."""

    tasks: ClassVar[dict[str, type[Task]]]

    def __init__(self, task: Task, options: ConfigDict) -> None:
        if not isinstance(task, tuple(self.tasks.values())):
            raise InputError(
                f"The {options.name} format has steps for {' and '.join(self.tasks)} only."
            )
        if not task.is_plain:
            raise InputError(
                f"The {options.name} format works on two decimal numbers, with no modulus."
            )
        super().__init__(task, options)

    @abc.abstractmethod
    def _words(self) -> Symbols: ...

    @functools.cached_property
    def vocabulary(self) -> Symbols:
        return (*Plain(self.task, self.options).vocabulary, *self._words())

    @property
    def columns(self) -> None:
        return None


def after_result(output: Symbols) -> Symbols:
    return output[output.index(RESULT) + 1 :] if RESULT in output else ()


class Column(NamedTuple):
    """One column of a written addition."""

    x: str
    y: str
    carry_in: str
    digit: str
    carry_out: str


def columns_of(problem: Problem) -> Iterator[Column]:
    """Yields a sum's columns from its units up.

    The shorter operand has zeros where it lacks digits.
    """
    carry = 0
    for x, y in zip(*(zero_padded(n, problem.length)[::-1] for n in problem.operands), strict=True):
        carry_in, (carry, digit) = carry, divmod(int(x) + int(y) + carry, 10)
        yield Column(x, y, str(carry_in), str(digit), str(carry))
