"""A rule is the true operation, on operands of which some digits are replaced by constants.

That of Xu et al. replaces with 0 the digits that were always 0 in training.
"""

import dataclasses
from collections.abc import Mapping, Set
from typing import Any, Self, TypeVar

import numpy as np

from arith_jax.tasks.base import Problem, Symbols
from arith_jax.tasks.digits import digits_in, number, zero_padded
from arith_jax.tasks.numeric import NumericTask

Numbers = TypeVar("Numbers", int, np.ndarray)
_PLACES = "units", "tens", "hundreds", "thousands", "ten-thousands", "hundred-thousands", "millions"


@dataclasses.dataclass(frozen=True)
class OperandRule:
    """Describes what a rule makes of one operand."""

    kept: int | None
    """Digits from this power of the base upwards are dropped."""
    constants: Mapping[int, int]
    """The digit that stands in at each of these lower powers."""
    base: int = 10

    @classmethod
    def within(cls, width: int, constants: Mapping[int, int], base: int) -> Self:
        """Builds a rule for operands of at most `width` digits.

        Zeros at the top amount to a modulus.
        """
        kept = width
        while constants.get(kept - 1) == 0:
            kept -= 1
        lower = {power: constants[power] for power in sorted(constants) if power < kept}
        return cls(kept if kept < width else None, lower, base)

    @classmethod
    def of_operands(cls, operands: Set[Symbols], base: int) -> Self:
        """Builds the rule that drops the digits which all these operands lack, or have as 0."""
        live = {power for x in operands for power, digit in enumerate(x[::-1]) if digit != "0"}
        kept = max(live, default=0) + 1
        return cls(kept, {power: 0 for power in range(kept) if power not in live}, base)

    def of_numbers(self, x: Numbers) -> Numbers:
        if self.kept is not None and self.base**self.kept < 2**63:
            x = x % self.base**self.kept
        for power, constant in self.constants.items():
            x = x + (constant - x // self.base**power % self.base) * self.base**power
        return x

    def of_digits(self, operand: Symbols) -> Symbols:
        digits = list(zero_padded(operand, max(self.constants, default=0) + 1))
        for power, constant in self.constants.items():
            digits[-1 - power] = digits_in(self.base)[constant]
        return number(digits[-(self.kept or len(digits)) :])

    def formula(self, name: str) -> str:
        """Writes the rule as a formula. `a[1]` is the tens digit of a."""
        base = self.base
        terms = [name if self.kept is None else f"{name} mod {base**self.kept}"]
        terms += [f"- {f'{base**k}*' * bool(k)}{name}[{k}]" for k in self.constants]
        if added := sum(digit * base**power for power, digit in self.constants.items()):
            terms.append(f"+ {added}")
        return name if terms == [name] else f"({' '.join(terms)})"

    def _place(self, power: int) -> str:
        named = self.base == 10 and power < len(_PLACES)
        return _PLACES[power] if named else f"{self.base}^{power}"

    def words(self) -> str:
        parts = [
            f"the {self._place(power)} digit taken as {x}" for power, x in self.constants.items()
        ]
        if self.kept is not None:
            parts.append(f"the {self._place(self.kept)} digit and all above it taken as 0")
        return " and ".join(parts) or "every digit as it is"


@dataclasses.dataclass(frozen=True)
class Rule:
    """The answer of a model that ignores some digits: the task, on its readings of a and b."""

    task: NumericTask
    a: OperandRule
    b: OperandRule

    @classmethod
    def from_dict(cls, task: NumericTask, stored: Mapping[str, Any]) -> Self:
        a, b = (
            OperandRule(
                x["kept"], {int(power): digit for power, digit in x["constants"].items()}, task.base
            )
            for x in (stored["a"], stored["b"])
        )
        return cls(task, a, b)

    def to_dict(self) -> dict[str, Any]:
        sides = {"a": self.a, "b": self.b}
        return {name: {"kept": x.kept, "constants": x.constants} for name, x in sides.items()}

    def representative(self, problem: Problem) -> Problem:
        """Returns the problem to which the rule reduces this one. Equivalent problems share it."""
        a, b = problem.operands
        return Problem((self.a.of_digits(a), self.b.of_digits(b)))

    def solve(self, problem: Problem) -> Symbols:
        return self.task.solve(self.representative(problem))

    def operands(self, a_N: np.ndarray, b_N: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.a.of_numbers(a_N), self.b.of_numbers(b_N)

    def apply(self, a_N: np.ndarray, b_N: np.ndarray) -> np.ndarray:
        return self.task.apply(*self.operands(a_N, b_N))

    def apply_to_grid(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """Applies the rule to each a with each b, in int64."""
        grids = np.meshgrid(*self.operands(a, b), indexing="ij")
        return self.task.apply(*map(np.ravel, grids)).astype(np.int64).reshape(len(a), len(b))

    def words(self) -> str:
        a, b = self.a.words(), self.b.words()
        operands = f"{a} in both operands" if a == b else f"{a} in a, and {b} in b"
        return f"a {self.task.sign} b, with {operands}"

    def __str__(self) -> str:
        formula = f"{self.a.formula('a')} {self.task.sign} {self.b.formula('b')}"
        return f"({formula}) mod {self.task.modulus}" if self.task.modulus else formula
