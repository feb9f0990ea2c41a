"""The host's side of one run in training: its measurements, checkpoints and result."""

import contextlib
import copy
import dataclasses
import functools
import math
import time
from collections.abc import Callable, Iterator
from typing import Any

from arith_jax.errors import DivergedError, InputError
from arith_jax.evals.loaded_model import LoadedModel
from arith_jax.evals.splits import score_splits
from arith_jax.experiment import Experiment
from arith_jax.inference.predict import Predictor
from arith_jax.runtime import backend, hosts
from arith_jax.storage import checkpoints
from arith_jax.storage.rundir import RunDirectory
from arith_jax.training.dispatch import Dispatcher
from arith_jax.training.early_stop import EarlyStop
from arith_jax.training.feeds import Feed, RoundFeed
from arith_jax.training.plan import Plan
from arith_jax.training.state import Optimizer, TrainState
from arith_jax.training.step import Health
from arith_jax.training.teacher import Teacher
from arith_jax.training.watch import Watch, is_measured, next_measurement
from arith_jax.types import Params

_LISTS_OF_PROBLEMS = "problems", "unrecorded", "held_out"


@dataclasses.dataclass
class RunState:
    """Tracks one run in training, whether it trains alone or in a group."""

    experiment: Experiment
    run: RunDirectory
    plan: Plan
    feed: Feed
    early_stop: EarlyStop | None
    first_weights: Params | None
    """The inherited or pretrained weights that a new run starts from, or None for random ones."""
    on_metrics: Callable[[dict[str, Any]], Any] | None = None
    step: int = 0
    first_step: int = 0
    """The step from which this call resumed the run. It is 0 for a new run."""
    is_new: bool = False
    """Whether the run had no checkpoint, so that step 0 must be measured and saved."""
    held: TrainState | None = None
    """The host's copy of the weights and the optimizer's state.

    It is set before training starts and after the last step, and is None in between.
    """
    gradient_norm: float | None = None
    learning_rate: float | None = None
    losses: tuple[float, int] = 0.0, 0
    """The sum and the number of the losses that the next row of metrics averages as `mean_loss`."""
    row: dict[str, Any] = dataclasses.field(default_factory=dict)
    """The latest row of the run's metrics."""
    result: dict[str, Any] = dataclasses.field(default_factory=dict)
    error: Exception | None = None

    @property
    def at_end(self) -> bool:
        stopped = self.early_stop is not None and self.early_stop.passed(self.row)
        return stopped or self.step >= self.experiment.config.steps

    @property
    def is_training(self) -> bool:
        return not (self.error or self.at_end)

    @property
    def steps_to_next_record(self) -> int:
        config = self.experiment.config
        saving = config.checkpoint_every - self.step % config.checkpoint_every
        return min(saving, min(config.steps, next_measurement(config, self.step)) - self.step)

    @property
    def due_to_measure(self) -> bool:
        return is_measured(self.experiment.config, self.step)

    @property
    def open_losses(self) -> tuple[float, int]:
        """Returns the sum and the number of losses to which the next step adds its own.

        Both restart from 0 after a scheduled measurement. The extra measurement at a run's last
        step does not restart them, since a longer run would not have that measurement.
        """
        closed = self.step and next_measurement(self.experiment.config, self.step - 1) == self.step
        return (0.0, 0) if closed else self.losses

    @functools.cached_property
    def _watch(self) -> Watch:
        return Watch(self.experiment)

    @functools.cached_property
    def _teacher(self) -> Teacher | None:
        if not (self.plan.labeller and isinstance(self.feed, RoundFeed)):
            return None
        return Teacher(self.experiment, self.run, self.plan.labeller, self.feed)

    @property
    def starts_round(self) -> bool:
        return self.is_training and self.experiment.data.rounds.starts_at(self.step)

    @property
    def due_to_save(self) -> bool:
        regular = self.step % self.experiment.config.checkpoint_every == 0
        return regular or self.starts_round or self.at_end

    @contextlib.contextmanager
    def keeping_errors(self) -> Iterator[None]:
        """Stores an `InputError` in the run's `error`, so that the rest of its group trains on."""
        try:
            yield
        except InputError as error:
            self.error = error

    def resume(self, optimizer: Optimizer) -> None:
        """Restores the newest checkpoint into `held`, or builds a new run's initial state there.

        Rows of metrics that come after the checkpoint are deleted.
        """
        like = _items(optimizer.blank())
        step, items = checkpoints.restore_newest(self.run.checkpoints, **like) or (-1, {})
        hosts.require_same("newest checkpoint", step)

        def wanted(at: int) -> bool:  # A run that was made longer has a row at its earlier end.
            return at <= step and is_measured(self.experiment.config, at)

        self.row = hosts.on_lead(lambda: [{}, *self.run.keep_metrics(wanted)][-1])
        if items:
            self.step = self.first_step = step
            if self._teacher and not self.at_end:
                self._teacher.resume(step)
            # A checkpoint without this note leaves its next row's mean unknown.
            notes = checkpoints.read_notes(self.run.checkpoints, step)
            total, count = notes.get("losses", ("nan" if step else 0, 0))
            self.losses, loss = (float(total), count), items["training"].pop("loss")
            self.held = TrainState(items["params"], items["training"], loss)
            return
        state = optimizer.first_state(self.experiment, self.first_weights)
        if self.experiment.config.steps == 0:  # Its loss is that of the first batch.
            dispatcher = Dispatcher(optimizer, [self.experiment], [self.feed])
            state = state._replace(
                loss=dispatcher.advance(dispatcher.place([state]), [0], 1)[1][0].loss
            )
        self.is_new, self.held = True, state

    def begin(self, predictor: Predictor) -> None:
        """Measures and saves step 0 of a new run.

        A resumed run is measured again if the row of metrics that its early stop needs is lost.
        """
        lost = self.early_stop and self.due_to_measure and self.row.get("step") != self.step
        assert self.held is not None
        if self.is_new or lost:
            self.measure(self.held, predictor)
        if self.is_new:
            self.save(self.held)

    def label_round(self, state: TrainState | None, predictor: Predictor) -> None:
        """Labels the round that starts at this step, with this state's weights."""
        assert self._teacher is not None
        assert state is not None
        self._teacher.teach(self.step, predictor.with_params(state.params))

    def hand_over(self) -> TrainState:
        """Returns the held state, for the caller to place on the devices.

        `held` is cleared, unless the run has already ended.
        """
        state, self.held = self.held, None if self.is_training else self.held
        assert state is not None
        return state

    def count_steps(self, count: int, health: Health) -> None:
        """Advances the run by `count` steps, and records their `health`.

        Raises `DivergedError`, an `InputError`, if the loss or any weight is not finite.
        """
        self.losses = float(health.loss_sum), self.open_losses[1] + count
        self.step, self.gradient_norm = self.step + count, float(health.gradient_norm)
        self.learning_rate = float(health.learning_rate)
        if not health.finite:
            loss = float(health.loss)
            what = "weights overflowed" if math.isfinite(loss) else f"loss became {loss}"
            raise DivergedError(
                f"The {what} by step {self.step}. Earlier checkpoints stand; try a lower "
                "optimizer.learning_rate in a new work directory."
            )

    def measure(self, state: TrainState, predictor: Predictor) -> None:
        """Measures the weights of `state`, and appends the resulting row to the run's metrics."""
        predictor = predictor.with_params(state.params)
        scores = self._watch.measure(predictor, self.step, self.learning_rate)
        scores |= {"gradient_norm": self.gradient_norm}
        if self.early_stop:
            scores |= self.early_stop.measure(predictor)
        if self._teacher:
            scores |= self._teacher.measure(self.step, predictor)
        total, count = self.losses
        scores["mean_loss"] = total / count if count and math.isfinite(total) else None
        self.row = {"step": self.step, "loss": float(state.loss) if self.step else None, **scores}
        hosts.on_lead(lambda: self.run.append_metrics(self.row))
        if self.on_metrics and hosts.leads():
            self.on_metrics(copy.deepcopy(self.row))

    def save(self, state: TrainState) -> None:
        """Writes a checkpoint. At the last step, it also keeps the state in `held` for `finish`."""
        if self.at_end:
            self.held = state
        notes = {"losses": [repr(self.losses[0]), self.losses[1]]}  # JSON has no NaN.
        items = _items(state)
        hosts.on_lead(lambda: checkpoints.save(self.run.checkpoints, self.step, notes, **items))

    def finish(self, predictor: Predictor, started: float, group: int) -> None:
        """Scores the whole splits, runs the final tests and stores the result."""
        state, self.held = self.held, None
        assert state is not None
        predictor = predictor.with_params(state.params)
        result: dict[str, Any] = {
            "step": self.step,
            "loss": float(state.loss),
            **score_splits(self.experiment, predictor, self.step),
            "parameters": self.experiment.parameter_count,
            **self.experiment.data.exposure(self.step)._asdict(),
            "seconds": time.perf_counter() - started,
            "timed_from": self.first_step,
            "platform": backend.describe(),
            **({"group": group} if group > 1 else {}),
        }
        if self.experiment.config.data.curriculum:
            result["curriculum_length"] = self.experiment.data.longest_by(self.step)
        if self.early_stop:
            measured = {key: self.row[key] for key in ("validation_accuracy", "invariance")}
            saved = self.experiment.config.steps - self.step
            result["early_stop"] = measured | {"steps_saved": saved}
        if earlier := self.experiment.data.earlier:
            source = {key: x for key, x in earlier.items() if key not in _LISTS_OF_PROBLEMS}
            result["init_from"] = source | self.experiment.data.changes_to_tests
        if self._teacher:
            result |= self._teacher.finish()
        loaded = LoadedModel(self.experiment, predictor, self.run, self.step)
        result |= self.plan.final_tests.run(loaded) | {"identity": loaded.identity}
        self.result = self.run.store_result(result)


def _items(state: TrainState) -> dict[str, Any]:
    """Arranges a state as the two items of a checkpoint, `params` and `training`."""
    return {"params": state.params, "training": {**state.optimizer, "loss": state.loss}}
