"""The steps that both kinds of proof take, and the result that they give."""

import abc
import contextlib
import json
import math
import time
import zipfile
from collections.abc import Generator, Sequence
from typing import Any

import numpy as np

from arith_jax.certify.findings import Findings, View, one_by_one
from arith_jax.certify.magnitudes import magnitudes_of
from arith_jax.certify.refute import shortest_wrong
from arith_jax.certify.rounding import EXACT, FLOAT32
from arith_jax.evals.loaded_model import LoadedModel
from arith_jax.runtime.progress import progress_bar, say
from arith_jax.storage import files
from arith_jax.storage.proofs import CHECKER
from arith_jax.tasks.base import Problem

Position = dict[str, np.ndarray]
"""How far a search has come, in a form that can be stored. It is empty at the start."""

OUT_OF_TIME = "The time ran out. The same command goes on from here."
_COMPARED = 256
"""The number of sampled views on which the prover checks its own copy of the model's equations. It
takes the views of least margin, and compares its margins there with those that the model gives."""
_GENERATED = 64
"""The largest number of failing sampled views that the prover tries to turn into a counterexample.
For each such view, the model generates whole answers, and a wrong answer refutes the model."""
_MAX_UNCONFIRMED = 200
"""After so many steps whose doubts the model answers rightly, the search gives up."""
_SECONDS_BETWEEN_SAVES = 10
_GENERATED_LENGTHS = 1, 3, 8


class UndecidedError(Exception):
    """Ends an attempt. Its message is the `reason` in the result."""


class Proof(abc.ABC):
    """Tries to settle all of a model's views. Building one refuses a run that it does not cover.

    The search bounds each margin with float32's rounding. From the first view that rounding might
    overturn, it goes on in exact arithmetic, so one pass gives both verdicts.
    """

    longest: int
    """The length of the longest problem that the program takes."""

    def __init__(self, loaded: LoadedModel, deadline: float) -> None:
        self.loaded, self.deadline = loaded, deadline
        self.magnitudes = magnitudes_of(loaded)
        self.view_count: int | None = None
        self.found = Findings()
        self.counterexample: Problem | None = None
        self._wrong_without_rounding = False

    @abc.abstractmethod
    def sample(self) -> tuple[np.ndarray, np.ndarray]:
        """Returns some views as rows, and the margins that the model itself computes for them."""

    @abc.abstractmethod
    def margins(self, views_NxS: np.ndarray, unit: float) -> np.ndarray:
        """Returns a bound below each view's margin, if each rounding errs by up to `unit`."""

    @abc.abstractmethod
    def plan(self) -> tuple[Any, ...]:
        """Returns all that decides the steps of `search`, or raises `UndecidedError`."""

    @abc.abstractmethod
    def search(self, position: Position) -> Generator[tuple[Position, Findings], None, None]:
        """Settles the remaining views in steps, and yields where each ended and what it found."""

    @abc.abstractmethod
    def wrong_problem(self, views: Sequence[View]) -> Problem | None:
        """Generates for problems that have these views. Returns a short one that goes wrong."""

    @abc.abstractmethod
    def views_of(self, problem: Problem) -> np.ndarray:
        """Returns the views along a problem's true text."""

    @abc.abstractmethod
    def tokens_of(self, view: View) -> Sequence[Sequence[int]]:
        """Returns a view's tokens in groups, with the right token last."""

    @abc.abstractmethod
    def own_keys(self) -> dict[str, Any]:
        """Returns the result's keys that depend on the kind of proof."""

    def attempt(self) -> dict[str, Any]:
        """Returns what `certify --json` prints."""
        try:
            self._decide()
        except UndecidedError as error:
            return self.result(str(error))
        except TimeoutError:
            return self.result(OUT_OF_TIME)
        return self.result(None)

    def _decide(self) -> None:
        # A sample proves nothing, but it finds most faults at once.
        views, margins = self.sample()
        closest = np.argsort(margins)[:_COMPARED]
        views, margins = views[closest], margins[closest]
        self.confirm(list(map(tuple, views[margins <= 0][:_GENERATED].tolist())))
        if self._wrong_without_rounding:
            return
        if reason := self.magnitudes.doubt_about_the_mask():
            raise UndecidedError(reason)
        plan = self.plan()
        if self.counterexample or self.magnitudes.doubt_about_the_range():
            self.found = Findings(rounded=False)
        else:
            self._require_agreement(views, margins)
        sampled = one_by_one(self.margins, views, self.found.unit)
        self._settle_all(plan, sampled._replace(views=0, run=0))
        if self.found.doubts and not self._wrong_without_rounding:
            raise UndecidedError(
                f"In some views the right token does not lead: the least margin is "
                f"{self.found.least_margin:.3g}. But no problem was found that goes wrong."
            )
        if not self.counterexample:
            self._generate_freely()

    def _require_agreement(self, views: np.ndarray, margins_N: np.ndarray) -> None:
        """Holds the model's own margins within the bounds that the proof's equations give."""
        low_N, exact_N = (self.margins(views, unit) for unit in (FLOAT32, EXACT))
        known = np.isfinite(low_N)
        low_N, exact_N, margins_N = low_N[known], exact_N[known], margins_N[known]
        if not ((low_N <= margins_N) & (margins_N <= exact_N + 4 * (exact_N - low_N))).all():
            raise UndecidedError(
                "On a sample, the model's own margins differ from the proof's by more than "
                "float32's rounding allows. Either this device rounds more coarsely, or the "
                "model's code is not what the proof models."
            )

    def _settle_all(self, plan: tuple[Any, ...], sampled: Findings) -> None:
        """Settles the views from any stored progress on, and stops once the model is wrong."""
        loaded, count = self.loaded, self.view_count
        assert count is not None
        path = loaded.result_path("certify/progress", loaded.identity, CHECKER, plan)
        path, position, self.found = path.with_suffix(".npz"), Position(), sampled
        with contextlib.suppress(FileNotFoundError, EOFError, ValueError, zipfile.BadZipFile):
            stored = files.read_arrays(path)
            self.found = Findings.from_json(stored.pop("findings").item()).joined(sampled)
            position = stored
            say(f"Resuming, with {self.found.views / count:.1%} of the views settled.")
        self.confirm(self.found.doubts + self.found.close_calls)
        kept, saved, unconfirmed = self.found, time.monotonic(), 0

        def save() -> None:
            files.write_arrays(path, position | {"findings": np.array(json.dumps(kept))})

        bar = progress_bar("certifying", 100, "%", 100 * self.found.views // count)
        with bar, contextlib.closing(self.search(position)) as steps, contextlib.ExitStack() as end:
            end.callback(save)
            while self.found.views < count and not self._wrong_without_rounding:
                reached, new = next(steps)
                self.found, unconfirmed = self.found.joined(new), unconfirmed + bool(new.doubts)
                # Generating is slow, so after 16 failures it is tried more and more seldom.
                if unconfirmed < 16 or unconfirmed.bit_count() == 1:
                    self.confirm(new.doubts + new.close_calls)
                if self._wrong_without_rounding or unconfirmed == _MAX_UNCONFIRMED:
                    return  # This step is not stored, so the same command finds the same again.
                position, kept = reached, self.found
                bar.update(100 * self.found.views // count - bar.n)
                if time.monotonic() > self.deadline and self.found.views < count:
                    raise TimeoutError
                if time.monotonic() > saved + _SECONDS_BETWEEN_SAVES:
                    save()
                    saved = time.monotonic()

    def confirm(self, views: Sequence[View]) -> None:
        """Looks for a wrong answer behind these views, and asks whether rounding alone made it."""
        if views and (problem := self.wrong_problem(views)):
            own = self.views_of(problem)
            low_N, plain_N = (self.margins(own, unit) for unit in (EXACT, 0.0))
            known = np.isfinite(low_N)
            self._wrong_without_rounding = bool((2 * plain_N[known] < low_N[known]).any())
            self.counterexample = problem

    def _generate_freely(self) -> None:
        """Answers a few problems as `ask` does, which checks the text that the proof assumed."""
        task, rng = self.loaded.experiment.task, np.random.RandomState(0)
        problems = []
        for length in {min(x, self.longest) for x in _GENERATED_LENGTHS}:
            problems += task.worst_cases(length)
            problems += [task.draw(rng, [length] * task.operand_count, 0.1) for _ in range(4)]
        self.counterexample = shortest_wrong(self.loaded, problems)
        if self.counterexample and self.found.rounded:
            raise UndecidedError("Every view is right, so the proof's model of the text is wrong.")

    def result(self, reason: str | None) -> dict[str, Any]:
        """Returns the result. A `reason` says why there is no verdict in exact arithmetic."""
        loaded, problem, found = self.loaded, self.counterexample, self.found
        text_format, closest = loaded.experiment.format, found.closest
        exact = "refuted" if self._wrong_without_rounding else "undecided" if reason else "proved"
        assert exact != "proved" or found.views == self.view_count
        error = closest.margin - closest.bound
        if not found.rounded and not reason:
            reason = self.magnitudes.doubt_about_the_range() or (
                f"In one view the right token leads by {closest.margin:.3g} logits, and float32's "
                f"rounding might change that by {error:.3g}."
            )
        result: dict[str, Any] = {
            "step": loaded.step,
            "verdict": "refuted" if problem else "undecided" if reason else "proved",
            "in_exact_arithmetic": exact,
            "reason": None if problem else reason,
            "counterexample": problem and text_format.task.write_problem(problem),
            "pairs": None,
            "longest_as_run": self.longest,
            "views": self.view_count,
            "views_settled": found.views,
            "views_run": found.run,
            "least_margin": found.least_bound if exact == "proved" and not problem else None,
            "least_margin_seen": finite(found.least_margin),
            "closest_margin": finite(closest.margin),
            "allowance": finite(error),
            "checker": CHECKER,
            "mask_gap": None,
        } | self.own_keys()
        if problem:
            result["answer"] = loaded.complete([problem])[0].as_text(text_format)
            result["true_answer"] = text_format.task.write_answer(text_format.task.solve(problem))
        elif found.doubts or found.close_calls:
            groups = self.tokens_of(found.doubts[0] if found.doubts else closest.view)
            result["doubtful_view"] = [[text_format.vocabulary[x] for x in y] for y in groups]
        return result


def finite(number: float) -> float | None:
    """Returns None for an infinity or NaN, which JSON lacks."""
    return number if math.isfinite(number) else None
