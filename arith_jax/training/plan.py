"""Builds and checks what a config asks of training, before any split is drawn or file is stored."""

import functools

from arith_jax.config.schema import length_list
from arith_jax.data.validation import validation_lengths
from arith_jax.errors import InputError
from arith_jax.evals.final import FinalTests
from arith_jax.evals.lengths_plan import LengthsPlan
from arith_jax.experiment import Experiment
from arith_jax.formats.padded import Padded
from arith_jax.training.early_stop import probed_rule
from arith_jax.training.labelling import Labeller
from arith_jax.training.state import Optimizer


class Plan:
    """Holds a run's optimizer, its early stop's rule, its rounds' labeller and its final tests."""

    def __init__(self, experiment: Experiment) -> None:
        """Raises `InputError` if the config cannot be trained."""
        _require_lengths_in_order(experiment)
        _require_validation_apart(experiment)
        self._experiment, config = experiment, experiment.config
        self.final_tests = FinalTests.of(experiment)
        if config.optimizer.name != "adamw":  # AdamW fits any model, so its tracing can wait.
            self.optimizer = Optimizer(experiment)
        self.labeller = Labeller(experiment) if experiment.data.rounds.count else None
        self.probed_rule = probed_rule(experiment) if config.early_stop.enabled else None

    @functools.cached_property
    def optimizer(self) -> Optimizer:
        """Returns the config's optimizer."""
        return Optimizer(self._experiment)


def _require_validation_apart(experiment: Experiment) -> None:
    """Refuses validation lengths that the format cannot write, or that are in `test.lengths`."""
    config = experiment.config
    if not (lengths := validation_lengths(config)):
        return
    validated = LengthsPlan.checked(experiment, lengths, [config.data.alpha], 1, 0).lengths
    tested = length_list("test.lengths", config.test.lengths) if config.test.lengths else []
    if both := set(validated).intersection(map(experiment.task.length_drawn, tested)):
        raise InputError(
            f"validation.lengths and test.lengths both have the length {min(both)}. A setting "
            "that is chosen at a length cannot be tested there: leave it out of one of them."
        )


def _require_lengths_in_order(experiment: Experiment) -> None:
    data, longest = experiment.config.data, experiment.format.layout.max_length
    trained = max(experiment.data.space.widths)
    key = "format.operand_digits" if isinstance(experiment.format, Padded) else "format.max_length"
    if trained > longest and not data.ood_digits:
        raise InputError(f"The training length ({trained}) must be at most {key} ({longest}).")
    longer = {"ood_digits": data.ood_digits} if data.ood_digits else {}
    if data.priming_size:
        longer["priming_digits"] = data.priming_digits or data.ood_digits
    if (shortest := experiment.task.length_drawn(1)) > trained:
        raise InputError(f"data.digits must be at least {shortest}, this task's shortest length.")
    for name, length in longer.items():
        if (drawn := experiment.task.length_drawn(length)) <= trained < length:
            raise InputError(
                f"This task has no problem of length {length}, and those of {drawn} are trained "
                f"on. Raise data.{name}."
            )
        if not trained < length <= longest:
            raise InputError(
                f"data.{name} ({length}) must be above the training length ({trained}) and at most "
                f"{key} ({longest})." + " With 0 there is no OOD split." * (name == "ood_digits")
            )
