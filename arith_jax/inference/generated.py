"""Samples outputs with what a policy gradient needs: tokens, rewards and log-probabilities."""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from arith_jax.inference.answerer import Model
from arith_jax.inference.function import Batch
from arith_jax.inference.inspection import forced_batch_size, forced_logits
from arith_jax.inference.sampling import Sampling
from arith_jax.inference.trace import chosen_by_the_model
from arith_jax.models.loss import cross_entropy
from arith_jax.tasks.base import Problem
from arith_jax.types import NO_TOKEN, Params


class Generated(NamedTuple):
    """Holds the outputs that `Run.generate` sampled, with their tokens and log-probabilities.

    Each field has one row for each output. The n outputs of the first problem come first, then the
    n of the second, and so on.

    Attributes:
        answers: Each output's answer, as `Run.ask` writes it.
        correct: Whether each output is right, by the rule that all scoring uses.
        batch: The prompts with the tokens that were written, for `Run.apply`. Its `loss_mask` is
            True for the tokens that the model chose, and False for a tutor's and for padding.
        log_probs: The natural logarithm of each chosen token's probability at the temperature of
            sampling, in the shape of `batch.targets`. It is 0 wherever `loss_mask` is False, and
            everywhere at a temperature of 0.

    Example:
        >>> drawn = run.generate("349+705", "12+7", n=4)
        >>> rewards = drawn.correct.reshape(2, 4)  # Problems by outputs.
        >>> totals = drawn.log_probs.sum(axis=1)  # The log-probability of each of the 8 outputs.
        >>> logits = run.apply(run.params, drawn.batch)
    """

    answers: list[str]
    correct: np.ndarray
    batch: Batch
    log_probs: np.ndarray


def generate(model: Model, problems: Sequence[Problem], sampling: Sampling) -> Generated:
    """Samples outputs for the problems, and computes the log-probability of each token.

    The arrays' shapes depend on the problems and the number of samples, and not on what the model
    writes.
    """
    predictor, experiment = model.predictor, model.experiment
    sampling.require_memory(len(problems), max(x.length for x in problems))
    job = predictor.job(problems, sampling)
    rollouts = predictor.roll_out(job)
    completions = predictor.completions(job, rollouts)
    prompts, budgets, questions = job.rows[:3]
    targets = np.maximum(rollouts.tokens_TxB[:, : budgets.max()], NO_TOKEN)
    prompts = prompts[:, (prompts != NO_TOKEN).any(axis=0)]
    network, environment = experiment.model(), experiment.codec.environment

    def of_tokens(
        params: Params,
        prompts_PxB: jax.Array,
        targets_TxB: jax.Array,
        questions_PxB: jax.Array,
        temperatures_B: jax.Array,
    ) -> tuple[jax.Array, jax.Array]:
        chosen_TxB = chosen_by_the_model(environment, questions_PxB, targets_TxB)
        with jax.default_matmul_precision("highest"):
            logits_VxTxB = forced_logits(network, params, prompts_PxB, targets_TxB)
        losses_TxB = cross_entropy(logits_VxTxB / temperatures_B, targets_TxB)
        return chosen_TxB, jnp.where(chosen_TxB & (temperatures_B > 0), -losses_TxB, 0)

    temperatures = np.full(len(prompts), sampling.temperature, np.float32)
    rows = prompts, targets, prompts if questions is None else questions, temperatures
    size = forced_batch_size(network, predictor, prompts, targets)
    mask, log_probs = predictor.batcher.map("generated", of_tokens, size, predictor.weights, *rows)
    # A greedy output is decoded once, and stands for all n.
    each = np.arange(len(prompts)).repeat(1 if sampling.temperature else sampling.count)
    return Generated(
        [completions[row].as_text(experiment.format) for row in each],
        np.array([completions[row].correct for row in each]),
        Batch(prompts[each], targets[each], mask[each]),
        log_probs[each],
    )
