"""The pairs with the least a + b on which a model breaks a rule."""

import numpy as np

from arith_jax.data.rules import Rule
from arith_jax.evals.lattice.numbers import answer_pairs
from arith_jax.evals.lattice.tally import EXCEPTION_COLUMNS
from arith_jax.evals.lattice.window import Window
from arith_jax.inference.answerer import Model

EXHAUSTED_SUM = 300
"""Every pair with a smaller sum is tried."""
_SHOWN = 5

Pair = tuple[int, int]


def smallest_counter_examples(
    model: Model, rule: Rule, window: Window, a_N: np.ndarray, b_N: np.ndarray
) -> list[dict[str, int]]:
    """Starts from the small pairs and from these, and lowers single digits while that helps."""
    small = window.a[:EXHAUSTED_SUM]
    pending = {(a, b) for a in small for b in small[: EXHAUSTED_SUM - a]}
    pending |= set(zip(a_N.tolist(), b_N.tolist(), strict=True))
    seen: set[Pair] = set()
    found: list[list[int]] = []
    while pending:
        a, b = np.array(list(pending), np.int64).T
        columns = a, b, answer_pairs(model, a, b), rule.apply(a, b), rule.task.apply(a, b)
        found += np.stack(columns, axis=1)[columns[2] != columns[3]].tolist()
        found = sorted(found, key=lambda row: (row[0] + row[1], row[0]))[:_SHOWN]
        seen |= pending
        pending = {pair for x, y, *_ in found for pair in _lowered(x, y, rule.task.base)} - seen
    return [dict(zip(EXCEPTION_COLUMNS, row, strict=True)) for row in found]


def _lowered(a: int, b: int, base: int) -> list[Pair]:
    def less(x: int) -> list[int]:
        places = (base**power for power in range(x.bit_length()))
        return [x - n * place for place in places for n in range(1, x // place % base + 1)]

    return [*((x, b) for x in less(a)), *((a, y) for y in less(b))]
