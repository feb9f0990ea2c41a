"""A baseline: a table of which token follows which, fitted to a run's training traces."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from arith_jax.data.encoding import Codec, encode
from arith_jax.formats.base import Format
from arith_jax.inference.answerer import Answerer
from arith_jax.inference.batching import Weights
from arith_jax.inference.predict import Predictor
from arith_jax.runtime import memory
from arith_jax.tasks.base import Problem
from arith_jax.types import Params


class Baseline(NamedTuple):
    """A bigram table, which shows how much of a task needs no transformer."""

    answerer: Answerer
    table: dict[str, str]
    """Maps each token to the token that the baseline writes after it.

    Only tokens that precede a model-written token in the training texts have an entry.
    """


class _Bigram:
    """A stateless `Policy` whose logits are the bigram counts that follow the last token.

    Its only weights, `counts`, are indexed as `[next token, last token]`.
    """

    def start(self, *_: Any) -> None:
        return None

    def grow(self, state: None, tokens: int) -> None:
        return None

    def stage(self, budget: int) -> int:
        return budget

    def step(
        self, params: Params, state: None, tokens_B: jax.Array
    ) -> tuple[None, jax.Array, jax.Array]:
        return None, params["counts"][:, tokens_B], jnp.zeros(len(tokens_B), bool)

    def batch_size(self, problems: int, prompt: int, budget: int) -> int:
        return memory.batch_size(problems, prompt + budget, 0)


def fit_bigram(text_format: Format, problems: Iterable[Problem]) -> Baseline:
    """Fits a bigram table to the worked texts of these problems.

    The table has one token for each of the format's symbols, even if the run's own model has
    another vocabulary.
    """
    vocabulary = text_format.vocabulary
    prompts, targets, mask = encode(text_format, list(problems))
    previous = np.hstack([prompts[:, -1:], targets[:, :-1]])
    counts = np.zeros((len(vocabulary),) * 2, np.float32)
    np.add.at(counts, (targets[mask], previous[mask]), 1)
    seen = np.flatnonzero(counts.any(axis=0))
    table = {vocabulary[last]: vocabulary[counts[:, last].argmax()] for last in seen}
    return Baseline(Predictor(Codec(text_format), _Bigram(), Weights({"counts": counts})), table)
