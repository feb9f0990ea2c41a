"""Stops training once the model fits and its equivalence classes have formed (Xu et al.).

The classes have formed when the model answers a problem beyond the training range as it answers
that problem's representative: the problem to which the rule reduces it.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from arith_jax.data.rules import Rule
from arith_jax.data.space import Rng
from arith_jax.data.splits import distinct
from arith_jax.errors import InputError
from arith_jax.experiment import Experiment
from arith_jax.inference.answerer import Answerer
from arith_jax.tasks.base import Problem


def probed_rule(experiment: Experiment) -> Rule | None:
    """Returns the rule under which the early stop measures invariance.

    Returns None if `early_stop.invariance` is 0 and invariance cannot be measured, because the task
    has no lattice or `data.ood_digits` is 0. Raises `InputError` if the config asks for invariance
    that cannot be measured.
    """
    config = experiment.config
    measurable = experiment.task.has_lattice and config.data.ood_digits
    if not (config.early_stop.invariance or measurable):
        return None
    if not config.data.ood_digits:
        raise InputError("The early stop needs problems beyond the range, so data.ood_digits.")
    return experiment.data.rule()


class EarlyStop:
    """Decides when training ends, from the model's validation accuracy and invariance.

    It draws two sets of its own, so that no test problem affects the decision. `validation` has
    problems in the training range, and `probes` has problems beyond it.
    """

    def __init__(self, experiment: Experiment, rule: Rule | None) -> None:
        self._options = options = experiment.config.early_stop
        space, splits = experiment.data.space, experiment.data.splits
        tested, rng = experiment.data.held_out, Rng((experiment.config.seed, 3))
        used = {*splits.train, *experiment.data.seen_by(experiment.config.steps).problems, *tested}
        try:
            self.validation = distinct(
                lambda: space.in_range(rng), options.examples, taken=used.__contains__
            )
            self.probes: Sequence[Problem] = ()
            if rule:
                self.probes = distinct(
                    lambda: space.beyond(rng),
                    options.examples,
                    taken=lambda x: x in used or rule.representative(x) in tested,
                )
        except InputError as error:
            raise InputError(
                f"The early stop needs {options.examples:,} problems in range that no split has. "
                "Lower data.train_size or early_stop.examples."
            ) from error
        self._representatives = list(map(rule.representative, self.probes)) if rule else []

    def measure(self, answerer: Answerer) -> dict[str, float | None]:
        """Returns the model's `validation_accuracy` and `invariance`.

        Invariance is the share of the probes that get the same answer as their representatives
        under the rule, or None if there are no probes. It compares the model with itself, so it
        needs no labels.
        """
        validated, probed, represented = (
            answerer.complete(problems)
            for problems in (self.validation, self.probes, self._representatives)
        )
        pairs = zip(probed, represented, strict=True)
        same = sum(x.answer is not None and x.answer == y.answer for x, y in pairs)
        return {
            "validation_accuracy": sum(done.correct for done in validated) / len(validated),
            "invariance": same / len(probed) if probed else None,
        }

    def passed(self, row: Mapping[str, Any]) -> bool:
        """Tells whether a row of the metrics reaches both thresholds, so that training ends.

        An empty row, which a run has if its metrics were lost, does not pass.
        """
        options = self._options
        accurate = row.get("validation_accuracy", -1) >= options.accuracy
        return accurate and (row["invariance"] or 0) >= options.invariance
