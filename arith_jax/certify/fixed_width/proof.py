"""Decides whether an adder is right on every pair of its width."""

import functools
from collections.abc import Generator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from arith_jax.certify.findings import Findings, View, margins_of
from arith_jax.certify.fixed_width.checker import Checker
from arith_jax.certify.fixed_width.search import SetSearch
from arith_jax.certify.fixed_width.text import FixedText, random_sums
from arith_jax.certify.proof import Position, Proof
from arith_jax.certify.refute import shortened, shortest_wrong
from arith_jax.evals.loaded_model import LoadedModel
from arith_jax.inference.answerer import Model
from arith_jax.inference.inspection import forced_logits
from arith_jax.runtime import tuning
from arith_jax.tasks.base import Problem
from arith_jax.types import Params

_SAMPLED = 20_000


class FixedWidthProof(Proof):
    """Proves an adder on all pairs of its width. A view is a place in the answer, and a sum."""

    def __init__(self, loaded: LoadedModel, deadline: float) -> None:
        self._text = text = FixedText.of(loaded.experiment)
        super().__init__(loaded, deadline)
        self.view_count, self.longest = text.pairs * text.places, text.columns - 1

    @functools.cached_property
    def _checker(self) -> Checker:
        return Checker(self.loaded, self._text)

    def sample(self) -> tuple[np.ndarray, np.ndarray]:
        text = self._text
        sums = random_sums(np.random.RandomState(0), text.base, text.columns, _SAMPLED)
        return text.views(sums), model_margins(self.loaded, text, sums)

    def margins(self, views_NxS: np.ndarray, unit: float) -> np.ndarray:
        return self._checker.margins(views_NxS, unit)

    def plan(self) -> tuple[Any, ...]:
        return ()  # The stored position holds the sets themselves.

    def search(self, position: Position) -> Generator[tuple[Position, Findings], None, None]:
        search = SetSearch(self._text, self._checker, position)
        while True:
            new = search.step(self.found.unit, self.found.enough)
            yield search.position, new

    def wrong_problem(self, views: Sequence[View]) -> Problem | None:
        problems = (self._text.problem(np.reshape(view[1:], (3, -1))) for view in views)
        wrong = shortest_wrong(self.loaded, problems)
        return wrong and shortened(self.loaded, wrong, self.longest)

    def views_of(self, problem: Problem) -> np.ndarray:
        return self._text.views(self._text.digits_of(problem)[None])

    def tokens_of(self, view: View) -> list[list[int]]:
        text, (place, *digits) = self._text, view
        tokens = text.tokens(np.reshape(digits, (1, 3, -1)))[0].tolist()
        end = text.prompt + place
        return [tokens[: text.prompt], tokens[text.prompt : end], [tokens[end]]]

    def own_keys(self) -> dict[str, Any]:
        return {"pairs": self._text.pairs}


def model_margins(model: Model, text: FixedText, digits_Nx3xC: np.ndarray) -> np.ndarray:
    """Returns the margins that the model itself computes in `text.views` of these sums."""

    def margins(params: Params, tokens_LxB: jax.Array) -> jax.Array:
        prompts, targets = jnp.split(tokens_LxB, [text.prompt])
        with jax.default_matmul_precision("highest"):
            logits_VxTxB = forced_logits(model.experiment.model(), params, prompts, targets)
        return margins_of(logits_VxTxB, targets)

    predictor, tokens_NxL = model.predictor, text.tokens(digits_Nx3xC)
    batch, weights = tuning.VIEWS_AT_ONCE // 2, predictor.weights
    return np.ravel(predictor.batcher.map("margins", margins, batch, weights, tokens_NxL))
