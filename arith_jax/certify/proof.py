"""What both kinds of proof find, and the result that they give."""

import abc
import math
from collections.abc import Sequence
from typing import Any

from arith_jax.certify.any_length.search import ALLOWANCE, Findings
from arith_jax.evals.loaded_model import LoadedModel
from arith_jax.tasks.base import Problem

CHECKER = 3
"""The version of `certify`'s checks, which each verdict records. The first recorded none."""
SECONDS_BETWEEN_SAVES = 10
UNCONFIRMED = (
    "In some views the right token does not lead by more than the allowance, but no problem was "
    "found that the model gets wrong."
)


class Proof(abc.ABC):
    """Tries to settle all of a model's views. Building one refuses a run that it does not cover."""

    def __init__(self, loaded: LoadedModel, deadline: float) -> None:
        self.loaded, self.deadline = loaded, deadline
        self.view_count: int | None = None
        self.sampled = self.found = Findings()
        self.counterexample: Problem | None = None
        self.allowance = ALLOWANCE

    @abc.abstractmethod
    def attempt(self) -> str | None:
        """Returns why it is undecided, if it is. Raises `TimeoutError` after the deadline."""

    @abc.abstractmethod
    def own_keys(self) -> dict[str, Any]:
        """Returns the result's keys that depend on the kind of proof."""

    @abc.abstractmethod
    def doubtful_view(self) -> Sequence[Sequence[int]]:
        """Returns the tokens of the first view that is in doubt, in groups, the right one last."""

    @property
    def doubts(self) -> tuple[tuple[int, ...], ...]:
        """Returns the doubtful views of the search and of the sample. Any forbids a proof."""
        return self.found.doubts + self.sampled.doubts

    def result(self, reason: str | None) -> dict[str, Any]:
        """Returns what `certify --json` prints, given what `attempt` returned."""
        loaded, problem = self.loaded, self.counterexample
        text_format = loaded.experiment.format
        seen = min(self.sampled.least_margin, self.found.least_margin)
        result: dict[str, Any] = {
            "step": loaded.step,
            "verdict": "refuted" if problem else "undecided" if reason else "proved",
            "reason": reason,
            "counterexample": problem and text_format.task.write_problem(problem),
            "pairs": None,
            "views": self.view_count,
            "views_settled": self.found.views,
            "views_run": self.found.run,
            "least_margin": finite(min(seen, self.found.least_bound)),
            "least_margin_seen": finite(seen),
            "allowance": finite(self.allowance),
            "checker": CHECKER,
            "mask_gap": None,
        } | self.own_keys()
        if problem:
            result["answer"] = loaded.complete([problem])[0].as_text(text_format)
            result["true_answer"] = text_format.task.write_answer(text_format.task.solve(problem))
        elif self.doubts:
            names = text_format.vocabulary
            result["doubtful_view"] = [[names[x] for x in part] for part in self.doubtful_view()]
        return result


def finite(number: float) -> float | None:
    """Returns None for an infinity, which JSON lacks."""
    return number if math.isfinite(number) else None
