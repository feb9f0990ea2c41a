"""The scores that a config asks for at the end of its run: its tests, or its validation."""

import math
from typing import Any, NamedTuple

from arith_jax.config.keys import TUNING
from arith_jax.evals.counts import Count
from arith_jax.evals.lattice.score import Lattice
from arith_jax.evals.lattice.window import Window
from arith_jax.evals.lengths import score_lengths
from arith_jax.evals.lengths_plan import LengthsPlan
from arith_jax.evals.loaded_model import LoadedModel
from arith_jax.experiment import Experiment
from arith_jax.inference.inspection import mean_loss
from arith_jax.runtime import hosts
from arith_jax.runtime.progress import say
from arith_jax.storage import checkpoints, paths

_OF_LENGTHS = (
    *("alphas", "accuracy", "scored", "in_training", "carries", "carries_in_training"),
    *("token_accuracy", "mean", "token_mean", "chance", "unanswered", "note", "self_trained"),
    *("distinct", "frontier", "bias"),
)
_OF_A_GRID = "lengths", "b_lengths", "mean", "token_mean", "unanswered"


class FinalTests(NamedTuple):
    """Holds what a config asks to score at the end of its run, beside the splits."""

    window: Window | None = None
    """The window of the lattice from which a sample is scored, if `lattice_sample` is set."""
    lengths: LengthsPlan | None = None
    grid: LengthsPlan | None = None
    """The test of each length of a with each length of b, if `test.b_lengths` is set."""
    validates: bool = False
    """Whether this is a tuning run, which is scored on its validation problems and on no test."""

    @classmethod
    def of(cls, experiment: Experiment) -> "FinalTests":
        """Returns the final tests that the experiment's config asks for.

        Raises `InputError` if the config asks for a test that its model cannot take.
        """
        lengths, grid = (LengthsPlan.from_config(experiment, grid) for grid in (False, True))
        window = None
        if experiment.config.lattice_sample:
            side = experiment.data.space.lattice_side
            window = Window.checked(side, side, experiment.format)
        if experiment.config.validation.mode == TUNING:
            return cls(validates=True)
        return cls(window, lengths, grid)

    def run(self, loaded: LoadedModel) -> dict[str, Any]:
        """Runs the tests on a model, and returns their part of the run's result."""
        result = {"validation": score_validation(loaded)} if self.validates else {}
        if self.window is not None:
            result["lattice"] = _sample_lattice(loaded, self.window)
        if self.lengths:
            scored = score_lengths(loaded, self.lengths)
            result["lengths"] = {key: scored[key] for key in _OF_LENGTHS if key in scored}
        if self.grid:
            scored = score_lengths(loaded, self.grid)
            result["grid"] = {key: scored[key] for key in _OF_A_GRID if key in scored}
        if self.lengths and loaded.experiment.config.test.every_checkpoint:
            _score_earlier_checkpoints(loaded, self.lengths)
        if report := loaded.experiment.data.report:
            result["data"] = report
        return result


def _score_earlier_checkpoints(loaded: LoadedModel, plan: LengthsPlan) -> None:
    """Scores each checkpoint before `loaded.step` by length, and stores the scores in the run.

    A damaged checkpoint is skipped, with a warning.
    """
    saved = hosts.on_lead(lambda: checkpoints.saved_steps(loaded.run.checkpoints))
    for step in (x for x in saved if x < loaded.step):
        try:
            score_lengths(loaded.at(step), plan)
        except checkpoints.DamagedError as error:
            say(f"warning: {error} It is not scored.")


def _sample_lattice(loaded: LoadedModel, window: Window) -> dict[str, Any]:
    config = loaded.experiment.config
    lattice = Lattice(loaded)
    summary = lattice.score_sample(window.a, window.b, config.lattice_sample, config.seed).to_dict()
    del summary["exceptions"]
    for key in ("directory", "figure"):
        summary[key] = paths.Path(summary[key]).relative_to(loaded.run.path).as_posix()
    return summary


def score_validation(loaded: LoadedModel) -> dict[str, Any]:
    """Scores a model on its run's validation problems.

    Returns the count of exact matches, and the mean `loss` of the answers' tokens. The loss is None
    if the model is served by an endpoint, or if the loss is not finite.
    """
    experiment, count, loss = loaded.experiment, Count(), math.nan
    problems = experiment.data.validation
    for problem, done in zip(problems, loaded.complete(problems), strict=True):
        count.add(done, loaded.seen.has(problem))
    if loaded.has_weights:
        loss = mean_loss(experiment.model(), loaded.predictor, experiment.codec.encode(problems))
    return count.as_result() | {"loss": loss if math.isfinite(loss) else None}
