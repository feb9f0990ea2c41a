"""Branch and bound: settles each view either in bulk, by a bound, or on its own."""

from collections.abc import Iterator

import numpy as np

from arith_jax.certify.any_length.probe import Probe
from arith_jax.certify.any_length.tables import Tabulator
from arith_jax.certify.any_length.views import Product, Views, all_views, size_of, split, views_at
from arith_jax.certify.findings import Findings, in_bulk, one_by_one
from arith_jax.inference.answerer import Model
from arith_jax.runtime import tuning


class Search:
    """Settles the views in jobs. The jobs' order is fixed, so that a proof can resume."""

    def __init__(self, model: Model, views: Views) -> None:
        self._views = views
        self.probe = Probe(model, views.positions_L)
        self.tabulator = Tabulator(self.probe, model.experiment.shape, views.slots_L)
        self._bounded = views.count > tuning.MAX_VIEWS_RUN

    @property
    def plan(self) -> tuple[int, ...]:
        """Returns all that decides the jobs."""
        sizes = tuning.VIEWS_IN_A_JOB, tuning.VIEWS_IN_A_PRODUCT, tuning.NUMBERS_IN_A_TABLE
        return self._views.count, self._bounded, tuning.MIN_VIEWS_BOUNDED, *sizes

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

    @np.errstate(all="ignore")  # A bound that overflows settles nothing, and needs no warning.
    def settle(self, job: list[Product], unit: float, enough: float) -> Findings:
        """Settles a job under the rounding `unit`. A set needs a bound above `enough`."""
        if self._is_bounded(job[0]):
            return self._branch_and_bound(job[0], unit, enough)
        return one_by_one(self.probe.margins, np.concatenate(list(map(all_views, job))), unit)

    def _is_bounded(self, product: Product) -> bool:
        large = size_of(product) >= tuning.MIN_VIEWS_BOUNDED
        return self._bounded and large and len(product[-1]) == 1

    def _max_views(self, product: Product) -> int:
        is_bounded = self._is_bounded(product)
        return self.tabulator.max_views(product) if is_bounded else tuning.VIEWS_IN_A_JOB

    def _branch_and_bound(self, product: Product, unit: float, enough: float) -> Findings:
        """Fixes one slot after another, in those sets of views that no bound has settled."""
        tables, sizes = self.tabulator.of(product, unit), [len(slot) for slot in product]
        query = len(product) - 1 - self.tabulator.reach
        free = tables.by_influence(sizes, [slot for slot in range(query) if sizes[slot] > 1])
        open_SxN = np.indices([1] * query + sizes[query:]).reshape(len(sizes), -1)
        settling = [np.zeros(0)]
        while free and open_SxN.size:
            ranges = tables.over(free).ranges(open_SxN)
            bounds_N = self.probe.bounds(ranges, product[-1].item(), unit)
            settled_N = bounds_N > enough
            settling.append(bounds_N[settled_N])
            slot = free.pop(0)
            open_SxN = np.repeat(open_SxN[:, ~settled_N], sizes[slot], axis=1)
            open_SxN[slot] = np.arange(open_SxN.shape[1]) % sizes[slot]
        found = one_by_one(self.probe.margins, views_at(product, open_SxN), unit)
        return found.joined(in_bulk(size_of(product) - found.views, np.concatenate(settling), unit))
