"""Branch and bound over sets of views, in steps between which the search can be stored."""

import functools
import itertools
from typing import Any, NamedTuple

import numpy as np

from arith_jax.certify.findings import Findings, in_bulk, one_by_one
from arith_jax.certify.fixed_width.checker import Checker
from arith_jax.certify.fixed_width.sets import Sets, first_sets
from arith_jax.certify.fixed_width.text import FixedText, views_at
from arith_jax.certify.proof import Position
from arith_jax.certify.rounding import FLOAT32
from arith_jax.runtime import devices, tuning

_SURVEYED_IN_A_LEVEL, _SURVEYED_LEVELS = 256, 40


class SetSearch:
    """Settles each set by a bound, runs its views if they are few, or else cuts it in two.

    Each view is settled, or in a set that is waiting, or in one of `first_sets` not yet taken up.
    """

    def __init__(self, text: FixedText, checker: Checker, position: Position) -> None:
        self._text, self._checker = text, checker
        if not position:
            position = next(first_sets(text))._asdict() | {"taken": np.array(1)}
        self._waiting = Sets(*(position[name] for name in Sets._fields))
        self._taken = int(position["taken"])
        self._first = itertools.islice(first_sets(text), self._taken, None)

    @property
    def position(self) -> Position:
        """Returns what a new search needs to go on from here."""
        return self._waiting._asdict() | {"taken": np.array(self._taken)}

    def step(self, unit: float, enough: float) -> Findings:
        """Takes one batch of sets on each worker. A bound above `enough` settles its set."""
        waiting, batch = self._waiting, tuning.SETS_IN_A_STEP
        wanted = batch * devices.worker_count()
        while waiting.size < wanted and (more := next(self._first, None)):
            waiting, self._taken = more.joined(waiting), self._taken + 1
        assert waiting.size, "Every view is settled, but their count falls short."
        # The newest sets come first, which keeps the waiting ones few.
        waiting, chosen = waiting.pick(slice(-wanted)), waiting.pick(slice(-wanted, None))
        parts = (chosen.pick(slice(x, x + batch)) for x in range(0, chosen.size, batch))
        new = Findings()
        for halves, one in devices.spread(functools.partial(self._settle, unit, enough), parts):
            waiting, new = functools.reduce(Sets.joined, halves, waiting), new.joined(one)
        self._waiting = waiting
        return new

    def _settle(
        self, unit: float, enough: float, sets: Sets, _: Any
    ) -> tuple[list[Sets], Findings]:
        counts_N, found = sets.counts(), Findings()
        few_N = counts_N <= tuning.MAX_SUMS_RUN
        if few_N.any():
            owners_M, digits_Mx3xC = sets.pick(few_N).sums(self._text.base)
            views = views_at(sets.place_N[few_N][owners_M], digits_Mx3xC)
            found = one_by_one(self._checker.margins, views, unit)
        if few_N.all():
            return [], found
        sets, counts_N = sets.pick(~few_N), counts_N[~few_N]
        margins_N, suspects, columns_N, halves = map(np.asarray, self._checker.bounds(sets, unit))
        settled_N = margins_N > enough
        suspected = one_by_one(self._checker.margins, views_at(sets.place_N, suspects), unit)
        found = found.joined(suspected._replace(views=0, run=0))
        found = found.joined(in_bulk(int(counts_N[settled_N].sum()), margins_N[settled_N], unit))
        return sets.pick(~settled_N).cut(columns_N[~settled_N], halves[~settled_N]), found


class Survey(NamedTuple):
    """Holds what a random sample of the search has found."""

    suspects_NxS: np.ndarray
    """The view that looks worst in each sampled set."""
    wrong_share: float
    """The share of the suspects whose right token does not lead after the worst rounding."""
    cost: float
    """An estimate of how many sets a proof bounds, for each set with which it starts. It leaves
    out what lies below a set whose suspect is wrong, since no proof would get that far."""


def survey(text: FixedText, checker: Checker, rng: np.random.RandomState) -> Survey:
    """Follows the search down level by level, on a random sample of each level's sets."""
    sets = functools.reduce(Sets.joined, first_sets(text))
    stands_for, cost, views, right = 1 / sets.size, 0.0, list[np.ndarray](), []
    while sets.size and len(views) < _SURVEYED_LEVELS:
        if views and sets.size > _SURVEYED_IN_A_LEVEL:
            stands_for *= sets.size / _SURVEYED_IN_A_LEVEL
            sets = sets.pick(rng.permutation(sets.size)[:_SURVEYED_IN_A_LEVEL])
        cost += stands_for * sets.size
        margins_N, digits, columns_N, halves = map(np.asarray, checker.bounds(sets, FLOAT32))
        views.append(views_at(sets.place_N, digits))
        right.append(checker.margins(views[-1], FLOAT32) > 0)
        open_N = (margins_N <= 0) & right[-1] & (sets.counts() > tuning.MAX_SUMS_RUN)
        sets = Sets.joined(*sets.pick(open_N).cut(columns_N[open_N], halves[open_N]))
    return Survey(np.concatenate(views), 1 - np.concatenate(right).mean(), cost)
