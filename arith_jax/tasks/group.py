"""Running products in a group of permutations."""

import functools
import itertools
from typing import ClassVar

from arith_jax.errors import quoted
from arith_jax.tasks.base import DIGITS, NotationError, Problem, Symbols, Task

_GROUPS = "S3", "A5", "S5"


class Group(Task):
    """Writes after each permutation the product so far, in which the earlier ones act first.

    A permutation is one symbol, which lists where 0, 1, 2 and so on go: 120 sends 0 to 1.
    """

    group: ClassVar[str] = "S3"
    instruction = "product:"
    alignment = "same"
    rescales_alpha = True
    configurable = ("group",)

    def refusal(self) -> str | None:
        return None if self.group in _GROUPS else "options.group must be S3, A5 or S5"

    @functools.cached_property
    def symbols(self) -> Symbols:  # type: ignore[override]
        orders = map("".join, itertools.permutations(DIGITS[: int(self.group[1])]))
        return tuple(x for x in orders if self.group[0] == "S" or _is_even(x))

    @property
    def chance_level(self) -> float:  # type: ignore[override]
        return 1 / len(self.symbols)

    def solve(self, problem: Problem) -> Symbols:
        return tuple(itertools.accumulate(problem.operands[0], _product))

    def labels(self, problem: Problem) -> Symbols:
        return self.solve(problem)

    def read_problem(self, text: str) -> Problem:
        words = self.split_symbols(text)
        numbered = all(x.isdecimal() and len(x) < 4 and int(x) < len(self.symbols) for x in words)
        if words and numbered and not set(words) <= set(self.symbols):
            raise NotationError(
                f"{quoted(text)} numbers the group's elements, and no one order of them is usual. "
                f"Write each as a permutation, such as {self.symbols[1]}."
            )
        return super().read_problem(text)


def _is_even(permutation: str) -> bool:
    return sum(x > y for x, y in itertools.combinations(permutation, 2)) % 2 == 0


@functools.cache
def _product(first: str, second: str) -> str:
    return "".join(second[int(place)] for place in first)
