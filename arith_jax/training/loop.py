"""The one training loop. A run that trains alone is a group of one."""

import functools
import math
import time
from collections.abc import Callable, Iterable, Sequence

from arith_jax.errors import InputError
from arith_jax.inference.predict import Predictor
from arith_jax.runtime import hosts, interrupts, tuning
from arith_jax.runtime.progress import progress_bar
from arith_jax.training.dispatch import Dispatcher, Health
from arith_jax.training.run_state import RunState
from arith_jax.training.state import Optimizer, TrainState

_States = Callable[[], dict[int, TrainState]]
"""Fetches the runs' states from the devices, the first time that it is called."""


class Trainer:
    """Gives each trainee its `result`, or its `error`. One that fails does not stop the others."""

    def __init__(self, trainees: Sequence[RunState]) -> None:
        self._trainees, self._experiment = trainees, trainees[0].experiment
        self._optimizer = Optimizer(self._experiment)
        self._predictor = Predictor.of(self._experiment, {})
        self._states: dict[int, TrainState] = {}
        """Of each run that is about to start, or has ended."""

    def run(self) -> None:
        started, everyone = time.perf_counter(), range(len(self._trainees))

        def resume(index: int, trainee: RunState) -> None:
            self._states[index] = trainee.resume(self._optimizer)

        def begin(index: int, trainee: RunState) -> None:
            trainee.begin(self._states[index], self._predictor)

        def finish(index: int, trainee: RunState) -> None:
            trainee.finish(self._states.pop(index), self._predictor, started, len(everyone))

        self._each(everyone, resume)
        members = self._running(everyone)
        dispatcher = self._prepared(members) if members else None
        self._each(everyone, begin)  # Meanwhile the training step compiles.
        if dispatcher and self._running(members):
            self._train(dispatcher, members)
        self._each(everyone, finish)

    def _prepared(self, members: list[int]) -> Dispatcher:
        trainees = [self._trainees[index] for index in members]
        dispatcher = Dispatcher(
            self._optimizer, [x.experiment for x in trainees], [x.feed for x in trainees]
        )
        dispatcher.prepare([x.step for x in trainees], 1)
        return dispatcher

    def _train(self, dispatcher: Dispatcher, members: list[int]) -> None:
        """Trains the runs to their ends. One that has ended or failed keeps its place, ignored."""
        trainees = [self._trainees[index] for index in members]
        placed = dispatcher.place([self._states[index] for index in members])
        for index in self._running(members):
            del self._states[index]
        stride, seconds = tuning.FIRST_DISPATCH, tuning.SECONDS_PER_DISPATCH
        if self._experiment.source.pretrained:
            seconds = tuning.SECONDS_PER_PRETRAINED_DISPATCH
        steps, first = self._experiment.config.steps, min(x.step for x in trainees)
        with (
            interrupts.deferred() as signal,
            progress_bar("training", steps, "steps", first) as bar,
        ):
            while running := self._running(members):
                active = [self._trainees[index] for index in running]
                count = min(
                    min(x.steps_to_next_record, dispatcher.max_steps(x.step), stride)
                    for x in active
                )
                started = time.perf_counter()
                placed, healths = dispatcher.advance(placed, [x.step for x in trainees], count)
                fitting = int(seconds * count / (time.perf_counter() - started))
                health = dict(zip(members, healths, strict=True))
                states = functools.cache(functools.partial(_fetch, dispatcher, placed, members))
                self._measure(running, count, health, states)
                signals, strides = zip(*hosts.gather([signal(), fitting]), strict=True)
                stride = max(1, min(tuning.MAX_STEPS_PER_DISPATCH, *strides))
                # Saved after the metrics, so that a checkpoint implies every row up to it.
                self._save(running, any(signals), states)
                del states  # On a CPU they could keep the next dispatch from reusing their memory.

                shown = active[0]
                accuracy, loss = shown.row.get("id_accuracy", math.nan), health[running[0]].loss
                bar.set_postfix(loss=f"{loss:.4f}", test=f"{accuracy:.1%}", refresh=False)
                bar.update(count)
                if any(signals):
                    raise interrupts.Interrupted(max(signals), saved_step=shown.step)

    def _measure(
        self, running: list[int], count: int, health: dict[int, Health], states: _States
    ) -> None:
        def measure(index: int, trainee: RunState) -> None:
            trainee.count_steps(count, health[index])
            if trainee.due_to_measure:
                trainee.measure(states()[index], self._predictor)

        self._each(running, measure)

    def _save(self, running: list[int], interrupted: bool, states: _States) -> None:
        def save(index: int, trainee: RunState) -> None:
            if interrupted or trainee.due_to_save:
                trainee.save(states()[index])
            if trainee.at_end:
                self._states[index] = states()[index]

        self._each(running, save)

    def _running(self, indices: Iterable[int]) -> list[int]:
        return [i for i in indices if not (self._trainees[i].error or self._trainees[i].at_end)]

    def _each(self, indices: Iterable[int], work: Callable[[int, RunState], None]) -> None:
        for index in indices:
            trainee = self._trainees[index]
            try:
                if trainee.error is None:
                    work(index, trainee)
            except InputError as error:
                trainee.error = error


def _fetch(dispatcher: Dispatcher, placed: TrainState, members: list[int]) -> dict[int, TrainState]:
    return dict(zip(members, dispatcher.fetch(placed), strict=True))
