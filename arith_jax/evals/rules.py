"""The rule of Xu et al.: a model drops the digits that were always zero in training."""

import dataclasses

import numpy as np

from arith_jax.tasks.arithmetic import Arithmetic, number
from arith_jax.tasks.base import Problem, Symbols


@dataclasses.dataclass(frozen=True)
class Rule:
    task: Arithmetic
    digits: int

    @property
    def modulus(self) -> int:
        return 10**self.digits

    def solve(self, problem: Problem) -> Symbols:
        kept = tuple(number(operand[-self.digits :]) for operand in problem.operands)
        return self.task.solve(Problem(kept))

    def apply(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return self.task.apply(a % self.modulus, b % self.modulus)

    def __str__(self) -> str:
        return f"(a mod {self.modulus}) {self.task.sign} (b mod {self.modulus})"
