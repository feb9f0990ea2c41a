"""The one trainer: the host's side of a run, from its config to its result."""

import math
import time
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np
from ml_collections import ConfigDict

from arith_jax.config.model_source import source_of
from arith_jax.config.presets import resolve_config
from arith_jax.data.encoding import Examples
from arith_jax.errors import InputError
from arith_jax.evals.final import final_tests
from arith_jax.evals.lattice.window import Window
from arith_jax.evals.lengths_plan import LengthsPlan
from arith_jax.evals.splits import score_splits
from arith_jax.evals.subject import Subject
from arith_jax.experiment import Experiment
from arith_jax.formats.padded import Padded
from arith_jax.inference.predict import Predictor
from arith_jax.runtime import backend, hosts, interrupts, tuning
from arith_jax.runtime.progress import progress_bar
from arith_jax.served.client import Client, Replies
from arith_jax.storage import checkpoints, files, paths
from arith_jax.storage.rundir import TRAINED, RunDirectory
from arith_jax.training.early_stop import EarlyStop
from arith_jax.training.few_shot import count_requests_of_run, score_prompted
from arith_jax.training.state import TrainState, Updater
from arith_jax.training.steps import Stepper, pretrained_params
from arith_jax.types import Params, PathLike


def train_run(
    config: PathLike | ConfigDict,
    workdir: PathLike,
    overrides: Mapping[str, Any] | None = None,
    *,
    dry_run: bool = False,
) -> dict[str, Any]:
    """Trains a model, or resumes the same run, and returns what `arith-jax train --json` prints.

    Args:
        config: A preset's name, a config file, or a config made from `default_config()`.
        workdir: A new or empty directory, or one that holds this run.
        overrides: Config keys to change, such as `{"seed": 1, "model.dropout": 0.0}`.
        dry_run: For an endpoint: only counts the requests, and stores nothing.
    """
    settings = resolve_config(config, overrides)
    source_of(settings).check()  # Before any message could quote a URL that holds a key.
    run = RunDirectory(paths.path_of(workdir), settings, {"kind": TRAINED})
    experiment = Experiment.from_config(settings, run if hosts.on_lead(run.exists) else None)
    check_trainable(experiment)
    if dry_run:
        experiment.data.read_for_training()
        return count_requests_of_run(experiment, run)
    hosts.require_same("config", settings.to_dict())
    result = hosts.on_lead(lambda: _finished_result(run))
    if result is None:
        experiment.data.read_for_training()
        result, resumed_from = _finish(experiment, run)
    else:
        resumed_from = result["step"]
    if "lattice" in result:
        for key in ("directory", "figure"):
            result["lattice"][key] = str(run.path / result["lattice"][key])
    return {**result, "resumed_from": resumed_from, "workdir": str(run.path)}


def _finish(experiment: Experiment, run: RunDirectory) -> tuple[dict[str, Any], int]:
    """The result, and the step that it started from. Bad input shows before the run is created."""
    config, checkpoint = experiment.config, experiment.checkpoint
    early_stop = EarlyStop(experiment) if config.early_stop.enabled else None
    examples = None if config.few_shot else experiment.codec.encode(experiment.data.splits.train)
    pretrained = None
    if not experiment.source.has_weights:  # A client checks its extra and its environment.
        Client(config.endpoint, Replies(run.replies))
    if checkpoint:
        for problems in experiment.data.splits:
            experiment.codec.require_fitting(max(problems, key=lambda x: x.length))
        if not hosts.on_lead(lambda: checkpoints.saved_steps(run.checkpoints)):
            pretrained = pretrained_params(experiment)
    with run.writing():
        experiment.data.store(run.problems)
        if checkpoint:
            checkpoint.store(run.pretrained)
        if examples is None:
            return score_prompted(experiment, run, pretrained), 0
        return _Trainer(experiment, examples, early_stop, run).finish(pretrained)


def _finished_result(run: RunDirectory) -> dict[str, Any] | None:
    """None too if the last checkpoint is damaged, so that the run makes it again."""
    if not (run.exists() and run.finished):
        return None
    result = files.read_json(run.result)
    try:
        checkpoints.verify(run.checkpoints, result["step"])
    except checkpoints.DamagedError:
        return None
    return result


def check_trainable(experiment: Experiment) -> None:
    config, longest = experiment.config, experiment.format.layout.max_length
    trained = max(experiment.data.space.widths)
    if not trained < config.data.ood_digits <= longest:
        key = "operand_digits" if isinstance(experiment.format, Padded) else "max_length"
        raise InputError(
            f"data.ood_digits ({config.data.ood_digits}) must be above the training length "
            f"({trained}) and at most format.{key} ({longest})."
        )
    LengthsPlan.from_config(experiment)
    if config.optimizer.name != "adamw":
        Updater(experiment)
    if config.early_stop.enabled:
        experiment.data.rule()
    if config.lattice_sample:
        side = range(10**config.data.ood_digits)
        Window.checked(side, side, experiment.format)


class _Trainer:
    def __init__(
        self,
        experiment: Experiment,
        examples: Examples,
        early_stop: EarlyStop | None,
        run: RunDirectory,
    ) -> None:
        self._early_stop = early_stop
        self._config = experiment.config
        self._experiment = experiment
        self._last_row: dict[str, Any] = {}
        self._run = run
        self._stepper = Stepper(experiment, examples)
        self._predictor = Predictor.of(experiment, {})

    def finish(self, pretrained: Params | None) -> tuple[dict[str, Any], int]:
        """Trains to the last step and stores the result. Also gives the step it started from."""
        config, started = self._config, time.perf_counter()
        state, first = self._latest_state(pretrained)
        state, step = self._train(state, first)
        predictor = self._predictor.with_params(state.params)
        result: dict[str, Any] = {
            "step": step,
            "loss": float(state.loss),
            **score_splits(self._experiment, predictor),
            "seconds": time.perf_counter() - started,
            "timed_from": first,
            "platform": backend.describe(),
        }
        if self._early_stop:
            last = self._last_row
            result["early_stop"] = {key: last[key] for key in ("validation_accuracy", "invariance")}
            result["early_stop"]["steps_saved"] = config.steps - step
        result |= final_tests(Subject(self._run, self._experiment, predictor, step))
        return files.write_json(self._run.result, result), first

    def _latest_state(self, pretrained: Params | None) -> tuple[TrainState, int]:
        like = _items(self._stepper.updater.blank())
        step, items = checkpoints.restore_newest(self._run.checkpoints, **like) or (-1, {})
        hosts.require_same("newest checkpoint", step)
        self._last_row = hosts.on_lead(lambda: [{}, *self._run.keep_metrics_up_to(step)][-1])
        if items:
            loss = items["training"].pop("loss")
            return TrainState(items["params"], items["training"], loss), step
        state = self._stepper.initial_state(pretrained)
        if self._config.steps == 0:
            state = self._stepper.with_first_loss(state)
        self._measure(state, 0)
        self._save(state, 0)
        return state, 0

    def _train(self, state: TrainState, step: int) -> tuple[TrainState, int]:
        config, placed, stride = self._config, self._stepper.place(state), tuning.FIRST_DISPATCH
        seconds = tuning.SECONDS_PER_DISPATCH
        if self._experiment.source.pretrained:
            seconds = tuning.SECONDS_PER_PRETRAINED_DISPATCH
        periods = config.eval_every, config.checkpoint_every
        with (
            interrupts.deferred() as signal,
            progress_bar("training", config.steps, "steps", step) as bar,
        ):
            while step < config.steps and not self._formed():
                stop = min(config.steps, step + stride, *((step // x + 1) * x for x in periods))
                started = time.perf_counter()
                placed = self._stepper.advance(placed, step, stop)
                fitting = seconds * (stop - step) / (time.perf_counter() - started)
                state = _require_finite(self._stepper.fetch(placed), stop)
                if stop % config.eval_every == 0 or stop == config.steps:
                    self._measure(state, stop)
                signals, strides = zip(*hosts.gather([signal(), int(fitting)]), strict=True)
                stride = max(1, min(tuning.MOST_STEPS_PER_DISPATCH, *strides))
                # Saved after the metrics, so that a checkpoint implies every row up to it.
                last = stop == config.steps or self._formed() or any(signals)
                if last or stop % config.checkpoint_every == 0:
                    self._save(state, stop)
                accuracy = self._last_row.get("id_accuracy", math.nan)
                bar.set_postfix(loss=f"{state.loss:.4f}", test=f"{accuracy:.1%}", refresh=False)
                bar.update(stop - step)
                step = stop
                if any(signals):
                    raise interrupts.Interrupted(max(signals), saved_step=step)
        return state, step

    def _formed(self) -> bool:
        return self._early_stop is not None and self._early_stop.passed(self._last_row)

    def _measure(self, state: TrainState, step: int) -> None:
        """No score on a split decides anything about the run."""
        predictor, limit = self._predictor.with_params(state.params), self._config.eval_examples
        scores = score_splits(self._experiment, predictor, limit)
        if self._early_stop:
            scores |= self._early_stop.measure(predictor)
        loss = float(state.loss) if step else None
        self._last_row = {"step": step, "loss": loss, **scores}
        hosts.on_lead(lambda: self._run.append_metrics(self._last_row))

    def _save(self, state: TrainState, step: int) -> None:
        hosts.on_lead(lambda: checkpoints.save(self._run.checkpoints, step, **_items(state)))


def _require_finite(state: TrainState, step: int) -> TrainState:
    if not all(np.isfinite(x).all() for x in jax.tree.leaves((state.params, state.loss))):
        what = "weights overflowed" if math.isfinite(state.loss) else f"loss became {state.loss}"
        raise InputError(
            f"The {what} by step {step}. Earlier checkpoints stand; try a lower "
            "optimizer.learning_rate in a new work directory."
        )
    return state


def _items(state: TrainState) -> dict[str, Any]:
    """What a checkpoint holds."""
    return {"params": state.params, "training": {**state.optimizer, "loss": state.loss}}
