"""Goes through all of a model's views, and gives the verdict. docs/certify.md has the argument."""

import contextlib
import itertools
import math
import numbers
import time
from typing import Any

import numpy as np

from arith_jax.errors import InputError
from arith_jax.evals.certify.progress import Progress
from arith_jax.evals.certify.receptive_field import ColumnField, ReceptiveField, receptive_field_of
from arith_jax.evals.certify.refute import wrong_problem
from arith_jax.evals.certify.search import ALLOWANCE, Findings, Search
from arith_jax.evals.certify.views import Views
from arith_jax.evals.loaded_model import LoadedModel
from arith_jax.evals.verdicts import CHECKER
from arith_jax.positions.column import OUT_OF_REACH
from arith_jax.runtime import backend, devices, hosts
from arith_jax.runtime.progress import progress_bar, say
from arith_jax.storage import files
from arith_jax.tasks.base import Problem

_SAMPLED = 20_000
_MAX_VIEWS = 10**12
_SMALLEST_GAP = 1_000
"""Between a masked score and a visible one. The exponential of its negative is 0 in float64 too."""
_SECONDS_BETWEEN_SAVES = 10


def certify(loaded: LoadedModel, seconds: float | None = None) -> dict[str, Any]:
    if seconds is not None and not (isinstance(seconds, numbers.Real) and seconds > 0):
        raise InputError(f"The seconds for certify must be a number above 0, not {seconds!r}.")
    if hosts.count() > 1:
        raise InputError("certify runs on one host.")
    if set(loaded.edits) - {"params"}:
        raise InputError(
            "This run cannot be certified: an edit of activations may depend on more than the view."
        )
    if loaded.precision != "highest":
        raise InputError(f"certify needs the precision highest, not {loaded.precision}.")
    started = time.monotonic()
    proof = _Proof(loaded, receptive_field_of(loaded.experiment), started + (seconds or math.inf))
    try:
        reason = proof.attempt()
    except TimeoutError:
        reason = "The time ran out. The same command goes on from here."
    result = proof.result(reason) | {"seconds": time.monotonic() - started}
    path = loaded.result_path("certify")
    return files.write_json(path, result | loaded.provenance()) | {"file": str(path)}


class _Proof:
    def __init__(self, loaded: LoadedModel, field: ReceptiveField, deadline: float) -> None:
        self.loaded, self.field, self.deadline = loaded, field, deadline
        self.views: Views | None = None
        self.sampled = self.found = Findings()
        self.counterexample: Problem | None = None
        self.mask_gap: float | None = None

    def attempt(self) -> str | None:
        """Tries the proof, and returns why it is undecided, if it is."""
        self.views = views = Views(self.field, self.deadline)
        search, device = Search(self.loaded, views), backend.local_devices()[0]
        # A sample proves nothing, but it finds most faults at once.
        self.sampled = search.run(views.sample(np.random.RandomState(0), _SAMPLED), device)
        if self._refuted_by(self.sampled):
            return None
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
        if self.counterexample is None and self._doubts:
            return (
                "In some views the right token does not lead by more than the allowance, but no "
                "problem was found that the model gets wrong."
            )
        return None

    def result(self, reason: str | None) -> dict[str, Any]:
        loaded, problem = self.loaded, self.counterexample
        text_format = loaded.experiment.format
        seen = min(self.sampled.least_margin, self.found.least_margin)
        result: dict[str, Any] = {
            "step": loaded.step,
            "verdict": "refuted" if problem else "undecided" if reason else "proved",
            "reason": reason,
            "counterexample": problem and text_format.task.write_problem(problem),
            "views": self.views and self.views.count,
            "views_settled": self.found.views,
            "views_run": self.found.run,
            "least_margin": _finite(min(seen, self.found.least_bound)),
            "least_margin_seen": _finite(seen),
            "allowance": ALLOWANCE,
            "checker": CHECKER,
            "mask_gap": self.mask_gap and _finite(self.mask_gap),
            "longest_as_run": self.field.graph.automaton.longest,
        }
        if problem:
            result["answer"] = loaded.complete([problem])[0].as_text(text_format)
            result["true_answer"] = text_format.task.write_answer(text_format.task.solve(problem))
        elif self.views and self._doubts:
            slots = self.views.slots_of(np.array(self._doubts[0]))
            result["doubtful_view"] = [[text_format.vocabulary[x] for x in slot] for slot in slots]
        return result

    @property
    def _doubts(self) -> tuple[tuple[int, ...], ...]:
        """Returns the doubtful views of the search and of the sample. Any forbids a proof."""
        return self.found.doubts + self.sampled.doubts

    def _settle_all(self, search: Search, count: int) -> None:
        """Stops at a counterexample."""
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
                    if time.monotonic() > saved + _SECONDS_BETWEEN_SAVES:
                        progress.write(*state)
                        saved = time.monotonic()
        finally:
            progress.write(*state)
        assert self.found.views == count

    def _refuted_by(self, found: Findings) -> bool:
        if self.views and found.doubts:
            doubts = [self.views.slots_of(np.array(view)) for view in found.doubts]
            self.counterexample = wrong_problem(self.loaded, self.field, doubts)
        return self.counterexample is not None


def _finite(number: float) -> float | None:
    return number if math.isfinite(number) else None
