"""Runs the run's own model on views, in batches of one size."""

import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from arith_jax.inference.answerer import Model
from arith_jax.inference.batching import in_batches
from arith_jax.positions.base import Site
from arith_jax.runtime import devices, tuning
from arith_jax.types import Params

_VECTORS = "resid_pre", "attention/queries", "attention/keys", "attention/values"


def margins_of(logits: jax.Array, right: jax.Array) -> jax.Array:
    """Returns the right token's logit less the largest other, or -inf if any is not finite."""
    is_right = jax.nn.one_hot(right, len(logits), dtype=bool, axis=0)
    others = jnp.where(is_right, -jnp.inf, logits).max(axis=0)
    margins = jnp.where(is_right, logits, 0).sum(axis=0) - others
    return jnp.where(jnp.isfinite(logits).all(axis=0), margins, -jnp.inf)


class Probe:
    """Reads a model's internals for the proof, from any worker. Examples are on the first axis."""

    def __init__(self, model: Model, positions_L: np.ndarray) -> None:
        self._experiment, self._predictor = model.experiment, model.predictor
        self._positions_L = positions_L

    def margins(self, views: np.ndarray, device: jax.Device) -> np.ndarray:
        """Returns the right token's logit, less the largest of the others."""
        return self.map(self._margins, tuning.VIEWS_AT_ONCE, device, views)

    def vectors(self, tokens_NxL: np.ndarray, device: jax.Device) -> np.ndarray:
        """Returns the last token's stream, query, key and value in the last block (Nx4xD).

        The position scheme has not yet turned the query or the key.
        """
        return self.map(self._vectors, tuning.VIEWS_AT_ONCE // 4, device, tokens_NxL)

    def score_forms(self) -> np.ndarray:
        """Returns for each row and head the M with which the last block scores [q 1] M [k 1].

        Every covered scheme is of that form, so M can be read off from unit vectors and zeros.
        """
        shape = self._experiment.shape
        units_ExF = np.eye(shape.head_width, shape.head_width + 1, dtype=np.float32)
        pairs = np.indices(2 * [len(units_ExF) + 1]).reshape(2, -1)
        queries, keys = (
            np.broadcast_to(units_ExF[:, None, x], (shape.heads, len(units_ExF), rows, len(x)))
            for x, rows in zip(pairs, (1, len(self._positions_L)), strict=True)
        )
        with jax.default_matmul_precision("highest"):
            apply = functools.partial(self._experiment.model().apply, method=self._scores)
            variables = {"params": self._predictor.weights.params}
            scores_HxLxB = np.array(devices.run_once(apply, variables, queries, keys), float)
        forms = scores_HxLxB.swapaxes(0, 1).reshape(-1, shape.heads, *pairs[:, -1] + 1)
        forms[..., :-1] -= forms[..., -1:]
        forms[..., :-1, :] -= forms[..., -1:, :]
        return forms.astype(np.float32)

    def map(
        self, program: Callable[..., Any], batch: int, device: jax.Device, *rows: np.ndarray
    ) -> np.ndarray:
        """Runs a program on the weights and the examples, which it gets on the last axis."""
        run, weights = self._predictor.batcher.run, self._predictor.weights.on(device)

        def one_batch(*rows: np.ndarray) -> np.ndarray:
            return np.asarray(run(program, program, device, weights, *(x.T for x in rows))).T

        with jax.default_matmul_precision("highest"):
            return in_batches(one_batch, batch, *rows)

    def _margins(self, params: Params, views: jax.Array) -> jax.Array:
        logits_VxB = self._apply(self._experiment.model(), params, views[:-1])[:, 0]
        return margins_of(logits_VxB, views[-1])

    def _vectors(self, params: Params, tokens_LxB: jax.Array) -> jax.Array:
        block, found = f"block_{self._experiment.shape.depth - 1}", {}

        def keep(name: str, x: jax.Array, *_: Any) -> jax.Array:
            found[name] = x[..., -1, :].reshape(-1, x.shape[-1])
            return x

        hooks = {f"{block}/{name}": functools.partial(keep, name) for name in _VECTORS}
        self._apply(self._experiment.model().clone(hooks=hooks.get), params, tokens_LxB)
        return jnp.stack([found[name] for name in _VECTORS], axis=1)

    def _scores(self, model: Any, queries_HxEx1xB: jax.Array, keys_HxExLxB: jax.Array) -> jax.Array:
        scheme, rows = model.positions, len(self._positions_L)
        ids_LxB = jnp.broadcast_to(self._positions_L[:, None], keys_HxExLxB.shape[2:])
        queries = scheme.rotate(queries_HxEx1xB, ids_LxB[-1:])
        keys = scheme.rotate(keys_HxExLxB, ids_LxB)
        scores_HxLxB = (queries * keys).sum(axis=1) / math.sqrt(model.shape.head_width)
        distances_1xL = jnp.arange(rows)[None, ::-1]
        site = Site("decoder", model.shape.layers - 1, ids_LxB[-1:], ids_LxB, distances_1xL)
        bias = scheme.score(site, queries, keys)
        return scores_HxLxB if bias is None else (scores_HxLxB + bias[:, 0]) / scheme.score_divisor

    def _apply(self, model: Any, params: Params, tokens_LxB: jax.Array) -> Any:
        positions_L = self._positions_L[-len(tokens_LxB) :]
        positions_LxB = jnp.broadcast_to(positions_L[:, None], tokens_LxB.shape)
        return model.apply({"params": params}, tokens_LxB, positions_LxB, 1)
