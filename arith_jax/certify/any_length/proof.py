"""Goes through all the views of a model that sees a bounded part of its text."""

import contextlib
import itertools
import math
from collections.abc import Generator, Sequence
from typing import Any

import numpy as np

from arith_jax.certify.any_length.graph import Ids
from arith_jax.certify.any_length.receptive_field import ColumnField, receptive_field_of
from arith_jax.certify.any_length.search import Search
from arith_jax.certify.any_length.views import Product, Views
from arith_jax.certify.findings import Findings, View
from arith_jax.certify.proof import Position, Proof, UndecidedError, finite
from arith_jax.certify.refute import shortened, shortest_wrong
from arith_jax.evals.loaded_model import LoadedModel
from arith_jax.positions.column import OUT_OF_REACH
from arith_jax.runtime import devices
from arith_jax.tasks.base import Problem

_SAMPLED = 20_000
_MAX_VIEWS = 10**12
_SMALLEST_GAP = 1_000
"""How far a masked score must lie below a visible one. Its weight is then 0 in float64 too."""
_FIRST_GUESSES, _MAX_GUESSES = 4, 2_048
"""The problems that are first tried for each doubtful view, and then for all of them together."""


class AnyLengthProof(Proof):
    """Covers problems of every length, since they have finitely many views between them."""

    def __init__(self, loaded: LoadedModel, deadline: float) -> None:
        self._field = receptive_field_of(loaded.experiment)
        super().__init__(loaded, deadline)
        self.longest = self._field.graph.automaton.longest
        self._mask_gap = math.nan

    def sample(self) -> tuple[np.ndarray, np.ndarray]:
        self._views = Views(self._field, self.deadline)
        self._search, self.view_count = Search(self.loaded, self._views), self._views.count
        views = self._views.sample(np.random.RandomState(0), _SAMPLED)
        return views, self._search.probe.model_margins(views)

    def margins(self, views_NxS: np.ndarray, unit: float) -> np.ndarray:
        return self._search.probe.margins(views_NxS, unit)

    def plan(self) -> tuple[Any, ...]:
        if isinstance(self._field, ColumnField):
            score = self._search.tabulator.max_score(self.loaded.experiment.shape.vocabulary)
            self._mask_gap = -OUT_OF_REACH - 2 * score
            if not self._mask_gap > _SMALLEST_GAP:
                raise UndecidedError(
                    "Its attention scores may be large enough to overcome the column mask."
                )
        if self._views.count > _MAX_VIEWS:
            raise UndecidedError(
                f"It has more than {_MAX_VIEWS:,} views. Train with fewer layers, or a shorter "
                "window."
            )
        return self._search.plan

    def search(self, position: Position) -> Generator[tuple[Position, Findings], None, None]:
        def settle(job: list[Product], _: Any) -> Findings:
            found = self.found
            return self._search.settle(job, found.unit, found.enough)

        done = int(position.get("jobs", 0))
        results = devices.spread(settle, itertools.islice(self._search.jobs(), done, None))
        with contextlib.closing(results):
            for jobs, found in enumerate(results, done + 1):
                yield {"jobs": np.array(jobs)}, found

    def wrong_problem(self, views: Sequence[View]) -> Problem | None:
        automaton, rng = self._field.graph.automaton, np.random.RandomState(0)
        paths = (self._field.path_through(self.tokens_of(view)) for view in views)
        guesses = [automaton.problems(path, rng) for path in paths]
        for count in (_FIRST_GUESSES, _MAX_GUESSES // len(views)):
            problems = (x for own in guesses for x in itertools.islice(own, count))
            if found := shortest_wrong(self.loaded, problems):
                return shortened(self.loaded, found)
        return None

    def views_of(self, problem: Problem) -> np.ndarray:
        views = self._field.views_along(self.loaded.experiment, problem)
        return np.array(list(map(self._views.row_of, views)))

    def tokens_of(self, view: View) -> tuple[Ids, ...]:
        return self._views.slots_of(np.array(view))

    def own_keys(self) -> dict[str, Any]:
        return {"mask_gap": finite(self._mask_gap)}
