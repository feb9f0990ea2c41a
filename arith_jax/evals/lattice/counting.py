"""Compares a tile's answers with the true results and with the rule's results, on the device.

A tile is one of the rectangles into which a window is cut, and is decoded as a unit.
"""

import functools
import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from arith_jax.evals.lattice.int64 import Int64
from arith_jax.evals.lattice.tally import Tally, TileCounts, facts_of
from arith_jax.evals.lattice.window import Window
from arith_jax.inference.batching import Batcher
from arith_jax.tasks.numeric import NumericTask


class _Side(NamedTuple):
    """Holds a tile's values of a or of b, padded to the size of the window's largest tile."""

    values: Any
    read: Any
    """The values as the rule reads them, with the ignored digits replaced."""
    cells: Any
    """The figure's row (for a) or column (for b) of each value, or -1 for padding.

    Rows and columns are counted from the first one that the tile touches.
    """


class TileCounter:
    """Counts the correct answers and the exceptions to the rule in each tile of a window.

    One compiled program serves all the tiles. The host sends it only each tile's values of a and of
    b, unless the task cannot compute its results on the device.
    """

    def __init__(self, tally: Tally, largest: Window, batcher: Batcher) -> None:
        self._tally, self._shape, self._batcher = tally, largest.shape, batcher
        self._task = tally.rule.task
        self._applies = _applies_on_device(self._task)
        sides = zip(self._shape, tally.cell_size, strict=True)
        self._cells = tuple((length - 1) // size + 2 for length, size in sides)

    def count(self, tile: Window, answers: Int64, stride: int, device: jax.Device) -> TileCounts:
        """Counts one tile's answers on its device. The rows of `answers` start `stride` apart."""
        if isinstance(answers.low, np.ndarray):  # Each other length would be compiled anew.
            answers = answers.map(lambda x: np.pad(x, (0, math.prod(self._shape) - len(x))))
        a, b = (self._side(tile, axis) for axis in range(2))
        results = None if self._applies else self._results_on_host(a, b)
        a, b = (_Side(Int64.of(x.values), Int64.of(x.read), x.cells) for x in (a, b))
        program = functools.partial(_count, self._task, self._cells)
        arguments = np.int32(stride), answers, a, b, results
        counts, sums, grid, broken, narrow = self._batcher.run(
            ("count", self._cells), program, device, *arguments
        )
        counts, sums, narrow = jax.device_get((counts, sums, narrow))
        counted = TileCounts(tile, counts, sums, np.zeros(0, int), None)
        if not counted.sums["exceptions"].any():  # The rule then gives back every answer.
            return counted
        inside = slice(len(tile.a)), slice(len(tile.b))
        places_N = np.flatnonzero(np.asarray(broken)[inside])
        fetched = np.asarray(grid.low).view(np.int32) if narrow else grid.to_numpy()
        return counted._replace(places_N=places_N, answers=fetched[inside])

    def _side(self, tile: Window, axis: int) -> _Side:
        span, rule = (tile.a, tile.b)[axis], self._tally.rule
        offsets = np.arange(self._shape[axis], dtype=np.int64)
        values = span.start + np.minimum(offsets, len(span) - 1)
        cells = self._tally.cell_of(values, axis)
        cells = np.where(offsets < len(span), cells - cells[0], -1).astype(np.int32)
        return _Side(values, (rule.a, rule.b)[axis].of_numbers(values), cells)

    def _results_on_host(self, a: _Side, b: _Side) -> list[Int64]:
        grids = (np.meshgrid(x, y, indexing="ij") for x, y in zip(a[:2], b[:2], strict=True))
        results = (self._task.apply(x.ravel(), y.ravel()) for x, y in grids)
        return [Int64.of(x.reshape(self._shape)) for x in results]


def _applies_on_device(task: NumericTask) -> bool:
    """Tells whether the task's `apply` can run on a device, with only `Int64`'s operations."""
    operand: Any = Int64.of(np.zeros(1, np.int64))
    try:
        return task.works_on_arrays and isinstance(
            jax.eval_shape(task.apply, operand, operand), Int64
        )
    except Exception:  # It may be the user's code, which can raise anything.
        return False


def _count(
    task: NumericTask,
    cells: tuple[int, ...],
    stride: jax.Array,
    answers: Int64,
    a: _Side,
    b: _Side,
    results: list[Any] | None,
) -> tuple[jax.Array, dict[str, jax.Array], Int64, jax.Array, jax.Array]:
    """Counts one tile's answers, as a compiled program.

    Returns the counts by region, the sums for the figure's cells, the answers as a grid, a mask of
    the answers that break the rule, and whether all answers fit in 32 bits.
    """
    to_cells = [jax.nn.one_hot(x.cells, count) for x, count in zip((a, b), cells, strict=True)]
    a = jax.tree.map(lambda x: x[:, None], a)
    places = jnp.arange(len(a.cells))[:, None] * stride + jnp.arange(len(b.cells))
    model = answers.map(lambda x: x[places])
    true, ruled = results or (task.apply(a.values, b.values), task.apply(a.read, b.read))
    counted, summed = facts_of(true, ruled, model, task.no_number, Int64.to_float)

    inside = (a.cells >= 0) & (b.cells >= 0)
    regions = jnp.where(inside, (a.read != a.values) + 2 * (b.read != b.values), -1)
    in_region = regions == jnp.arange(4)[:, None, None]
    counts = jnp.stack([(in_region & fact).sum(axis=(1, 2)) for fact in counted], axis=1)
    # A tile has under 2**24 pairs, so float32 counts them exactly.
    sums = {
        name: jnp.einsum("ar,ab,bc->rc", to_cells[0], inside * x, to_cells[1], precision="highest")
        for name, x in summed.items()
    }
    narrow = (Int64.of(model.low) == model).all()
    return counts, sums, model, summed["exceptions"], narrow
