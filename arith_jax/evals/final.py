"""The tests that a config asks for at the end of its run."""

from typing import Any, NamedTuple

from arith_jax.evals.lattice.score import Lattice
from arith_jax.evals.lattice.window import Window
from arith_jax.evals.lengths import score_lengths
from arith_jax.evals.lengths_plan import LengthsPlan
from arith_jax.evals.loaded_model import LoadedModel
from arith_jax.experiment import Experiment
from arith_jax.storage import paths

_OF_LENGTHS = (
    *("alphas", "accuracy", "scored", "in_training", "carries", "carries_in_training"),
    *("token_accuracy", "mean", "token_mean", "chance", "unanswered", "note", "self_trained"),
)


class FinalTests(NamedTuple):
    """Holds the lattice window to sample and the lengths to score, if the config asks for them."""

    window: Window | None
    lengths: LengthsPlan | None

    @classmethod
    def of(cls, experiment: Experiment) -> "FinalTests":
        """Raises `InputError` if the config asks for a test that its model cannot take."""
        lengths, window = LengthsPlan.from_config(experiment), None
        if experiment.config.lattice_sample:
            side = experiment.data.space.lattice_side
            window = Window.checked(side, side, experiment.format)
        return cls(window, lengths)

    def run(self, loaded: LoadedModel) -> dict[str, Any]:
        """Returns the tests' part of the run's result."""
        result = {}
        if self.window is not None:
            result["lattice"] = _sample_lattice(loaded, self.window)
        if self.lengths:
            scored = score_lengths(loaded, self.lengths)
            result["lengths"] = {key: scored[key] for key in _OF_LENGTHS if key in scored}
        if report := loaded.experiment.data.report:
            result["data"] = report
        return result


def _sample_lattice(loaded: LoadedModel, window: Window) -> dict[str, Any]:
    config = loaded.experiment.config
    lattice = Lattice(loaded)
    summary = lattice.score_sample(window.a, window.b, config.lattice_sample, config.seed).to_dict()
    del summary["exceptions"]
    for key in ("directory", "figure"):
        summary[key] = paths.Path(summary[key]).relative_to(loaded.run.path).as_posix()
    return summary
