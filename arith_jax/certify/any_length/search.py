"""Branch and bound: settles each view either in bulk, by a bound, or by running the model on it."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import jax
import numpy as np

from arith_jax.certify.any_length.bounds import Ranges, has_bounds, margin_bounds
from arith_jax.certify.any_length.probe import Probe
from arith_jax.certify.any_length.tables import Tabulator
from arith_jax.certify.any_length.views import Product, Views, all_views, size_of, split, views_at
from arith_jax.inference.answerer import Model
from arith_jax.runtime import tuning
from arith_jax.types import Params

ALLOWANCE = 0.01
"""For rounding. A view is right only if its margin, in logits, is greater."""
MIN_BOUND = 0.5
"""A bound settles its views if it is above this. It has rounding of its own, so it needs room."""
_KEPT_DOUBTS = 64
_ORDER = 1
"""Raise it with any change to the order of the views, so that no proof resumes across it."""


class Findings(NamedTuple):
    """Holds the counts, margins and doubts that were found in some views."""

    views: int = 0
    run: int = 0
    """How many of them the model was run on."""
    least_margin: float = math.inf
    """Of those."""
    least_bound: float = math.inf
    """Of the others."""
    doubts: tuple[tuple[int, ...], ...] = ()
    """Some views whose margin is not above the allowance."""

    def joined(self, other: "Findings") -> "Findings":
        return Findings(
            self.views + other.views,
            self.run + other.run,
            min(self.least_margin, other.least_margin),
            min(self.least_bound, other.least_bound),
            (self.doubts + other.doubts)[:_KEPT_DOUBTS],
        )


class Search:
    """The views come in jobs, whose order is fixed, so that a proof can be resumed."""

    def __init__(self, model: Model, views: Views) -> None:
        self._views, self._shape = views, model.experiment.shape
        self._probe = Probe(model, views.positions_L)
        self.tabulator = Tabulator(self._probe, self._shape, views.slots_L)
        self._bounded = has_bounds(self._shape.style) and views.count > tuning.MAX_VIEWS_RUN

    @property
    def plan(self) -> tuple[int, ...]:
        """Returns all that decides the jobs."""
        sizes = tuning.VIEWS_IN_A_JOB, tuning.VIEWS_IN_A_PRODUCT, tuning.NUMBERS_IN_A_TABLE
        return _ORDER, self._views.count, self._bounded, tuning.MIN_VIEWS_BOUNDED, *sizes

    def jobs(self) -> Iterator[list[Product]]:
        """Yields each job: a large product, or many small ones."""
        small, count = [], 0
        for product in self._views.products():
            for part in split(product, self._max_views(product)):
                if self._is_bounded(part):
                    yield [part]
                    continue
                small.append(part)
                if (count := count + size_of(part)) >= tuning.VIEWS_IN_A_JOB:
                    yield small
                    small, count = [], 0
        if small:
            yield small

    def settle(self, job: list[Product], device: jax.Device) -> Findings:
        if self._is_bounded(job[0]):
            return self._branch_and_bound(job[0], device)
        return self.run(np.concatenate(list(map(all_views, job))), device)

    def run(self, views: np.ndarray, device: jax.Device) -> Findings:
        if not len(views):
            return Findings()
        margins = self._probe.margins(views, device)
        doubted = views[margins <= ALLOWANCE]
        spread = doubted[:: max(len(doubted) // _KEPT_DOUBTS, 1)][:_KEPT_DOUBTS]
        doubts = tuple(map(tuple, spread.tolist()))
        return Findings(len(views), len(views), float(margins.min()), math.inf, doubts)

    def bounds(self, ranges: Ranges, product: Product, device: jax.Device) -> np.ndarray:
        """Returns a lower bound on the margins in each of some sets of the product's views."""
        right_N = np.full(len(ranges[0]), product[-1].item(), np.int32)
        return self._probe.map(self._bounds, tuning.BOUNDS_AT_ONCE, device, right_N, *ranges)

    def _is_bounded(self, product: Product) -> bool:
        large = size_of(product) >= tuning.MIN_VIEWS_BOUNDED
        return self._bounded and large and len(product[-1]) == 1

    def _max_views(self, product: Product) -> int:
        if not self._is_bounded(product):
            return tuning.VIEWS_IN_A_JOB
        room = tuning.NUMBERS_IN_A_TABLE // self._shape.width
        return tuning.VIEWS_IN_A_PRODUCT if self.tabulator.largest_table(product) <= room else room

    def _branch_and_bound(self, product: Product, device: jax.Device) -> Findings:
        """Fixes one slot after another, in those sets of views that no bound has settled."""
        tables, sizes = self.tabulator.of(product, device), [len(slot) for slot in product]
        query = len(product) - 1 - self.tabulator.reach
        free = tables.by_influence(sizes, [slot for slot in range(query) if sizes[slot] > 1])
        open_SxN = np.indices([1] * query + sizes[query:]).reshape(len(sizes), -1)
        least = math.inf
        while free and open_SxN.size:
            bounds_N = self.bounds(tables.over(free).ranges(open_SxN), product, device)
            settled_N = bounds_N > MIN_BOUND
            least = float(bounds_N.min(where=settled_N, initial=least))
            slot = free.pop(0)
            open_SxN = np.repeat(open_SxN[:, ~settled_N], sizes[slot], axis=1)
            open_SxN[slot] = np.arange(open_SxN.shape[1]) % sizes[slot]
        found = self.run(views_at(product, open_SxN), device)
        return found._replace(views=size_of(product), least_bound=least)

    def _bounds(self, params: Params, right_B: jax.Array, *ranges: jax.Array) -> jax.Array:
        return margin_bounds(self._shape, params, Ranges(*ranges), right_B[0])
