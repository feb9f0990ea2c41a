"""Goes through all the views of a model that sees a bounded part of its text."""

import contextlib
import itertools
import time
from typing import Any

import numpy as np

from arith_jax.certify.any_length.graph import Ids
from arith_jax.certify.any_length.receptive_field import ColumnField, receptive_field_of
from arith_jax.certify.any_length.search import Findings, Search
from arith_jax.certify.any_length.views import Views
from arith_jax.certify.magnitudes import doubt_about_the_mask
from arith_jax.certify.proof import SECONDS_BETWEEN_SAVES, UNCONFIRMED, Proof, finite
from arith_jax.certify.refute import wrong_problem
from arith_jax.evals.loaded_model import LoadedModel
from arith_jax.positions.column import OUT_OF_REACH
from arith_jax.runtime import backend, devices
from arith_jax.runtime.progress import progress_bar, say
from arith_jax.storage import files

_SAMPLED = 20_000
_MAX_VIEWS = 10**12
_SMALLEST_GAP = 1_000
"""Between a masked score and a visible one. The exponential of its negative is 0 in float64 too."""


class AnyLengthProof(Proof):
    """Covers problems of every length, since they have finitely many views between them."""

    def __init__(self, loaded: LoadedModel, deadline: float) -> None:
        super().__init__(loaded, deadline)
        self.field = receptive_field_of(loaded.experiment)
        self.mask_gap: float | None = None

    def attempt(self) -> str | None:
        self.views = views = Views(self.field, self.deadline)
        self.view_count = views.count
        search, device = Search(self.loaded, views), backend.local_devices()[0]
        # A sample proves nothing, but it finds most faults at once.
        self.sampled = search.run(views.sample(np.random.RandomState(0), _SAMPLED), device)
        if self._refuted_by(self.sampled):
            return None
        if reason := doubt_about_the_mask(self.loaded):
            return reason
        if isinstance(self.field, ColumnField):
            score = search.tabulator.max_score(self.loaded.experiment.shape.vocabulary, device)
            self.mask_gap = -OUT_OF_REACH - 2 * score
            if not self.mask_gap > _SMALLEST_GAP:
                return "Its attention scores may be large enough to overcome the column mask."
        if views.count > _MAX_VIEWS:
            return (
                f"It has more than {_MAX_VIEWS:,} views. Train with fewer layers, or a shorter "
                "window."
            )
        self._settle_all(search, views.count)
        return UNCONFIRMED if self.counterexample is None and self.doubts else None

    def own_keys(self) -> dict[str, Any]:
        longest = self.field.graph.automaton.longest
        return {"mask_gap": self.mask_gap and finite(self.mask_gap), "longest_as_run": longest}

    def doubtful_view(self) -> tuple[Ids, ...]:
        return self.views.slots_of(np.array(self.doubts[0]))

    def _settle_all(self, search: Search, count: int) -> None:
        """Settles the views from any stored progress on, and stops at a counterexample."""
        progress = Progress(self.loaded, search.plan)
        jobs, self.found = progress.read()
        if jobs:
            say(f"Resuming, with {self.found.views:,} of {count:,} views settled.")
        results = devices.spread(
            search.settle,
            itertools.islice(search.jobs(), jobs, None),
        )
        bar = progress_bar("certifying", count, "views", self.found.views)
        saved, state, doubtful_jobs = time.monotonic(), (jobs, self.found), 0
        try:
            with bar, contextlib.closing(results):
                for found in results:
                    doubtful_jobs += bool(found.doubts)
                    # Generating is slow, so after 16 failures it is tried more and more seldom.
                    due = doubtful_jobs < 16 or doubtful_jobs.bit_count() == 1
                    self.found = self.found.joined(found)
                    if due and self._refuted_by(found):
                        return
                    state = state[0] + 1, self.found
                    bar.update(found.views)
                    if time.monotonic() > self.deadline and self.found.views < count:
                        raise TimeoutError
                    if time.monotonic() > saved + SECONDS_BETWEEN_SAVES:
                        progress.write(*state)
                        saved = time.monotonic()
        finally:
            progress.write(*state)
        assert self.found.views == count

    def _refuted_by(self, found: Findings) -> bool:
        if found.doubts:
            doubts = [self.views.slots_of(np.array(view)) for view in found.doubts]
            self.counterexample = wrong_problem(self.loaded, self.field, doubts)
        return self.counterexample is not None


_MAY_BE_INFINITE = "least_margin", "least_bound"
"""JSON has no infinity, so these are stored as text."""


class Progress:
    """Stores how many jobs are done, for the same weights and the same list of jobs."""

    def __init__(self, loaded: LoadedModel, plan: tuple[int, ...]) -> None:
        self._path = loaded.result_path("certify/progress", loaded.identity, plan)

    def read(self) -> tuple[int, Findings]:
        if not (stored := files.read_if_whole(self._path)):
            return 0, Findings()
        found = stored["findings"]
        found |= {key: float(found[key]) for key in _MAY_BE_INFINITE}
        found["doubts"] = tuple(map(tuple, found["doubts"]))
        return stored["jobs"], Findings(**found)

    def write(self, jobs: int, found: Findings) -> None:
        least = {key: repr(getattr(found, key)) for key in _MAY_BE_INFINITE}
        files.write_json(self._path, {"jobs": jobs, "findings": found._asdict() | least})
