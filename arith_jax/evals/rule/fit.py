"""Finds the constants that a model puts in place of the digits that it ignores."""

import itertools
from collections.abc import Sequence

import numpy as np

from arith_jax.data.rules import OperandRule, Rule
from arith_jax.tasks.numeric import NumericTask

_BEAM = 100
_PAIRS = 300


def fit_rule(
    task: NumericTask,
    width: int,
    ignored_a: Sequence[int],
    ignored_b: Sequence[int],
    a_N: np.ndarray,
    b_N: np.ndarray,
    answers_N: np.ndarray,
) -> Rule:
    """Returns the rule whose constants for the ignored digits best reproduce `answers_N`.

    `ignored_a` and `ignored_b` give each operand's ignored digits as powers of the base. A beam
    search fits the constants from the units digit upwards, since the low digits of a sum or product
    depend only on the operands' low digits.

    A sum reveals only the total of its two constants at a place. Among rules that fit equally well,
    the search takes the one with the smallest constants.
    """

    a_N, b_N, answers_N = a_N[:_PAIRS], b_N[:_PAIRS], answers_N[:_PAIRS]

    def rule_of(constants: Sequence[dict[int, int]]) -> Rule:
        return Rule(task, *(OperandRule.within(width, x, task.base) for x in constants))

    def misses(constants: Sequence[dict[int, int]], power: int | None) -> tuple[int, int]:
        errors = rule_of(constants).apply(a_N, b_N) - answers_N
        wrong = np.count_nonzero(errors if power is None else errors % task.base**power)
        return int(wrong), sum(digit**2 for x in constants for digit in x.values())

    sides, powers = (ignored_a, ignored_b), sorted({*ignored_a, *ignored_b})
    kept = max(1, _BEAM * 100 // task.base**2)
    beam: list[tuple[dict[int, int], dict[int, int]]] = [({}, {})]
    for power, following in itertools.zip_longest(powers, powers[1:]):
        choices: list[list[dict[int, int]]] = [
            [{power: x} for x in range(task.base)] if power in side else [{}] for side in sides
        ]
        grown = [(a | x, b | y) for a, b in beam for x, y in itertools.product(*choices)]
        ranked = sorted((misses(constants, following), i) for i, constants in enumerate(grown))
        # Low digits alone leave many products tied. Those that miss most answers cannot recover.
        hopeful = [grown[i] for (wrong, _), i in ranked[:kept] if 2 * wrong < len(answers_N)]
        beam = hopeful or [grown[ranked[0][1]]]
    # Under a modulus, low digits depend on all others, and the search may lose its way.
    zeros = dict.fromkeys(ignored_a, 0), dict.fromkeys(ignored_b, 0)
    return rule_of(min(beam[0], zeros, key=lambda constants: misses(constants, None)))
