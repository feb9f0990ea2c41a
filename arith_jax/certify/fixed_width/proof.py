"""Decides whether an adder is right on every pair of its width."""

import time
import zipfile
from typing import Any

import numpy as np

from arith_jax.certify.any_length.search import Findings
from arith_jax.certify.fixed_width.checker import Checker, SumViews
from arith_jax.certify.fixed_width.rounding import allowance_for, model_margins
from arith_jax.certify.fixed_width.search import SearchState, SetSearch
from arith_jax.certify.fixed_width.sets import first_sets
from arith_jax.certify.fixed_width.tables import tables_of
from arith_jax.certify.fixed_width.text import FixedText, random_sums
from arith_jax.certify.magnitudes import doubt_about_the_mask
from arith_jax.certify.proof import SECONDS_BETWEEN_SAVES, UNCONFIRMED, Proof
from arith_jax.certify.refute import shortened, shortest_wrong
from arith_jax.evals.loaded_model import LoadedModel
from arith_jax.runtime.progress import progress_bar, say

_SAMPLED, _MEASURED, _GENERATED = 20_000, 2_000, 64
"""Sums that the model is run on; those on which rounding is measured; doubts tried at once."""
_MAX_UNCONFIRMED = 200
"""After so many rounds whose doubts the model answers rightly, the search gives up."""
_METHOD = 2
"""Raise it with any change to the sets or the bounds, so that no proof resumes across it."""


class FixedWidthProof(Proof):
    """Proves an adder on all pairs of its width. A view is a sum and a place in its answer."""

    def __init__(self, loaded: LoadedModel, deadline: float) -> None:
        super().__init__(loaded, deadline)
        self._text = FixedText.of(loaded.experiment)
        self.view_count: int = self._text.pairs * self._text.places

    @property
    def _percent(self) -> int:
        """Returns the share of the views that is settled."""
        return 100 * self.found.views // self.view_count

    def attempt(self) -> str | None:
        text = self._text
        # A sample proves nothing, but it finds most faults at once.
        sums = random_sums(np.random.RandomState(0), text.base, text.columns, _SAMPLED)
        margins_NxT = model_margins(self.loaded, text, sums)
        self.sampled = Findings(least_margin=float(margins_NxT.min()))
        closest = np.argsort(margins_NxT.min(axis=1))
        if self.sampled.least_margin <= 0 and self._refuted_by(sums[closest[:_GENERATED]]):
            return None

        if reason := doubt_about_the_mask(self.loaded):
            return reason
        tables = tables_of(self.loaded, text)
        measured = closest[:_MEASURED]
        places = np.tile(np.arange(text.places), len(measured))
        views = SumViews(np.repeat(sums[measured], text.places, axis=0), places)
        margins_N = margins_NxT[measured].ravel()
        self.allowance = allowance_for(self.loaded, text, tables, views, margins_N)
        self._settle_all(Checker(self.loaded, text, tables))
        doubted = self.found.doubts or self.sampled.least_margin <= self.allowance
        return UNCONFIRMED if doubted and self.counterexample is None else None

    def own_keys(self) -> dict[str, Any]:
        return {"pairs": self._text.pairs, "longest_as_run": self._text.columns - 1}

    def doubtful_view(self) -> list[list[int]]:
        text, (place, *digits) = self._text, self.found.doubts[0]
        tokens = text.tokens(np.reshape(digits, (1, 3, -1)))[0].tolist()
        end = text.prompt + place
        return [tokens[: text.prompt], tokens[text.prompt : end], [tokens[end]]]

    def _settle_all(self, checker: Checker) -> None:
        """Settles the views from any stored progress on, and stops at a counterexample."""
        settings = self.loaded.identity, _METHOD, f"{self.allowance:.2g}"
        path = self.loaded.result_path("certify/progress", *settings).with_suffix(".npz")
        try:
            state = SearchState.read(path)
            say(f"Resuming, with {state.found.views / self.view_count:.1%} of the views settled.")
        except (FileNotFoundError, EOFError, ValueError, zipfile.BadZipFile):
            state = SearchState(next(first_sets(self._text)), taken=1)
        search, self.found = SetSearch(self._text, checker, self.allowance, state), state.found
        saved, unconfirmed = time.monotonic(), 0
        try:
            with progress_bar("certifying", 100, "%", self._percent) as bar:
                while self.found.views < self.view_count and unconfirmed < _MAX_UNCONFIRMED:
                    state, doubts = search.next_round()
                    self.found, unconfirmed = state.found, unconfirmed + bool(doubts)
                    bar.update(self._percent - bar.n)
                    if doubts and self._refuted_by(np.array(doubts)[:, 1:]):
                        return
                    search.state = state
                    if time.monotonic() > self.deadline and self.found.views < self.view_count:
                        raise TimeoutError
                    if time.monotonic() > saved + SECONDS_BETWEEN_SAVES:
                        state.write(path)
                        saved = time.monotonic()
        finally:
            search.state.write(path)
        assert self.found.doubts or (self.found.views, state.waiting.size) == (self.view_count, 0)

    def _refuted_by(self, sums: np.ndarray) -> bool:
        """Generates the answers to these sums, and keeps a short problem if any is wrong."""
        problems = (self._text.problem(digits.reshape(3, -1)) for digits in sums)
        if wrong := shortest_wrong(self.loaded, problems):
            self.counterexample = shortened(self.loaded, wrong, self._text.columns - 1)
        return wrong is not None
