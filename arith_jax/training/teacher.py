"""Conducts one run's rounds of self-training.

A round's labelled examples are its lesson. Each lesson is stored, fed to training and reported on.
"""

import functools
import zipfile
import zlib
from typing import Any

from arith_jax.data.encoding import Examples
from arith_jax.errors import InputError
from arith_jax.evals.final import FinalTests
from arith_jax.experiment import Experiment
from arith_jax.inference.predict import Predictor
from arith_jax.runtime import hosts
from arith_jax.storage import files
from arith_jax.storage.paths import Path
from arith_jax.storage.rundir import RunDirectory
from arith_jax.tasks.base import Problem
from arith_jax.training.feeds import RoundFeed
from arith_jax.training.labelling import Labeller, Lesson


class Teacher:
    """Labels, stores and measures the self-training rounds of one run.

    A round is labelled after the checkpoint at its start has been saved, so a run that is killed
    and resumed produces the same labels.
    """

    def __init__(
        self, experiment: Experiment, run: RunDirectory, labeller: Labeller, feed: RoundFeed
    ) -> None:
        self._experiment, self._run, self._labeller, self._feed = experiment, run, labeller, feed
        self._rounds = experiment.data.rounds
        self._records: list[dict[str, Any]] = [{}]
        """The labelling statistics of each round so far, by round number. Round 0 has none."""

    def resume(self, step: int) -> None:
        """Reloads the stored lessons of all rounds that the weights at `step` have trained on."""
        for number in range(1, self._rounds.begun_by(step) + 1):
            self._add(self._read(number))

    def teach(self, step: int, predictor: Predictor) -> None:
        """Labels the round that starts at `step`, adds its lesson to the feed and stores it."""
        number = self._rounds.of_step(step)
        self._add(lesson := self._labeller.lesson(number, predictor))
        arrays = dict(zip(("prompts", "targets", "loss_mask"), lesson.examples, strict=True))
        files.write_arrays(self._path(number, ".npz"), arrays)
        files.write_json(self._path(number, ".json"), lesson.record)

    def measure(self, step: int, predictor: Predictor) -> dict[str, Any]:
        """Returns the metrics of the round that ends at `step`, or an empty dict if none does."""
        if not (self._rounds.starts_at(step) or step == self._experiment.config.steps):
            return {}
        number = self._rounds.begun_by(step)
        by_length = {
            str(length): sum(x.correct for x in predictor.complete(problems)) / len(problems)
            for length, problems in self._tested.items()
        }
        return {
            "round": number,
            "frontier": self._rounds.frontier(number),
            **self._records[number],
            "accuracy_by_length": by_length,
            "uses_truth": self._uses_truth,
        }

    def finish(self) -> dict[str, Any]:
        """Draws `rounds.png`, and returns the keys `rounds` and `uses_truth` for the result."""
        from arith_jax.plots.rounds import draw_rounds  # matplotlib is slow to import.

        # A run that was made longer has measured one round twice. The later row stands.
        measured = hosts.on_lead(self._run.read_metrics)
        rows = list({row["round"]: row for row in measured if "round" in row}.values())
        for row in rows:
            del row["format_version"]
        if self._tested and rows:  # The metrics may have been lost.
            draw_rounds(rows, self._run.rounds / "rounds.png")
        return {"rounds": rows, "uses_truth": self._uses_truth}

    @functools.cached_property
    def _tested(self) -> dict[int, list[Problem]]:
        """Returns up to `eval_examples` test problems for each of `test.lengths`.

        The problems are drawn so as to avoid all that the run trains on, in any of its rounds.
        """
        experiment, config = self._experiment, self._experiment.config
        if not (plan := FinalTests.of(experiment).lengths):
            return {}
        plan = plan.for_run(experiment)
        seen = experiment.data.seen_by(config.steps).problems
        drawn = {x: plan.draw(experiment.task, x, plan.alphas[0], seen) for x in plan.lengths}
        return {
            length: problems[: config.eval_examples]
            for length, problems in drawn.items()
            if problems
        }

    @functools.cached_property
    def _uses_truth(self) -> str:
        """Lists, in words, every way in which true answers can influence the rounds.

        The string is empty if there is no such way.
        """
        experiment, options = self._experiment, self._experiment.config.rounds
        by_model = options.labels == "model"
        ways = {
            "true labels": not by_model,
            "the filter correct": by_model and options.filter == "correct",
            f"perhaps the filter {options.filter}": by_model and ":" in options.filter,
            "the environment's replies": experiment.format.environment.replies,
            "priming": experiment.config.data.priming_size,
            "perhaps the first weights": experiment.data.inherits_longer,
        }
        return ", ".join(filter(ways.get, ways))

    def _add(self, lesson: Lesson) -> None:
        self._feed.lessons.append(lesson.examples)
        self._records.append(lesson.record)

    def _read(self, number: int) -> Lesson:
        try:
            arrays = files.read_arrays(self._path(number, ".npz"))
            examples = Examples(arrays["prompts"], arrays["targets"], arrays["loss_mask"])
            return Lesson(examples, files.read_json(self._path(number, ".json")))
        except (OSError, EOFError, KeyError, ValueError, zipfile.BadZipFile, zlib.error) as error:
            options = self._experiment.config.rounds
            start = options.first_step + (number - 1) * options.every
            raise InputError(
                f"The labels of round {number} in {self._run.rounds} are lost or damaged. Restore "
                f"them, or move the checkpoints after step {start:,} away to go on from there."
            ) from error

    def _path(self, number: int, suffix: str) -> Path:
        return self._run.rounds / f"{number}{suffix}"
