"""Running totals over scored pairs, in memory that does not grow with their number."""

import math
from collections.abc import Sequence

import numpy as np

from arith_jax.data.rules import Rule
from arith_jax.evals.lattice.window import Window
from arith_jax.formats.padded import NOT_A_NUMBER

MOST_EXCEPTIONS = 1_000
EXCEPTION_COLUMNS = ("a", "b", "model", "rule", "true")
REGIONS = ("in_range", "a_beyond", "b_beyond", "both_beyond")
COUNTS = ("pairs", "correct", "rule_matches", "neither", "not_numbers")
_SUMS = "pairs", "numbers", "exceptions", "true", "rule", "model"


class Tally:
    def __init__(self, window: Window, rule: Rule, cells_per_side: int) -> None:
        self.window = window
        self.rule = rule
        self.exceptions = np.zeros((0, len(EXCEPTION_COLUMNS)), np.int64)
        self._counts = np.zeros((len(REGIONS), len(COUNTS)), np.int64)
        self._cell_size = [math.ceil(side / cells_per_side) for side in window.shape]
        self._edges = [
            np.append(np.arange(span.start, span.stop, size, dtype=np.int64), span.stop)
            for span, size in zip((window.a, window.b), self._cell_size, strict=True)
        ]
        self._grid = tuple(len(edges) - 1 for edges in self._edges)
        self._sums = {name: np.zeros(self._grid) for name in _SUMS}

    def add(self, a_N: np.ndarray, b_N: np.ndarray, model_N: np.ndarray) -> None:
        read_a, read_b = self.rule.operands(a_N, b_N)
        true_N, rule_N = self.rule.task.apply(a_N, b_N), self.rule.task.apply(read_a, read_b)
        correct, matches, is_number = model_N == true_N, model_N == rule_N, model_N != NOT_A_NUMBER

        region = (read_a != a_N) + 2 * (read_b != b_N)
        selections = slice(None), correct, matches, ~correct & ~matches, ~is_number
        for column, selected in enumerate(selections):
            self._counts[:, column] += np.bincount(region[selected], minlength=len(REGIONS))

        listed = ~matches
        if len(self.exceptions) == MOST_EXCEPTIONS:
            listed &= a_N <= self.exceptions[-1, 0]  # Spares sorting what cannot make the list.
        found = np.stack([x[listed] for x in (a_N, b_N, model_N, rule_N, true_N)], axis=1)
        self.exceptions = _first([self.exceptions, found])

        row = (a_N - self.window.a.start) // self._cell_size[0]
        column_N = (b_N - self.window.b.start) // self._cell_size[1]
        cell = row * self._grid[1] + column_N
        for name, values in {
            "pairs": None,
            "numbers": is_number,
            "exceptions": ~matches,
            "true": true_N,
            "rule": rule_N,
            "model": model_N * is_number,
        }.items():
            sums = np.bincount(cell, values, math.prod(self._grid)).reshape(self._grid)
            self._sums[name] += sums

    def arrays(self) -> list[np.ndarray]:
        return [self.exceptions, self._counts, *self._sums.values()]

    def merge(self, parts: Sequence[Sequence[np.ndarray]]) -> None:
        """Becomes the total of several tallies, given their `arrays`."""
        exceptions, *totals = zip(*parts, strict=True)
        self.exceptions = _first(exceptions)
        self._counts, *sums = (np.sum(x, axis=0) for x in totals)
        self._sums = dict(zip(_SUMS, sums, strict=True))

    def totals(self) -> dict[str, int]:
        return dict(zip(COUNTS, self._counts.sum(axis=0).tolist(), strict=True))

    def regions(self) -> dict[str, dict[str, int]]:
        rows = (dict(zip(COUNTS, row, strict=True)) for row in self._counts.tolist())
        return dict(zip(REGIONS, rows, strict=True))

    def cells(self) -> dict[str, np.ndarray]:
        """A coarse grid for the figure: counts, and mean answers (NaN where there are none)."""
        sums = self._sums
        with np.errstate(invalid="ignore"):
            return {
                "a_edges": self._edges[0],
                "b_edges": self._edges[1],
                "pairs": sums["pairs"].astype(np.int64),
                "exceptions": sums["exceptions"].astype(np.int64),
                "true": sums["true"] / sums["pairs"],
                "rule": sums["rule"] / sums["pairs"],
                "model": sums["model"] / sums["numbers"],
            }


def _first(exceptions: Sequence[np.ndarray]) -> np.ndarray:
    merged = np.concatenate(exceptions)
    return merged[np.lexsort((merged[:, 1], merged[:, 0]))[:MOST_EXCEPTIONS]]
