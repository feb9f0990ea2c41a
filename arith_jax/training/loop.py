"""The host's training loop, which trains a group of runs. A lone run is a group of one."""

import dataclasses
import functools
import time
from collections.abc import Sequence

from arith_jax.inference.predict import Predictor
from arith_jax.runtime import hosts, interrupts, tuning
from arith_jax.runtime.progress import progress_bar
from arith_jax.training.dispatch import Dispatcher
from arith_jax.training.programs import Programs
from arith_jax.training.run_state import RunState


def train(runs: Sequence[RunState], programs: Programs) -> None:
    """Trains a group of runs to the end, and sets each run's `result` or `error`.

    A run that fails with an `InputError` does not stop the others.
    """
    started, optimizer = time.perf_counter(), runs[0].plan.optimizer
    predictor = dataclasses.replace(Predictor.of(runs[0].experiment, {}), batcher=programs.scoring)
    for run in runs:
        with run.keeping_errors():
            run.resume(optimizer)
            if run.starts_round:
                run.label_round(run.held, predictor)

    members = [run for run in runs if run.is_training]
    if members:
        dispatcher = Dispatcher(
            optimizer, [x.experiment for x in members], [x.feed for x in members], programs.training
        )
        dispatcher.prepare([x.step for x in members], 1)  # It compiles while step 0 is measured.
    for run in runs:
        if not run.error:
            with run.keeping_errors():
                run.begin(predictor)

    if any(run.is_training for run in members):
        _train_to_the_end(members, dispatcher, predictor)
    for run in runs:
        if not run.error:
            with run.keeping_errors():
                run.finish(predictor, started, len(runs))


def _train_to_the_end(
    runs: Sequence[RunState], dispatcher: Dispatcher, predictor: Predictor
) -> None:
    """Makes steps, takes measurements and saves checkpoints until no run is left in training.

    A run that has ended or failed stays in the compiled program, but its outputs are ignored.
    """
    placed = dispatcher.place([run.hand_over() for run in runs])
    experiment, stride, seconds = (
        runs[0].experiment,
        tuning.FIRST_DISPATCH,
        tuning.SECONDS_PER_DISPATCH,
    )
    if experiment.source.pretrained:
        seconds = tuning.SECONDS_PER_PRETRAINED_DISPATCH
    steps, first = experiment.config.steps, min(run.step for run in runs)
    with interrupts.deferred() as signal, progress_bar("training", steps, "steps", first) as bar:
        while active := {index: run for index, run in enumerate(runs) if run.is_training}:
            limits = (
                min(x.steps_to_next_record, dispatcher.max_steps(x.step)) for x in active.values()
            )
            count, started = min(stride, *limits), time.perf_counter()
            starts, sums = [x.step for x in runs], [x.open_losses[0] for x in runs]
            placed, healths = dispatcher.advance(placed, starts, count, sums)
            fitting = int(seconds * count / (time.perf_counter() - started))
            states = functools.cache(functools.partial(dispatcher.fetch, placed))

            for index, run in active.items():
                with run.keeping_errors():
                    run.count_steps(count, healths[index])
                    if run.due_to_measure:
                        run.measure(states()[index], predictor)
            signals, strides = zip(*hosts.gather([signal(), fitting]), strict=True)
            stride = max(1, min(tuning.MAX_STEPS_PER_DISPATCH, *strides))

            # Saved after the metrics, so that a checkpoint implies every row up to it.
            for index, run in active.items():
                if not run.error and (any(signals) or run.due_to_save):
                    with run.keeping_errors():
                        run.save(states()[index])
                        if run.starts_round and not any(signals):
                            run.label_round(states()[index], predictor)
            del states  # On a CPU they could keep the next dispatch from reusing their memory.

            index, shown = next(iter(active.items()))
            shown_figures = {"loss": f"{healths[index].loss:.4f}"}
            if (accuracy := shown.row.get("id_accuracy")) is not None:
                shown_figures["test"] = f"{accuracy:.1%}"
            if rounds := experiment.data.rounds.begun_by(shown.step):
                shown_figures["round"] = f"{rounds}/{experiment.data.rounds.count}"
            bar.set_postfix(shown_figures, refresh=False)
            bar.update(count)
            if any(signals):
                raise interrupts.Interrupted(max(signals), saved_step=shown.step)
