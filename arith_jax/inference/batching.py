"""Runs a JAX function on any number of examples, in batches across all workers and hosts."""

import functools
import threading
from collections.abc import Callable, Hashable
from typing import Any

import jax
import numpy as np

from arith_jax.runtime import devices, hosts, profiling
from arith_jax.types import Params


class Weights:
    """Holds a model's parameters, and copies them to each device once, when it first needs them."""

    def __init__(self, params: Params) -> None:
        self.params = params
        self.on = functools.cache(lambda device: jax.device_put(params, device))


class Batcher:
    """Runs JAX functions, called programs, on batches, and keeps each program once it is compiled.

    A program is identified by its `name` and by the shapes of its arguments after the weights. So
    two different functions must not share a name.
    """

    def __init__(self) -> None:
        self._programs: dict[Hashable, Callable[..., Any]] = {}
        self._jitted: dict[Hashable, Any] = {}
        self._compiling: dict[Hashable, threading.Lock] = {}
        self._checked: set[Hashable] = set()
        self._checking = threading.RLock()

    def check_once(self, kind: Hashable, check: Callable[[], Any]) -> None:
        """Calls `check`, unless a check has already passed for this `kind` of program.

        Other threads that call this method wait until the check has finished.
        """
        with self._checking:
            if kind not in self._checked:
                check()
                self._checked.add(kind)

    def map(
        self,
        name: Hashable,
        program: Callable[..., Any],
        batch: int,
        weights: Weights,
        *rows: Any,
        is_light: bool = False,
    ) -> Any:
        """Runs `program` on the examples in `rows`, `batch` at a time, and joins the results.

        The program takes the parameters, and then one batch of each of `rows`. Examples are the
        first axis of `rows` and of the result. Within the program all axes are reversed, so the
        examples are last. Set `is_light` if the program does so little work that optimising it
        would take longer than running it.
        """
        count = len(jax.tree.leaves(rows)[0])

        def one_batch(start: int, device: jax.Device) -> Any:
            columns = jax.tree.map(np.transpose, _filled_batch(rows, start, batch))
            result = jax.device_get(
                self.run(name, program, device, weights.on(device), *columns, is_light=is_light)
            )
            return jax.tree.map(lambda x: x.T[: count - start], result)

        starts = range(0, count, batch)
        # A host with no batch of its own repeats the first, so that all know the result's form.
        results = list(devices.spread(one_batch, hosts.own(starts) or starts[:1]))
        joined = jax.tree.map(lambda *x: np.concatenate(x), *results)
        if hosts.count() == 1:
            return joined
        leaves, form = jax.tree.flatten(joined)
        owners = np.arange(count) // batch % hosts.count()
        order = np.argsort(np.argsort(owners, kind="stable"))
        gathered = zip(*hosts.gather_arrays(leaves)[: len(starts)], strict=True)
        return jax.tree.unflatten(
            form, [x[0] if len(x) == 1 else np.concatenate(x)[order] for x in gathered]
        )

    def run(
        self,
        name: Hashable,
        program: Callable[..., Any],
        device: jax.Device,
        *arguments: Any,
        is_light: bool = False,
    ) -> Any:
        """Starts the program on one device, compiling it first if need be.

        The first of `arguments` is the weights. The result that is returned stays on the device.
        """
        leaves, form = jax.tree.flatten(arguments[1:])
        kind = name, is_light, form, *(x.shape for x in leaves)
        key = kind, device
        with self._compiling.setdefault(kind, threading.Lock()):  # Other kinds compile meanwhile.
            if key not in self._programs:
                # A second device finds the first one's trace, and a GPU its cached program too.
                jitted = self._jitted.setdefault(name, jax.jit(lambda *x: program(*x)))
                self._programs[key] = devices.compile_program(
                    devices.Program(jitted, jax.device_put(arguments, device), is_light),
                    devices.worker_count(),
                )
        with profiling.traced("decoding") as tracing:
            result = self._programs[key](*arguments)  # It copies the host's arrays itself.
            return jax.block_until_ready(result) if tracing else result


def in_batches(work: Callable[..., Any], batch: int, *rows: np.ndarray) -> Any:
    """Calls `work` in turn on batches of one size, and joins its results along the first axis."""
    count = len(rows[0])
    results = [work(*_filled_batch(rows, start, batch)) for start in range(0, count, batch)]
    return jax.tree.map(lambda *x: np.concatenate(x)[:count], *results)


def _filled_batch(rows: Any, start: int, batch: int) -> Any:
    """Returns a batch of each array's rows. The last row is repeated to fill the last batch."""
    chosen = np.minimum(np.arange(start, start + batch), len(jax.tree.leaves(rows)[0]) - 1)
    return jax.tree.map(lambda x: x[chosen], rows)
