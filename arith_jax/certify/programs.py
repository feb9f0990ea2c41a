"""Runs the proofs' own programs, which compute in float64."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from arith_jax.certify.layers import Layers
from arith_jax.inference.answerer import Model
from arith_jax.inference.batching import in_batches
from arith_jax.runtime import backend
from arith_jax.types import Params


class Programs:
    """Runs functions of one model's `Layers`, from any thread.

    Each function is compiled once, under its name, for all weights of the same run.
    """

    def __init__(self, model: Model) -> None:
        self._shape, self._batcher = model.experiment.shape, model.predictor.batcher
        # A TPU has no float64 of its own.
        on_tpu = backend.platform() == "tpu"
        self._device, *_ = jax.local_devices(backend="cpu") if on_tpu else backend.local_devices()
        with jax.enable_x64():
            wide = jax.tree.map(functools.partial(np.asarray, dtype=float), model.params)
            self._params = jax.device_put(wide, self._device)

    def run(self, function: Callable[..., Any], unit: float, *arguments: Any) -> Any:
        """Returns `function(layers, *arguments)`, where each rounding errs by up to `unit`."""

        def program(params: Params, unit: jax.Array, *arguments: Any) -> Any:
            return function(Layers(self._shape, params, unit), *arguments)

        given = self._params, np.float64(unit), *arguments
        with jax.enable_x64():
            return self._batcher.run(function.__qualname__, program, self._device, *given)

    def map(
        self, function: Callable[..., Any], unit: float, shared: Any, batch: int, *rows: Any
    ) -> Any:
        """Returns `function(layers, shared, *row)` for each row, in batches of one size."""

        @functools.wraps(function)
        def for_a_batch(layers: Layers, shared: Any, *rows: Any) -> Any:
            return jax.vmap(functools.partial(function, layers, shared))(*rows)

        return in_batches(functools.partial(self.run, for_a_batch, unit, shared), batch, *rows)
