"""Runs the bounds and the margins of single views, in float64 and in batches of one size."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

from arith_jax.certify.fixed_width.bounds import Bound, bound
from arith_jax.certify.fixed_width.sets import Sets
from arith_jax.certify.fixed_width.tables import KeyTables
from arith_jax.certify.fixed_width.tail import Tail
from arith_jax.certify.fixed_width.text import CONSTANT, FixedText
from arith_jax.inference.answerer import Model
from arith_jax.inference.batching import in_batches
from arith_jax.runtime import backend, tuning
from arith_jax.types import Params


class SumViews(NamedTuple):
    """Holds N views: each a sum, and a place in what the model writes for it."""

    digits_Nx3xC: np.ndarray
    place_N: np.ndarray


class Checker:
    """Computes margins and bounds from any thread. Checkers of one model share their programs."""

    def __init__(self, model: Model, text: FixedText, tables: KeyTables) -> None:
        self._shape, self._text = model.experiment.shape, text
        self._batcher = model.predictor.batcher
        # A TPU has no float64 of its own.
        on_tpu = backend.platform() == "tpu"
        self._device, *_ = jax.local_devices(backend="cpu") if on_tpu else backend.local_devices()
        wide = jax.tree.map(functools.partial(np.asarray, dtype=float), (model.params, tables))
        with jax.enable_x64():
            self._weights = jax.device_put(wide, self._device)
        numbers = 2 * text.base**2 * text.columns * self._shape.heads * (self._shape.head_width + 1)
        self.sets_at_once = int(
            np.clip(tuning.NUMBERS_IN_SETS // numbers, 1, tuning.BOUNDS_AT_ONCE)
        )

    def margins(self, views: SumViews) -> np.ndarray:
        """Returns each view's margin, or -inf where it has none."""
        text, (digits, place_N) = self._text, views
        rows, sources_N = np.arange(len(place_N)), text.sources_L[text.prompt + place_N - 1]
        query_N = digits.reshape(len(rows), -1)[rows, sources_N] * (sources_N != CONSTANT)
        right_N = text.tokens(digits)[rows, text.prompt + place_N]
        arguments = (x.astype(np.int32) for x in (digits, place_N, query_N, right_N))
        margins_N = self._map(self._margin, tuning.VIEWS_AT_ONCE, *arguments)
        return np.where(np.isfinite(margins_N), margins_N, -np.inf)

    def bounds(self, sets: Sets) -> Bound:
        """Returns each set's `Bound`."""
        found: Bound = self._map(self._bound, self.sets_at_once, *sets)
        return found

    def _margin(self, params: Params, tables: KeyTables, *view: jax.Array) -> jax.Array:
        digits_3xC, place, query, right = view
        heads_F = tables.heads(place, query, digits_3xC)
        return Tail(self._shape, params).margin(tables.stream_TxXxD[place, query], heads_F, right)

    def _bound(self, params: Params, tables: KeyTables, *one: Any) -> Bound:
        return bound(Tail(self._shape, params), tables, Sets(*one))

    def _map(self, function: Callable[..., Any], batch: int, *rows: np.ndarray) -> Any:
        def program(weights: tuple[Params, KeyTables], *rows: jax.Array) -> Any:
            return jax.vmap(functools.partial(function, *weights))(*rows)

        name = function.__qualname__
        run = functools.partial(self._batcher.run, name, program, self._device, self._weights)
        with jax.enable_x64():
            return in_batches(run, batch, *rows)
