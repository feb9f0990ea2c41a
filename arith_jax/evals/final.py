"""The tests that a config asks for at the end of its run."""

from typing import Any

from arith_jax.evals.lattice.score import Lattice
from arith_jax.evals.lengths import score_lengths
from arith_jax.evals.lengths_plan import LengthsPlan
from arith_jax.evals.loaded_model import LoadedModel
from arith_jax.storage import paths

_OF_LENGTHS = (
    *("alphas", "accuracy", "scored", "in_training", "carries", "carries_in_training"),
    *("unanswered", "note"),
)


def final_tests(loaded: LoadedModel) -> dict[str, Any]:
    experiment, result = loaded.experiment, {}
    if experiment.config.lattice_sample:
        result["lattice"] = _sample_lattice(loaded)
    if plan := LengthsPlan.from_config(experiment):
        scored = score_lengths(loaded, plan)
        result["lengths"] = {key: scored[key] for key in _OF_LENGTHS if key in scored}
    if report := experiment.data.report:
        result["data"] = report
    return result


def _sample_lattice(loaded: LoadedModel) -> dict[str, Any]:
    config = loaded.experiment.config
    side = loaded.experiment.data.space.lattice_side
    lattice = Lattice(loaded)
    summary = lattice.score_sample(side, side, config.lattice_sample, config.seed).to_dict()
    del summary["exceptions"]
    for key in ("directory", "figure"):
        summary[key] = paths.Path(summary[key]).relative_to(loaded.run.path).as_posix()
    return summary
