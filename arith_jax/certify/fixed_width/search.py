"""Branch and bound over sets of views, in rounds between which the search can be stored."""

import functools
import itertools
import json
import math
from typing import Any, NamedTuple

import numpy as np

from arith_jax.certify.any_length.search import MIN_BOUND, Findings
from arith_jax.certify.fixed_width.checker import Checker, SumViews
from arith_jax.certify.fixed_width.sets import Sets, first_sets
from arith_jax.certify.fixed_width.text import FixedText
from arith_jax.runtime import devices, tuning
from arith_jax.storage import files
from arith_jax.storage.paths import Path

_KEPT_DOUBTS = 16


class SearchState(NamedTuple):
    """Holds all that a search has done. Each view is settled, waiting, or not yet taken up."""

    waiting: Sets
    taken: int = 0
    """How many of `first_sets` have been taken up."""
    found: Findings = Findings()
    """A doubt is a view's place, and then its sum's flattened digits."""

    def write(self, path: Path) -> None:
        summary = np.array(json.dumps([self.taken, self.found]))
        files.write_arrays(path, self.waiting._asdict() | {"summary": summary})

    @classmethod
    def read(cls, path: Path) -> "SearchState":
        stored = files.read_arrays(path)
        taken, (*counts, doubts) = json.loads(stored["summary"].item())
        found = Findings(*counts)._replace(doubts=tuple(map(tuple, doubts)))
        return cls(Sets(*(stored[name] for name in Sets._fields)), taken, found)


class SetSearch:
    """Settles each set by a bound, runs its views if they are few, or else cuts it in two."""

    def __init__(
        self, text: FixedText, checker: Checker, allowance: float, state: SearchState
    ) -> None:
        self._text, self._checker, self._allowance = text, checker, allowance
        self._first = itertools.islice(first_sets(text), state.taken, None)
        self.state = state

    def next_round(self) -> tuple[SearchState, tuple[tuple[int, ...], ...]]:
        """Returns the state after one batch on each worker, and the doubts that came up in it."""
        (waiting, taken, found), batch = self.state, self._checker.sets_at_once
        wanted = batch * devices.worker_count()
        while waiting.size < wanted and (more := next(self._first, None)):
            waiting, taken = more.joined(waiting), taken + 1
        # The newest sets come first, which keeps the waiting ones few.
        waiting, chosen = waiting.pick(slice(-wanted)), waiting.pick(slice(-wanted, None))
        parts = (chosen.pick(slice(x, x + batch)) for x in range(0, chosen.size, batch))
        # A bound just above the allowance would do, but would say little of the true margin.
        enough = max(self._allowance, min(MIN_BOUND, found.least_margin / 2))
        new = Findings()
        for halves, one in devices.spread(functools.partial(self._settle, enough), parts):
            waiting, new = functools.reduce(Sets.joined, halves, waiting), new.joined(one)
        return SearchState(waiting, taken, found.joined(new)), new.doubts

    def _settle(self, enough: float, sets: Sets, _: Any) -> tuple[list[Sets], Findings]:
        counts_N, found = sets.counts(), Findings()
        few_N = counts_N <= tuning.MAX_SUMS_RUN
        if few_N.any():
            owners_M, digits_Mx3xC = sets.pick(few_N).sums(self._text.base)
            found = self._run(SumViews(digits_Mx3xC, sets.place_N[few_N][owners_M]))
            found = found._replace(views=len(owners_M), run=len(owners_M))
        if few_N.all():
            return [], found
        sets, counts_N = sets.pick(~few_N), counts_N[~few_N]
        margins_N, suspects, columns_N, halves = map(np.asarray, self._checker.bounds(sets))
        open_N = ~(np.isfinite(margins_N) & (margins_N > enough))
        bounded = self._run(SumViews(suspects, sets.place_N))._replace(
            views=int(counts_N[~open_N].sum()),
            least_bound=float(margins_N.min(where=~open_N, initial=math.inf)),
        )
        return sets.pick(open_N).cut(columns_N[open_N], halves[open_N]), found.joined(bounded)

    def _run(self, views: SumViews) -> Findings:
        """Returns the smallest margin of these views, and the worst of any that are in doubt."""
        margins_N = self._checker.margins(views)
        doubted = np.flatnonzero(margins_N <= self._allowance)
        worst = doubted[np.argsort(margins_N[doubted])[:_KEPT_DOUBTS]]
        doubts = ((int(views.place_N[n]), *views.digits_Nx3xC[n].ravel().tolist()) for n in worst)
        return Findings(least_margin=float(margins_N.min()), doubts=tuple(doubts))
