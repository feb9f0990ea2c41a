"""Running totals over scored pairs, in memory that does not grow with their number."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from arith_jax.data.rules import Rule
from arith_jax.evals.lattice.window import Window

MAX_EXCEPTIONS = 1_000
EXCEPTION_COLUMNS = ("a", "b", "model", "rule", "true")
REGIONS = ("in_range", "a_beyond", "b_beyond", "both_beyond")
COUNTS = ("pairs", "correct", "rule_matches", "neither", "not_numbers")
_SUMS = "pairs", "numbers", "exceptions", "true", "rule", "model"


class TileCounts(NamedTuple):
    """Holds what a device has counted in one tile."""

    tile: Window
    counts: np.ndarray
    """The tile's counts, with a row for each of `REGIONS` and a column for each of `COUNTS`."""
    sums: dict[str, np.ndarray]
    """The sums for the figure's cells. Entry `[0, 0]` is the cell of the tile's first pair."""
    places_N: np.ndarray
    """The pairs that break the rule, as indices into the flattened tile."""
    answers: np.ndarray | None
    """The model's answers, with a row for each a, or None if every answer follows the rule."""


def facts_of(
    true: Any, ruled: Any, model: Any, no_number: int, to_float: Callable[[Any], Any]
) -> tuple[list[Any], dict[str, Any]]:
    """Returns what each pair adds to the `COUNTS` of its region, and to the sums of its cell.

    `true`, `ruled` and `model` are arrays of the true results, the rule's results and the model's
    answers. A cell is one of the rectangles in the figure's coarse grid.
    """
    correct, matches, is_number = model == true, model == ruled, model != no_number
    every = is_number | True
    means = to_float(true), to_float(ruled), to_float(model) * is_number
    sums = dict(zip(_SUMS, (every, is_number, ~matches, *means), strict=True))
    return [every, correct, matches, ~correct & ~matches, ~is_number], sums


class Tally:
    """Accumulates counts by region, the first exceptions to the rule, and the figure's sums."""

    def __init__(self, window: Window, rule: Rule, cells_per_side: int) -> None:
        self.window = window
        self.rule = rule
        self.exceptions = np.zeros((0, len(EXCEPTION_COLUMNS)), np.int64)
        self._counts = np.zeros((len(REGIONS), len(COUNTS)), np.int64)
        self.cell_size = [-(-side // cells_per_side) for side in window.shape]
        self._edges = [
            np.append(np.arange(span.start, span.stop, size, dtype=np.int64), span.stop)
            for span, size in zip((window.a, window.b), self.cell_size, strict=True)
        ]
        self._grid = tuple(len(edges) - 1 for edges in self._edges)
        self._sums = {name: np.zeros(self._grid) for name in _SUMS}

    def cell_of(self, values: Any, axis: int) -> Any:
        """Returns the figure's row for values of a, on axis 0, or its column for values of b."""
        return (values - self._edges[axis][0]) // self.cell_size[axis]

    def add(self, a_N: np.ndarray, b_N: np.ndarray, model_N: np.ndarray) -> None:
        """Adds arbitrary pairs and the model's answers to the totals, computing on the host."""
        read_a, read_b = self.rule.operands(a_N, b_N)
        true_N, rule_N = self.rule.task.apply(a_N, b_N), self.rule.task.apply(read_a, read_b)
        counted, summed = facts_of(true_N, rule_N, model_N, self.rule.task.no_number, np.float64)
        region = (read_a != a_N) + np.int8(2) * (read_b != b_N)
        in_region = [region == index for index in range(len(REGIONS))]
        for column, selected in enumerate(counted):
            self._counts[:, column] += [np.count_nonzero(x & selected) for x in in_region]
        cell = self.cell_of(a_N, 0) * self._grid[1] + self.cell_of(b_N, 1)
        for name, values in summed.items():
            self._sums[name] += np.bincount(cell, values, math.prod(self._grid)).reshape(self._grid)
        self._list(*(x[summed["exceptions"]] for x in (a_N, b_N, model_N)))

    def add_tile(self, counted: TileCounts) -> None:
        tile = counted.tile
        self._counts += counted.counts
        corner = self.cell_of(tile.a.start, 0), self.cell_of(tile.b.start, 1)
        for name, sums in counted.sums.items():
            cells = self._sums[name][corner[0] :, corner[1] :][: len(sums), : sums.shape[1]]
            cells += sums[: len(cells), : cells.shape[1]]
        if counted.answers is not None:
            rows, columns = np.divmod(counted.places_N[:MAX_EXCEPTIONS], len(tile.b))
            self._list(tile.a.start + rows, tile.b.start + columns, counted.answers[rows, columns])

    def _list(self, a_N: np.ndarray, b_N: np.ndarray, model_N: np.ndarray) -> None:
        if len(a_N) > MAX_EXCEPTIONS:  # Only those with the smallest a can be among the first.
            early_N = a_N <= np.partition(a_N, MAX_EXCEPTIONS)[MAX_EXCEPTIONS]
            a_N, b_N, model_N = a_N[early_N], b_N[early_N], model_N[early_N]
        results = self.rule.apply(a_N, b_N), self.rule.task.apply(a_N, b_N)
        found = np.stack([a_N, b_N, model_N, *results], axis=1)
        self.exceptions = _first([self.exceptions, found])

    def arrays(self) -> list[np.ndarray]:
        return [self.exceptions, self._counts, *self._sums.values()]

    def merge(self, parts: Sequence[Sequence[np.ndarray]]) -> None:
        """Replaces this tally's contents with the sum of several tallies, given their `arrays`."""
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
        """Returns the figure's coarse grid: its edges, and each cell's counts and mean results.

        A mean is NaN if its cell has nothing to average.
        """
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
    return merged[np.lexsort((merged[:, 1], merged[:, 0]))[:MAX_EXCEPTIONS]]
