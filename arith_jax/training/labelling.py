"""Turns the problems of a self-training round into training examples.

The model answers the problems, and a filter chooses which of its outputs to train on.
"""

import collections
import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from arith_jax.data.encoding import Examples, examples_of, ids_of
from arith_jax.envs.base import Environment
from arith_jax.errors import InputError
from arith_jax.experiment import Experiment
from arith_jax.formats.base import Writer
from arith_jax.formats.blind import BlindOutlines
from arith_jax.inference.completion import Completion
from arith_jax.inference.filters import Sample, filter_of
from arith_jax.inference.predict import Predictor
from arith_jax.inference.sampling import Sampling
from arith_jax.inference.trace import chosen_by_the_model
from arith_jax.runtime import devices
from arith_jax.tasks.base import Problem


class Lesson(NamedTuple):
    """Holds the examples that a round adds to training, and statistics on their labelling."""

    examples: Examples
    record: dict[str, Any]


class Labeller:
    """Makes each round's `Lesson`. The constructor checks the config keys under `rounds`."""

    def __init__(self, experiment: Experiment) -> None:
        self._experiment, self._options = experiment, experiment.config.rounds
        rounds, self._format = experiment.data.rounds, experiment.format
        _require_possible(experiment)
        self._filter = filter_of(experiment.config, self._format)
        self._outlines = BlindOutlines(self._format, rounds.labelled_length)
        self._sampling(0).require_memory(self._options.problems, rounds.frontier(rounds.count))

    def lesson(self, number: int, predictor: Predictor) -> Lesson:
        """Labels the problems of round `number`, and returns the round's `Lesson`.

        Raises `InputError` if the round has no problems, or if the filter keeps no output.
        """
        if not (problems := self._experiment.data.of_round(number)):
            raise InputError(f"Round {number} found no problem that tests can do without.")
        if self._options.labels == "true":
            shares = {"kept_share": 1.0, "right_share": 1.0}
            examples = self._experiment.codec.encode(problems)
            return Lesson(examples, {"samples": len(problems), **shares})

        outlines = list(map(self._outlines.outline, problems))
        drawn = predictor.sample(problems, self._sampling(number), outlines)
        pairs = [(x, done) for x, some in zip(problems, drawn, strict=True) for done in some]
        samples = [Sample(problem, done.output, done.answer) for problem, done in pairs]
        behind = dict(zip(map(id, samples), pairs, strict=True))
        chosen = (behind[id(sample)] for sample in self._filter(samples))
        if not (kept := [pair for pair in chosen if pair[1].text(self._format)]):
            raise InputError(self._nothing_kept(number, samples))
        lengths = collections.Counter(len(x.output) for x in samples)
        record = {
            "samples": len(samples),
            "kept_share": len(kept) / len(samples),
            "right_share": self._right_share(kept),
            "right_share_unfiltered": self._right_share(pairs),
            "output_lengths": {str(length): lengths[length] for length in sorted(lengths)},
        }
        return Lesson(self._examples(kept), record)

    def _sampling(self, number: int) -> Sampling:
        """Returns a round's sampling settings, with a seed unique to the round and run seed."""
        seed = self._experiment.config.seed + (number << 32)
        return Sampling(self._options.samples, self._options.temperature, seed)

    def _examples(self, pairs: Sequence[tuple[Problem, Completion]]) -> Examples:
        """Encodes the model's outputs as training examples, token for token.

        Tokens that an environment wrote carry no loss.
        """
        text_format, outputs = self._format, iter([done for _, done in pairs])

        def spell(problem: Problem) -> list[tuple[Writer, list[int]]]:
            texts = text_format.outline(problem).prompt, next(outputs).text(text_format)
            prompt, output = (ids_of(text, text_format.ids) for text in texts)
            return [(Writer.PROMPT, prompt), (Writer.MODEL, output)]

        examples = examples_of([problem for problem, _ in pairs], spell)
        return examples._replace(loss_mask_NxT=_by_model(text_format.environment, examples))

    def _right_share(self, pairs: Sequence[tuple[Problem, Completion]]) -> float:
        """Returns the share of the outputs that match the true answer exactly.

        The share is only reported. It has no effect on training.
        """
        wanted = functools.cache(lambda problem: self._format.outline(problem).wanted)
        return sum(done._replace(wanted=wanted(x)).correct for x, done in pairs) / len(pairs)

    def _nothing_kept(self, number: int, samples: Sequence[Sample]) -> str:
        length, answers = (
            max(x.problem.length for x in samples),
            sum(x.answer is not None for x in samples),
        )
        return (
            f"Round {number} has nothing to train on: at length {length}, the filter "
            f"{self._options.filter} kept none of {len(samples):,} samples, of which {answers:,} "
            "ended with an answer. The checkpoints stand. In a new work directory, try a later "
            "rounds.first_step, a lower rounds.growth or another filter."
        )


def _by_model(environment: Environment, examples: Examples) -> np.ndarray:
    """Tells for each target token (NxT) whether the model wrote it, and not its environment."""
    if not environment.writes:
        return examples.loss_mask_NxT
    chosen = functools.partial(chosen_by_the_model, environment)
    chosen_TxN = devices.run_once(chosen, examples.prompts_NxP.T, examples.targets_NxT.T)
    return examples.loss_mask_NxT & np.asarray(chosen_TxN).T


def _require_possible(experiment: Experiment) -> None:
    experiment.source.require_symbols("Training in rounds")
    config, rounds = experiment.config, experiment.data.rounds
    frontier, longest = rounds.frontier(rounds.count), experiment.format.layout.max_length
    if config.rounds.samples > 1 and not config.rounds.temperature:
        raise InputError("At rounds.temperature 0 all samples are alike. Raise it, or draw one.")
    if frontier > longest:
        raise InputError(
            f"The {rounds.count:,} rounds reach length {frontier:,}, and the format writes at most "
            f"{longest:,}. Raise format.max_length, or lower steps or rounds.growth."
        )
    if 0 < config.data.ood_digits <= frontier:
        raise InputError(
            f"The rounds reach length {frontier:,}, so data.ood_digits must be above that, or 0."
        )
