"""A rule is the true operation, on operands of which some digits are replaced by constants.

That of Xu et al. replaces with 0 the digits that were always 0 in training.
"""

import dataclasses
from collections.abc import Mapping
from typing import Any, Self, TypeVar

import numpy as np

from arith_jax.tasks.base import Problem, Symbols, Task
from arith_jax.tasks.numeric import number, zero_padded

Numbers = TypeVar("Numbers", int, np.ndarray)
_PLACES = "units", "tens", "hundreds", "thousands", "ten-thousands", "hundred-thousands", "millions"
_INT64_POWER = 18


@dataclasses.dataclass(frozen=True)
class Reading:
    """What a rule makes of one operand."""

    kept: int | None
    """Digits from this power of ten upwards are dropped."""
    constants: Mapping[int, int]
    """The digit that stands in at each of these lower powers."""

    @classmethod
    def within(cls, width: int, constants: Mapping[int, int]) -> Self:
        """For operands of at most `width` digits, where zeros at the top amount to a modulus."""
        kept = width
        while constants.get(kept - 1) == 0:
            kept -= 1
        lower = {power: constants[power] for power in sorted(constants) if power < kept}
        return cls(kept if kept < width else None, lower)

    def of_numbers(self, x: Numbers) -> Numbers:
        x = x if self.kept is None else x % 10 ** min(self.kept, _INT64_POWER)
        for power, constant in self.constants.items():
            x = x + (constant - x // 10**power % 10) * 10**power
        return x

    def of_digits(self, operand: Symbols) -> Symbols:
        digits = list(zero_padded(operand, max(self.constants, default=0) + 1))
        for power, constant in self.constants.items():
            digits[-1 - power] = str(constant)
        return number(digits[-(self.kept or len(digits)) :])

    def formula(self, name: str) -> str:
        """`a[1]` is the tens digit of a."""
        terms = [name if self.kept is None else f"{name} mod {10**self.kept}"]
        terms += [f"- {f'{10**k}*' * bool(k)}{name}[{k}]" for k in self.constants]
        if added := sum(digit * 10**power for power, digit in self.constants.items()):
            terms.append(f"+ {added}")
        return name if terms == [name] else f"({' '.join(terms)})"

    def words(self) -> str:
        parts = [f"the {_place(power)} digit taken as {x}" for power, x in self.constants.items()]
        if self.kept is not None:
            parts.append(f"the {_place(self.kept)} digit and all above it taken as 0")
        return " and ".join(parts) or "every digit as it is"


@dataclasses.dataclass(frozen=True)
class Rule:
    """The answer of a model that ignores some digits: the task, on its readings of a and b."""

    task: Task
    a: Reading
    b: Reading

    @classmethod
    def from_dict(cls, task: Task, stored: Mapping[str, Any]) -> Self:
        a, b = (
            Reading(x["kept"], {int(power): digit for power, digit in x["constants"].items()})
            for x in (stored["a"], stored["b"])
        )
        return cls(task, a, b)

    def to_dict(self) -> dict[str, Any]:
        return {"a": dataclasses.asdict(self.a), "b": dataclasses.asdict(self.b)}

    def representative(self, problem: Problem) -> Problem:
        """The rule calls two problems equivalent if they have the same one."""
        a, b = problem.operands
        return Problem((self.a.of_digits(a), self.b.of_digits(b)))

    def solve(self, problem: Problem) -> Symbols:
        return self.task.solve(self.representative(problem))

    def operands(self, a_N: np.ndarray, b_N: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.a.of_numbers(a_N), self.b.of_numbers(b_N)

    def apply(self, a_N: np.ndarray, b_N: np.ndarray) -> np.ndarray:
        return self.task.apply(*self.operands(a_N, b_N))

    def apply_to_grid(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """For each a with each b, as int64."""
        grids = np.meshgrid(*self.operands(a, b), indexing="ij")
        return self.task.apply(*map(np.ravel, grids)).astype(np.int64).reshape(len(a), len(b))

    def words(self) -> str:
        a, b = self.a.words(), self.b.words()
        operands = f"{a} in both operands" if a == b else f"{a} in a, and {b} in b"
        return f"a {self.task.sign} b, with {operands}"

    def __str__(self) -> str:
        return f"{self.a.formula('a')} {self.task.sign} {self.b.formula('b')}"


def _place(power: int) -> str:
    return _PLACES[power] if power < len(_PLACES) else f"10^{power}"
