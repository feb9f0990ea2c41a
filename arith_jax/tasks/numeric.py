"""What all operations on whole numbers share."""

import abc
import functools
import itertools
import random
import re
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

import numpy as np

from arith_jax.errors import InputError, quoted
from arith_jax.tasks.base import Problem, Symbols, Task
from arith_jax.tasks.digits import (
    MINUS,
    NUMBER,
    digits_in,
    digits_of,
    number,
    value_of,
    zero_padded,
)

MAX_BASE, MAX_OPERANDS = 10_000, 100
_LARGEST_IN_INT64 = 10**18
_DRAWN_AT_ONCE = 256
_RANDOM_PROBES = 32


class NumericTask(Task):
    """Defines a task that is an operation on whole numbers, such as addition.

    Subclass `NumericTask`, define `operate`, and set `sign` to the way people write the operation.
    Then name the subclass in the config key `task` as `package.module:Name`. A numeric task can use
    the `padded` and `aligned` formats. If it has two operands, `Run.score_lattice` can score it.

    Example:
        >>> class Distance(extend.NumericTask):
        ...     sign = "~"
        ...     def operate(self, a, b):
        ...         return abs(a - b)
        >>> task = Distance()
        >>> answer = task.write_answer(task.solve(task.read_problem("12~345")))  # "333"
    """

    base: ClassVar[int] = 10
    """The base in which numbers are written, from 2 to 10,000. `options.base` overrides it."""
    modulus: ClassVar[int | None] = None
    """The number modulo which the result of `operate` is reduced, or None for no reduction.

    `options.modulus` overrides it.
    """
    operand_count = 2
    """The number of operands, from 1 to 100. `options.operand_count` overrides it."""
    sign = "@"
    """The symbol that people write between two operands, such as "+"."""
    other_signs: ClassVar[Symbols] = ()
    """Further signs that `read_problem` accepts in place of `sign`."""
    works_on_arrays: ClassVar[bool] = False
    """Whether `operate` also takes NumPy arrays of integers.

    Setting it speeds up the lattice and the drawing of fresh data. If `operate` uses only `+`, `-`,
    `*` and `%`, the lattice then computes its true answers on the device.
    """
    configurable = "base", "modulus", "operand_count"
    writes_numbers = True
    rescales_alpha = True

    @abc.abstractmethod
    def operate(self, *operands: Any) -> Any:
        """Computes the operation's result. Every numeric task must define this method.

        The result must exist for all operands from 0 up, unless the task overrides `draw` to leave
        some problems out.

        Args:
            *operands: The `operand_count` operands, as Python integers. If `works_on_arrays` is
                set, they may also be arrays of integers.

        Returns:
            The result as an integer, or as an array for arrays. It may be negative. The library
            applies any `modulus` afterwards.
        """

    def refusal(self) -> str | None:
        if not 2 <= self.base <= MAX_BASE:
            return f"options.base must be from 2 to {MAX_BASE:,}"
        if not 1 <= self.operand_count <= MAX_OPERANDS:
            return f"options.operand_count must be from 1 to {MAX_OPERANDS}"
        if self.modulus is not None and not (type(self.modulus) is int and self.modulus >= 2):
            return "options.modulus must be a whole number from 2 up"
        return None

    @functools.cached_property
    def symbols(self) -> Symbols:  # type: ignore[override]
        """The digits of `base`, in the order of their values."""
        return digits_in(self.base)

    @functools.cached_property
    def answer_symbols(self) -> Symbols:  # type: ignore[override]
        """The minus sign if the task is `signed`, and otherwise no symbols."""
        return (MINUS,) * self.signed

    @functools.cached_property
    def has_lattice(self) -> bool:  # type: ignore[override]
        """Whether the task has two operands, so that `Run.score_lattice` can score it."""
        return self.operand_count == 2

    @functools.cached_property
    def signed(self) -> bool:
        """Whether an answer can be negative.

        By default, this is found by trying `operate` on some operands. If the trials miss a
        negative result, `solve` raises an error that asks you to set `signed = True` in the class.
        """
        return not self.modulus and min(self._results(3)) < 0

    @property
    def chance_level(self) -> float | None:  # type: ignore[override]
        """One over `modulus` if the modulus makes every answer a single digit, and else None."""
        return 1 / self.modulus if self.modulus and self.modulus <= self.base else None

    @property
    def is_plain(self) -> bool:
        """Whether the task has base 10, no modulus and two operands, as in the papers."""
        return (self.base, self.modulus, self.operand_count) == (10, None, 2)

    @property
    def no_number(self) -> int:
        """The value that stands for an output that is no number, in an array of answers."""
        return -(2**63) if self.signed else -1

    @property
    def int64_digits(self) -> int:
        """The most digits that an operand or an answer of the lattice may have."""
        return len(digits_of(_LARGEST_IN_INT64, self.base)) - 1

    def solve(self, problem: Problem) -> Symbols:
        """Computes the true answer to a problem, by calling `operate` and applying any `modulus`.

        Args:
            problem: The problem to solve.

        Returns:
            The answer's digits, most significant first. A negative answer starts with a minus
            sign.

        Raises:
            InputError: If the answer is negative, and the task is not `signed`.
        """
        result = self._reduced(int(self.operate(*map(self.value, problem.operands))))
        if result < 0 and not self.signed:
            raise InputError(
                f"{quoted(self.write_problem(problem))} is negative, so its task must set "
                "`signed = True`."
            )
        return digits_of(result, self.base)

    def value(self, digits: Symbols) -> int:
        """Returns the integer that these digits stand for."""
        return value_of(digits, self.base)

    def apply(self, *operands: Any) -> Any:
        """Solves many problems at once, given an array of integers for each operand.

        The caller must make sure that the results fit into the type of the arrays.
        """
        if self.works_on_arrays:
            return self._reduced(self.operate(*operands))
        results = np.frompyfunc(self.operate, len(operands), 1)(*operands)
        return np.asarray(self._reduced(results)).astype(operands[0].dtype)

    def answer_digits(self, operand_digits: int) -> int:
        """Finds the number of places in the longest answer, to which formats pad all answers.

        Without a `modulus`, the default tries `operate` on some operands, and never gives fewer
        places than the operands have. If the trials miss a longer answer, padding that answer
        raises an error that asks you to override this method.

        Args:
            operand_digits: The most digits that an operand has.

        Returns:
            The number of places, including one for the minus sign if the task is `signed`.
        """
        if self.modulus:
            return len(digits_of(self.modulus - 1, self.base))
        return self._result_digits(operand_digits) + self.signed

    def fits_int64(self, operand_digits: int) -> bool:
        """Tells whether 64 bits hold operands of this size, their results and their answers."""
        places = self._result_digits(operand_digits), self.answer_digits(operand_digits)
        return max(places) <= self.int64_digits

    def padded_answer(self, problem: Problem, operand_digits: int) -> Symbols:
        """Returns the answer, padded with zeros to the width of the longest."""
        answer, width = self.solve(problem), self.answer_digits(operand_digits)
        if len(answer) > width:
            raise InputError(
                f"The answer to {quoted(self.write_problem(problem))} has more than {width} "
                "places. Define `answer_digits(operand_digits)` in its task."
            )
        return zero_padded(answer, width)

    def read_answer(self, written: Symbols) -> Symbols | None:
        negative = self.signed and written[:1] == (MINUS,)
        digits = written[negative:]
        if not digits or not self._digit_set.issuperset(digits):
            return None
        digits = number(digits)
        return None if negative and digits == ("0",) else (MINUS,) * negative + digits

    def draw(self, rng: np.random.RandomState, lengths: Sequence[int], alpha: float) -> Problem:
        """Draws a problem of random numbers that have the given lengths, with no leading zeros.

        Override this method if not all operands are valid.

        Args:
            rng: The NumPy generator from which all random choices must come.
            lengths: The number of digits in each operand, with one entry for each operand.
            alpha: The repetition level. In base 10, it is the probability that a digit repeats the
                one before it. In every base, 0.1 gives uniform digits.

        Returns:
            The new problem.
        """
        return Problem(tuple(self._repetitive(rng, n, alpha, int(n > 1)) for n in lengths))

    def sample(self, rng: np.random.RandomState, shortest: int, longest: int) -> Problem:
        if not self.draws_any_digits:
            return super().sample(rng, shortest, longest)
        return next(self._uniform(rng, shortest, longest, 1))

    def samples(self, rng: np.random.RandomState, shortest: int, longest: int) -> Iterator[Problem]:
        if not self.draws_any_digits:
            return super().samples(rng, shortest, longest)
        return self._uniform(rng, shortest, longest, _DRAWN_AT_ONCE)

    @property
    def draws_any_digits(self) -> bool:
        """Whether every number can be drawn, as is assumed unless a subclass overrides `draw`."""
        return type(self).draw is NumericTask.draw

    def carry_chains(
        self, rng: np.random.RandomState, digits_NxKxW: np.ndarray, lengths_N: np.ndarray
    ) -> np.ndarray | None:
        """Puts long carries into arrays of uniform digits, units first, as `carry_chain` does."""
        return None

    def count(self, shortest: int, longest: int) -> int:
        too_short = self.base ** (shortest - 1) if shortest > 1 else 0
        return (self.base**longest - too_short) ** self.operand_count

    def read_problem(self, text: str) -> Problem:
        """Reads a problem as a person types it.

        Args:
            text: Whole numbers with `sign` or one of `other_signs` between them, such as
                "349+705". The text may end with "=".

        Returns:
            The problem that the text stands for.

        Raises:
            InputError: If the text is not `operand_count` whole numbers in the task's base.
        """
        signs = "|".join(map(re.escape, (self.sign, *self.other_signs)))
        parts = re.split(signs, text.strip().removesuffix("="))
        operands = [self.read_operand(part.strip()) for part in parts]
        if len(operands) != self.operand_count or None in operands:
            examples = (349, 705) if self.base <= 16 else (1, 2)
            values = itertools.islice(itertools.cycle(examples), self.operand_count)
            example = self.write_problem(Problem(tuple(digits_of(x, self.base) for x in values)))
            count = {1: "one whole number", 2: "two whole numbers"}.get(self.operand_count)
            raise InputError(
                f"Cannot read {quoted(text)} as a problem of this task: write "
                f"{count or f'{self.operand_count} whole numbers'}"
                f"{f' in base {self.base}' * (self.base != 10)}, as in {example}."
            )
        return Problem(tuple(filter(None, operands)))

    def read_operand(self, text: str) -> Symbols | None:
        """Returns the digits of a number as a person types it, or None if it is no number."""
        if self.base == 10:
            return number(text.replace(",", "")) if re.fullmatch(NUMBER, text) else None
        digits = text.split() if self.base > 16 else list(text.lower())
        return number(digits) if digits and self._digit_set.issuperset(digits) else None

    def write_answer(self, answer: Symbols) -> str:
        """Writes a number as a person types it.

        Args:
            answer: The number's digits, after any minus sign.

        Returns:
            The digits run together, or with spaces between them if the base is above 16.
        """
        return " ".join(answer) if self.base > 16 else "".join(answer)

    @functools.cached_property
    def _digit_set(self) -> frozenset[str]:
        return frozenset(self.symbols)

    def _reduced(self, result: Any) -> Any:
        return result % self.modulus if self.modulus else result

    def _uniform(
        self, rng: np.random.RandomState, shortest: int, longest: int, at_once: int
    ) -> Iterator[Problem]:
        """Yields uniform problems, which do not depend on how many are drawn at once."""
        blocks = (rng.randint(self.base, size=(at_once, longest)) for _ in itertools.count())
        rows = (row for block in blocks for row in np.array(self.symbols)[block].tolist())
        operands = (x for x in map(number, rows) if len(x) >= shortest)
        return map(Problem, zip(*[operands] * self.operand_count, strict=False))

    def _results(self, operand_digits: int) -> list[int]:
        """Returns the results on operands at the ends of their range, and on a few others."""
        top, count, rng = self.base**operand_digits - 1, self.operand_count, random.Random(0)
        ends = itertools.product((0, 1, top), repeat=2)
        probes = [[first, *[rest] * (count - 1)] for first, rest in ends]
        probes += [[rng.randint(0, top) for _ in range(count)] for _ in range(_RANDOM_PROBES)]
        results = []
        for operands in probes:
            try:
                results.append(int(self.operate(*operands)))
            except Exception as error:  # It may be the user's code, which can raise anything.
                if self.draws_any_digits:
                    raise InputError(
                        f"The task's `operate` fails on {quoted(str(operands))}: {error}. Give it "
                        "a result there, or override `draw` to leave such problems out."
                    ) from error
        return results or [0]

    @functools.cached_property
    def _result_digits(self) -> Any:
        @functools.cache
        def digits(operand_digits: int) -> int:
            largest = max(map(abs, self._results(operand_digits)))
            return max(len(digits_of(largest, self.base)), operand_digits)

        return digits


def as_numeric(task: Task, need: str, operands: int | None = None) -> NumericTask:
    """Returns the task if it has what `need` names, and otherwise says how a task qualifies."""
    if not isinstance(task, NumericTask) or operands not in (None, task.operand_count):
        raise InputError(
            f"{need}. A task qualifies if it subclasses arith_jax.extend.NumericTask"
            f"{f' and has {operands} operands' * bool(operands)}, as add and subtract do."
        )
    return task
