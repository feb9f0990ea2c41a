"""The one trainer: the host's side of a run, from its config to its result."""

import math
import time
from collections.abc import Mapping
from typing import Any

from ml_collections import ConfigDict

from arith_jax import checkpoints, devices, files
from arith_jax.data.encoding import encode
from arith_jax.data.splits import Splits
from arith_jax.early_stop import EarlyStop
from arith_jax.errors import InputError
from arith_jax.evals.lattice import Lattice
from arith_jax.evals.lengths import score_lengths
from arith_jax.evals.lengths_plan import LengthsPlan
from arith_jax.evals.splits import score_splits
from arith_jax.evals.subject import Subject
from arith_jax.evals.window import Window
from arith_jax.experiment import Experiment
from arith_jax.formats.padded import Padded
from arith_jax.predict import Predictor
from arith_jax.presets import resolve_config
from arith_jax.progress import progress_bar
from arith_jax.rundir import TRAINED, RunDirectory
from arith_jax.steps import Stepper, TrainState

_STEPS_PER_DISPATCH = 100


def train_run(
    config: files.PathLike | ConfigDict,
    workdir: files.PathLike,
    overrides: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """Trains a model, or resumes the same run, and returns what `arith-jax train --json` prints.

    Args:
        config: A preset's name, a config file, or a config made from `default_config()`.
        workdir: A new or empty directory, or one that holds this run.
        overrides: Config keys to change, such as `{"seed": 1, "model.dropout": 0.0}`.
    """
    experiment = Experiment.from_config(resolve_config(config, overrides))
    settings = experiment.config
    check_trainable(experiment)
    splits = experiment.splits
    early_stop = EarlyStop(experiment) if settings.early_stop.enabled else None
    run = RunDirectory.claim(workdir, settings, {"kind": TRAINED})

    if run.finished:
        result = files.read_json(run.result)
        resumed_from = result["step"]
    else:
        result, resumed_from = _Trainer(experiment, splits, early_stop, run).finish()
    if "lattice" in result:
        for key in ("directory", "figure"):
            result["lattice"][key] = str(run.path / result["lattice"][key])
    return {**result, "resumed_from": resumed_from, "workdir": str(run.path)}


def check_trainable(experiment: Experiment) -> None:
    config, longest = experiment.config, experiment.format.layout.max_length
    trained = max(experiment.space.widths)
    if not trained < config.data.ood_digits <= longest:
        key = "operand_digits" if isinstance(experiment.format, Padded) else "max_length"
        raise InputError(
            f"data.ood_digits ({config.data.ood_digits}) must be above the training length "
            f"({trained}) and at most format.{key} ({longest})."
        )
    LengthsPlan.from_config(experiment)
    if config.early_stop.enabled:
        experiment.rule()
    if config.lattice_sample:
        side = range(10**config.data.ood_digits)
        Window.checked(side, side, experiment.format)


class _Trainer:
    def __init__(
        self,
        experiment: Experiment,
        splits: Splits,
        early_stop: EarlyStop | None,
        run: RunDirectory,
    ) -> None:
        self._early_stop = early_stop
        self._config = experiment.config
        self._splits = splits
        self._run = run
        self._stepper = Stepper(experiment, encode(experiment.format, splits.d1))
        self._predictor = Predictor(experiment)

    def finish(self) -> tuple[dict[str, Any], int]:
        """Trains to the last step and stores the result. Also gives the step it started from."""
        config, started = self._config, time.perf_counter()
        state, first = self._latest_state()
        state, step = self._train(state, first)
        result: dict[str, Any] = {
            "step": step,
            "loss": float(state.loss),
            **score_splits(self._predictor, state.params, self._splits),
            "seconds": time.perf_counter() - started,
            "timed_from": first,
            "platform": devices.describe(),
        }
        if self._early_stop:
            last = self._run.read_metrics()[-1]
            result["early_stop"] = {key: last[key] for key in ("validation_accuracy", "invariance")}
            result["early_stop"]["steps_saved"] = config.steps - step
        subject = Subject(self._run, self._predictor, state.params, step)
        if config.lattice_sample:
            result["lattice"] = self._sample_lattice(subject)
        if plan := LengthsPlan.from_config(self._predictor.experiment):
            scored = score_lengths(subject, plan)
            result["lengths"] = {key: scored[key] for key in ("alphas", "accuracy", "carries")}
        files.write_json(self._run.result, result)
        return files.read_json(self._run.result), first

    def _latest_state(self) -> tuple[TrainState, int]:
        saved = checkpoints.saved_steps(self._run.checkpoints)
        if not saved:
            state = self._stepper.initial_state()
            if self._config.steps == 0:
                state = self._stepper.with_first_loss(state)
            self._run.drop_metrics_after(-1)
            self._measure(state, 0)
            self._save(state, 0)
            return state, 0
        like = self._stepper.blank_state()
        params, training = (
            checkpoints.restore(self._run.checkpoints, saved[-1], name, tree)
            for name, tree in _items(like).items()
        )
        self._run.drop_metrics_after(saved[-1])
        return TrainState(params, steps=training.pop("count"), **training), saved[-1]

    def _train(self, state: TrainState, step: int) -> tuple[TrainState, int]:
        config = self._config
        periods = _STEPS_PER_DISPATCH, config.eval_every, config.checkpoint_every
        placed = self._stepper.place(state)
        shown: dict[str, str] = {}
        with progress_bar("training", config.steps, "steps", step) as bar:
            while step < config.steps and not self._formed():
                stop = min(config.steps, *((step // period + 1) * period for period in periods))
                placed = self._stepper.advance(placed, step, stop)
                state = self._stepper.fetch(placed)
                if not math.isfinite(state.loss):
                    raise InputError(
                        f"The loss became {state.loss} by step {stop}. Earlier checkpoints stand; "
                        "try a lower optimizer.learning_rate in a new work directory."
                    )
                if stop % config.eval_every == 0 or stop == config.steps:
                    shown["D2"] = f"{self._measure(state, stop)['id_accuracy']:.1%}"
                # Saved after the metrics, so that a checkpoint implies every row up to it.
                if stop % config.checkpoint_every == 0 or stop == config.steps or self._formed():
                    self._save(state, stop)
                bar.set_postfix(loss=f"{state.loss:.4f}", **shown, refresh=False)
                bar.update(stop - step)
                step = stop
        return state, step

    def _formed(self) -> bool:
        """It reads the stored metrics, so that a resumed run stops where it would have."""
        return self._early_stop is not None and self._early_stop.passed(
            self._run.read_metrics()[-1]
        )

    def _measure(self, state: TrainState, step: int) -> dict[str, float]:
        """No score on D1, D2 or D3 decides anything about the run."""
        limit = self._config.eval_examples
        scores = score_splits(self._predictor, state.params, self._splits, limit)
        if self._early_stop:
            scores |= self._early_stop.measure(self._predictor, state.params)
        loss = float(state.loss) if step else None
        self._run.append_metrics({"step": step, "loss": loss, **scores})
        return scores

    def _save(self, state: TrainState, step: int) -> None:
        checkpoints.save(self._run.checkpoints, step, **_items(state))

    def _sample_lattice(self, subject: Subject) -> dict[str, Any]:
        config = self._config
        side = range(10**config.data.ood_digits)
        lattice = Lattice(subject)
        summary = lattice.score_sample(side, side, config.lattice_sample, config.seed).to_dict()
        del summary["exceptions"]
        for key in ("directory", "figure"):
            summary[key] = files.local_path(summary[key]).relative_to(self._run.path).as_posix()
        return summary


def _items(state: TrainState) -> dict[str, Any]:
    """What a checkpoint holds."""
    training = {"count": state.steps, "mu": state.mu, "nu": state.nu, "loss": state.loss}
    return {"params": state.params, "training": training}
