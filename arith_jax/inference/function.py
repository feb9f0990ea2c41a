"""A model as a pure function, which users put under their own `jit`, `grad` and `vmap`."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from arith_jax.data.encoding import Examples
from arith_jax.errors import InputError
from arith_jax.inference.answerer import Model
from arith_jax.inference.inspection import forced_logits, token_losses, within_positions
from arith_jax.models import attention
from arith_jax.runtime import backend, tuning
from arith_jax.tasks.base import Problem
from arith_jax.types import Params


class Batch(NamedTuple):
    """Holds the prompts and target outputs of some problems as token ids, for `Run.apply`.

    Each field is an array of problems by tokens. In a batch from `Run.encode`, the targets are the
    correct outputs, as the format writes them for training. In a batch from `Run.generate`, they
    are the tokens that were generated.

    Attributes:
        prompts: The tokens that the model is given, padded on the left with -1.
        targets: The tokens that follow each prompt, padded on the right with -1.
        loss_mask: True for the targets that the model writes. It is False for padding, and for
            tokens that an environment writes, such as a tutor's replies.

    Example:
        >>> batch = run.encode("349+705", "12+7")
        >>> logits = run.apply(run.params, batch)  # Problems by targets by vocabulary.
        >>> is_right = np.asarray(logits).argmax(axis=-1) == batch.targets
        >>> token_accuracy = is_right[batch.loss_mask].mean()
    """

    prompts: Any
    targets: Any
    loss_mask: Any


def encode(model: Model, problems: Sequence[Problem]) -> Batch:
    """Returns each problem's prompt and correct output as token ids.

    Raises `InputError` if the position scheme has too few ids for one of these texts.
    """
    experiment, predictor = model.experiment, model.predictor
    batch = Batch(*map(np.ascontiguousarray, experiment.codec.encode(problems)))
    if not (fits := within_positions(experiment, predictor, problems)).all():
        text = experiment.task.write_problem(problems[int(fits.argmin())])
        raise InputError(f"The model runs out of positions within the worked text of {text}.")
    return batch


def log_probabilities(model: Model, problems: Sequence[Problem]) -> list[float]:
    """Returns the log-probability of what the model writes in each problem's worked text."""
    examples = Examples(*encode(model, problems))
    losses_NxT = token_losses(model.experiment.model(), model.predictor, examples)
    return (-losses_NxT.sum(axis=1, where=examples.loss_mask_NxT, dtype=float)).tolist()


def as_function(model: Model, precision: str) -> Callable[[Params, Batch], jax.Array]:
    """Returns a jitted function that takes the weights and a `Batch`, and returns the logits.

    The batch's arrays may have any leading axes before the tokens, and the logits keep those axes.
    """
    if not model.has_weights:
        raise InputError("This model has no weights to apply: it only gives answers.")
    # A user's `jit` lacks our compiler options. XLA's reduction library then gives wrong sums of
    # large outer products, such as those of our CPU kernel, so this has matrix products alone.
    network = model.experiment.model().clone(kernel=attention.attend)

    def logits_of(params: Params, prompts_BxP: jax.Array, targets_BxT: jax.Array) -> jax.Array:
        with jax.default_matmul_precision(precision):
            return forced_logits(network, params, prompts_BxP.T, targets_BxT.T).T

    @jax.jit
    def apply(params: Params, batch: Batch) -> jax.Array:
        texts = [x.reshape(-1, x.shape[-1]) for x in batch[:2]]
        count = len(texts[0])
        parts = -(-count // tuning.APPLIED_AT_ONCE) if backend.wants().works_in_cache else 1
        if parts == 1:
            logits = logits_of(params, *texts)
        else:  # The last part is filled up with the first examples again.
            rows = np.arange(count + -count % parts).reshape(parts, -1) % count
            logits = jax.lax.map(lambda x: logits_of(params, *x), [x[rows] for x in texts])
            logits = jnp.reshape(logits, (rows.size, *logits.shape[2:]))[:count]
        return logits.reshape(*batch.targets.shape, -1)

    return apply
