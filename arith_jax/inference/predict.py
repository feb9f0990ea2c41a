"""Runs the generation loop on any number of prompts, across all workers."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import jax
import numpy as np

from arith_jax.data.encoding import Codec, require_within_limit, symbols_of
from arith_jax.envs.output_tape import output_tape
from arith_jax.experiment import Experiment
from arith_jax.formats.base import Outline, without_end
from arith_jax.inference import spot_check
from arith_jax.inference.batching import Batcher, Weights
from arith_jax.inference.completion import Completion
from arith_jax.inference.decode import NOT_FINITE, OUT_OF_POSITIONS, Generator, Rollouts
from arith_jax.inference.policy import ModelPolicy, Policy
from arith_jax.inference.sampling import GREEDY, Sampling
from arith_jax.inference.spot_check import SpotCheck
from arith_jax.inference.tagging import TaggingPolicy
from arith_jax.models.decoder import Shared
from arith_jax.tasks.base import Problem
from arith_jax.types import NO_TOKEN, Params


class DecodingJob(NamedTuple):
    """Holds encoded problems, with the generator and the batch size that will decode them."""

    generator: Generator
    batch: int
    rows: tuple[Any, ...]
    """The arguments of `Generator.roll_out` after the weights, each with the examples first."""
    outlines: Sequence[Outline] = ()


@dataclasses.dataclass(frozen=True)
class Predictor:
    """Answers problems by running the generation loop in this process, as an `Answerer`.

    It compiles each program once.
    """

    codec: Codec
    policy: Policy
    weights: Weights
    batcher: Batcher = dataclasses.field(default_factory=Batcher)
    check: SpotCheck | None = None

    @classmethod
    def of(cls, experiment: Experiment, params: Params, precision: str = "highest") -> Self:
        policy = ModelPolicy(experiment.model(), experiment.source.pretrained, precision)
        tags = experiment.format.layout.tags
        check = SpotCheck(policy.model, experiment.codec.environment, precision)
        chosen = TaggingPolicy(policy) if tags else policy
        return cls(experiment.codec, chosen, Weights(params), check=check)

    def with_params(self, params: Params) -> Self:
        """Returns a predictor with other weights, which shares this one's compiled programs."""
        return dataclasses.replace(self, weights=Weights(params))

    def complete(self, problems: Sequence[Problem]) -> list[Completion]:
        return self._completions(self.job(problems)) if problems else []

    def sample(
        self, problems: Sequence[Problem], sampling: Sampling, outlines: Sequence[Outline] = ()
    ) -> list[list[Completion]]:
        """Returns `sampling.count` sampled completions for each problem.

        If `outlines` are given, they supply each problem's prompt, expected length and wanted
        output. By default, the format derives those from the problem's correct text.
        """
        if not problems:
            return []
        sampling.require_memory(len(problems), max(x.length for x in problems))
        found, count = self._completions(self.job(problems, sampling, outlines)), sampling.count
        if not sampling.temperature:
            return [[done] * count for done in found]
        return [found[start : start + count] for start in range(0, len(found), count)]

    def _completions(self, job: DecodingJob) -> list[Completion]:
        return self.completions(job, self.roll_out(job))

    def completions(self, job: DecodingJob, rollouts: Rollouts) -> list[Completion]:
        """Reads and scores what `roll_out` returned for a job."""
        columns = ([None] * len(job.outlines) if x is None else x for x in rollouts)
        return list(map(self._completion, job.outlines, *columns))

    def outputs(self, prompts_NxP: np.ndarray, budget: int) -> np.ndarray:
        """Returns the token ids (NxT) that follow the prompts."""
        rows = prompts_NxP, np.full(len(prompts_NxP), budget, np.int32), None
        return self.roll_out(self._job(rows, budget)).tokens_TxB

    def job(
        self,
        problems: Sequence[Problem],
        sampling: Sampling = GREEDY,
        outlines: Sequence[Outline] = (),
    ) -> DecodingJob:
        """Encodes problems for the generation loop.

        The job has one row for each problem. At a temperature above 0, it has one for each sample.
        """
        require_within_limit(max(problems, key=lambda problem: problem.length))
        outlines = outlines or list(map(self.codec.format.outline, problems))
        prompts, budgets, questions, opening = self.codec.pose(problems, outlines)
        budget, questions = max(budgets), None if questions is None else bucketed(questions)
        if self.codec.ends or self.codec.format.layout.tags:
            # Lengths vary, so they are rounded up to a few.
            prompts, budget = bucketed(prompts), _bucket(budget)
        if opening:
            prompts = np.hstack([np.tile(np.array(opening, np.int32), (len(prompts), 1)), prompts])
        rows: tuple[Any, ...] = prompts, np.array(budgets, np.int32), questions
        if sampling.temperature:
            repeated = jax.tree.map(lambda x: x.repeat(sampling.count, axis=0), rows)
            rows = *repeated, sampling.draws(problems)
            outlines = [x for x in outlines for _ in range(sampling.count)]
        return self._job(rows, budget, len(opening))._replace(outlines=outlines)

    def _job(self, rows: tuple[Any, ...], budget: int, shared: int = 0) -> DecodingJob:
        generator = Generator(
            self.policy, self.codec.environment, budget, Shared(shared) if shared else None
        )
        count, prompt = rows[0].shape
        return DecodingJob(generator, self.policy.batch_size(count, prompt, budget), rows)

    def roll_out(self, job: DecodingJob) -> Rollouts:
        """Generates for one job, and returns arrays with the examples first."""
        name = job.generator.budget, job.generator.shared
        rollouts = self.batcher.map(
            name, job.generator.roll_out, job.batch, self.weights, *job.rows
        )
        if spot_check.is_wanted():
            kind = name, job.batch, *(x.shape[1:] for x in jax.tree.leaves(job.rows))
            whole, rows = (job.rows, rollouts.tokens_TxB), spot_check.spaced_rows(len(job.rows[0]))
            self.batcher.check_once(
                kind, lambda: self.verify(*jax.tree.map(lambda x: x[rows], whole))
            )
        return rollouts

    def verify(self, rows: tuple[Any, ...], tokens_NxT: np.ndarray) -> np.ndarray:
        """Checks generated tokens against the plain forward pass, as `SpotCheck.verify` does.

        Raises `InputError` if they disagree. Returns for each row whether two logits nearly tied at
        one of its tokens.
        """
        if self.check is None:  # The policy is no neural network.
            return np.zeros(len(tokens_NxT), bool)
        return self.check.verify(self.batcher, self.weights, rows, tokens_NxT)

    def _completion(
        self,
        outline: Outline,
        tokens_T: np.ndarray,
        stored_T: np.ndarray | None,
        faulted: bool | None,
    ) -> Completion:
        text_format = self.codec.format
        written = self.codec.read(tokens_T)
        output, cut_off = without_end(written), None
        if faulted:
            output, cut_off = written, text_format.environment.name_of(int(faulted))
        elif OUT_OF_POSITIONS in tokens_T.tolist():
            cut_off = "out_of_positions"
        elif NOT_FINITE in tokens_T.tolist():
            cut_off = "not_finite"
        elif self.codec.ends and len(output) == len(written):
            cut_off = "out_of_tokens"
        tape = None if stored_T is None else symbols_of(text_format, output_tape(stored_T))
        return Completion.of(text_format, outline, output, tape, cut_off)


def bucketed(prompts_NxP: np.ndarray) -> np.ndarray:
    padding = _bucket(prompts_NxP.shape[1]) - prompts_NxP.shape[1]
    return np.pad(prompts_NxP, ((0, 0), (padding, 0)), constant_values=NO_TOKEN)


def _bucket(tokens: int) -> int:
    """Rounds a length up to one of a few sizes, to limit recompilation."""
    power = 1 << (tokens - 1).bit_length()
    step = 32 if power <= 32 else power // 4 if power <= 128 else max(power // 16, 16)
    return -(-tokens // step) * step
