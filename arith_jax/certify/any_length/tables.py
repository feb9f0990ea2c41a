"""The last block's scores and values for a whole product of views, without a pass for each view.

A key depends on a few slots only. So its table has an axis for every slot, of size 1 where the
slot does not matter, and is far smaller than the product.
"""

import functools
import threading
from collections.abc import Sequence
from typing import NamedTuple

import jax
import numpy as np

from arith_jax.certify.any_length.bounds import Ranges
from arith_jax.certify.any_length.probe import Probe
from arith_jax.certify.any_length.views import Product, all_views, size_of
from arith_jax.certify.rounding import FLOAT32, Rounded, merged
from arith_jax.nn.shapes import ModelShape
from arith_jax.runtime import tuning
from arith_jax.types import NO_TOKEN

_TRIED_VIEWS = 16


class Tables(NamedTuple):
    """Tabulates attention by slot. A first axis of 2 has the least and the greatest of each entry.

    All tokens of a slot count as one key, with their total weight and mean value.
    """

    scores: list[np.ndarray]
    """The attention scores, as a table of shape 2 x slots x H for each key."""
    values: list[np.ndarray]
    """The attention values, as a table of shape 2 x slots x H x E for each key."""
    stream: np.ndarray
    """The query's residual stream as it enters the last block, of shape 2 x slots x D."""

    def over(self, free: Sequence[int]) -> "Tables":
        """Returns the tables of the sets in which these slots take any of their choices."""

        def hull(table: np.ndarray) -> np.ndarray:
            axes = tuple(slot for slot in free if table.shape[1 + slot] > 1)
            ends = table[0].min(axes, keepdims=True), table[1].max(axes, keepdims=True)
            return np.stack(ends) if axes else table

        return Tables(list(map(hull, self.scores)), list(map(hull, self.values)), self.stream)

    def ranges(self, choices_SxN: np.ndarray) -> Ranges:
        """Returns the ranges of the N sets that have these choices in their slots."""
        scores, values = (np.stack([_at(x, choices_SxN) for x in part], 2) for part in self[:2])
        return Ranges(scores, values, _at(self.stream, choices_SxN))

    def by_influence(self, sizes: Sequence[int], slots: Sequence[int]) -> list[int]:
        """Sorts these slots by how much they move attention's output. Any order is sound."""
        rng = np.random.RandomState(0)
        first, second = rng.randint(sizes, size=(2, _TRIED_VIEWS, len(sizes)))
        changed = [np.where(np.arange(len(sizes)) == slot, second, first) for slot in slots]
        ranges = self.ranges(np.concatenate([first, *changed]).T)
        _, heads = merged(*(Rounded(x.mean(axis=1).swapaxes(0, 1), 0) for x in ranges[:2]))
        outputs = heads.value.reshape(len(slots) + 1, -1)
        return [slots[i] for i in np.argsort(-abs(outputs[1:] - outputs[0]).sum(axis=1))]


class _Vectors:
    """Keeps `Probe.vectors` of the token sequences met so far, since products share most."""

    def __init__(self, probe: Probe, capacity: int, unit: float) -> None:
        self._probe, self._capacity, self._unit = probe, capacity, unit
        self._rows: dict[bytes, int] = {}
        self._stored: tuple[Rounded, ...] = ()
        self._lock = threading.Lock()

    def of(self, tokens_NxL: np.ndarray, which: slice) -> list[Rounded]:
        """Returns some of each sequence's four vectors."""
        names = tokens_NxL.view(f"V{tokens_NxL[0].nbytes}").ravel().tolist()
        with self._lock:
            if len(self._rows) + len(names) > self._capacity:
                self._rows.clear()
            start = len(self._rows)
            rows_N = np.array([self._rows.setdefault(x, len(self._rows)) for x in names])
            if len(self._rows) > start:
                rows, firsts = np.unique(rows_N, return_index=True)
                unseen_MxL = tokens_NxL[firsts[rows >= start]]
                new = self._probe.vectors(unseen_MxL, self._unit, self._probe.axes_HxExE)
                self._stored = self._stored or jax.tree.map(
                    lambda x: np.empty((self._capacity, *x.shape[1:])), new
                )
                for stored, x in zip(*map(jax.tree.leaves, (self._stored, new)), strict=True):
                    stored[start : len(self._rows)] = x
            return [x.at(rows_N) for x in self._stored[which]]


class Tabulator:
    """Makes the `Tables` of a product. In each method, one rounding errs by up to `unit`."""

    def __init__(self, probe: Probe, shape: ModelShape, slots_L: np.ndarray) -> None:
        self._slots_L = slots_L
        self._keyed_slots = range(slots_L[-1] + 1)[-shape.window :]
        self.reach = probe.reach
        self._room = tuning.NUMBERS_IN_A_TABLE // max(shape.width, shape.heads * shape.head_width)
        self._forms = functools.cache(probe.score_forms)
        self._vectors = functools.cache(functools.partial(_Vectors, probe, 2 * self._room))

    def max_views(self, product: Product) -> int:
        """Returns the size to which a product must be split, so that its tables fit in memory."""
        largest = max(size_of(product[slot:][: self.reach]) for slot in range(len(product)))
        return tuning.VIEWS_IN_A_PRODUCT if largest <= self._room else self._room

    def max_score(self, vocabulary: int) -> float:
        """Bounds any token's score for any other, with the scheme's bias or not, in one layer."""
        tokens_Vx1 = np.arange(vocabulary, dtype=np.int32)[:, None]
        queries, keys = self._vectors(FLOAT32).of(tokens_Vx1, slice(1, 3))
        pairs = queries.at(np.s_[:, None, None]), keys.at(np.s_[:, None])
        largest = self._forms().scores(*pairs, FLOAT32).size.max()
        return float(largest + abs(self._forms().matrix[..., -1, -1]).max())

    def of(self, product: Product, unit: float) -> Tables:
        """Returns a product's tables."""
        stream, query = self._row(product, len(self._slots_L) - 1, unit, slice(2))
        scores, values = [], []
        for slot in self._keyed_slots:
            rows = np.flatnonzero(self._slots_L == slot).tolist()
            keys = [self._key(product, row, query, unit) for row in rows]
            together = merged(*jax.tree.map(lambda *x: np.stack(x), *keys)) if keys[1:] else keys[0]
            scores.append(_ends(together[0]))
            values.append(_ends(together[1]))
        return Tables(scores, values, _ends(stream))

    def _key(
        self, product: Product, row: int, query: Rounded, unit: float
    ) -> tuple[Rounded, Rounded]:
        """Returns one row's scores and values."""
        key, value = self._row(product, row, unit, slice(2, 4))
        scores = self._forms().at(row - len(self._slots_L)).scores(query, key, unit)
        tokens = self._tokens(product, row).reshape(-1, *[1] * (len(product) - self._slots_L[row]))
        return scores.hidden_unless(tokens != NO_TOKEN), value

    def _tokens(self, product: Product, row: int) -> np.ndarray:
        slot = self._slots_L[row]
        return product[slot][:, row - np.searchsorted(self._slots_L, slot)]

    def _row(self, product: Product, row: int, unit: float, which: slice) -> list[Rounded]:
        """Returns some of a row's stream, query, key and value, with a first axis for each slot."""
        rows = range(row + 1 - self.reach, row + 1)
        choices = tuple(self._tokens(product, x)[:, None] for x in rows)
        sizes = np.ones(len(product), int)
        sizes[self._slots_L[rows]] = list(map(len, choices))
        vectors = self._vectors(unit).of(all_views(choices), which)
        return [Rounded(*(x.reshape(*sizes, *x.shape[1:]) for x in y)) for y in vectors]


def _ends(x: Rounded) -> np.ndarray:
    return np.stack([x.value - x.error, x.value + x.error])


def _at(table: np.ndarray, choices_SxN: np.ndarray) -> np.ndarray:
    """Returns a table's entries for N choices of the slots. The axes N and 2 come first."""
    varies_Sx1 = np.array(table.shape[1 : 1 + len(choices_SxN)])[:, None] > 1
    return table[:, *choices_SxN * varies_Sx1].swapaxes(0, 1)
