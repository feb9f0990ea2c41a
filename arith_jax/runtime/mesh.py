"""Lays training out over the devices: a row of them for some runs, which split each batch."""

import functools
import math
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from arith_jax.runtime import backend, devices

T = TypeVar("T")
_RUNS, _REPLICAS = "runs", "replicas"


class TrainingMesh:
    """One run has all devices in one row. Many runs have rows of one device each."""

    def __init__(self, runs: int, pretrained: bool) -> None:
        chosen = backend.all_devices()
        if pretrained and backend.wants().devices_are_cores:
            # The devices of a CPU share its memory, and each would repeat the optimizer's work on
            # so many weights. So a host has one replica, on all its cores.
            chosen = chosen[:: len(backend.local_devices())]
        rows = len(chosen) if runs >= len(chosen) else math.gcd(runs, len(chosen))
        self._runs, self._padded = runs, runs + -runs % rows
        self._mesh = jax.sharding.Mesh(np.reshape(np.array(chosen), (rows, -1)), (_RUNS, _REPLICAS))
        self._sharding = jax.NamedSharding(self._mesh, jax.P(_RUNS))
        self._donated = (1,) * pretrained

    def place(self, trees: Iterable[T]) -> T:
        """Stacks a tree for each run, and copies them to their devices.

        Every host gives the same.
        """

        def put(*leaves: Any) -> jax.Array:
            stacked = np.stack([*leaves, *leaves[-1:] * (self._padded - self._runs)])
            return jax.make_array_from_process_local_data(self._sharding, stacked, stacked.shape)

        return jax.tree.map(put, *trees)

    def fetch(self, placed: T) -> list[T]:
        """Returns each run's tree, as NumPy arrays."""
        stacked = jax.tree.map(np.asarray, placed)
        return [jax.tree.map(lambda x, run=run: x[run, ...], stacked) for run in range(self._runs)]

    def program(self, function: Callable[..., Any], *arguments: Any) -> devices.Program:
        """Maps a function over the runs and their devices.

        `function` takes a number of steps, and then one run's arguments, which are like these.

        For a pretrained model, the first of those gives its memory to the result.
        """

        def on_a_row(count: jax.Array, *stacked: Any) -> Any:
            one_run = functools.partial(function, count)
            if self._padded > self._mesh.shape[_RUNS]:
                return jax.vmap(one_run)(*stacked)
            result = one_run(*jax.tree.map(lambda x: x[0], stacked))
            return jax.tree.map(lambda x: x[None], result)

        def like(x: Any) -> jax.ShapeDtypeStruct:
            return jax.ShapeDtypeStruct((self._padded, *x.shape), x.dtype, sharding=self._sharding)

        by_run = self._sharding.spec
        specs = jax.P(), *[by_run] * len(arguments)
        mapped = jax.shard_map(
            on_a_row, mesh=self._mesh, in_specs=specs, out_specs=by_run, check_vma=False
        )
        count = jax.ShapeDtypeStruct((), np.int32, sharding=self._sharding.update(spec=jax.P()))
        jitted = jax.jit(mapped, donate_argnums=self._donated)
        return devices.Program(jitted, (count, *jax.tree.map(like, arguments)))

    def start_compiling(self, program: devices.Program) -> Future[Callable[..., Any]]:
        return devices.start_compiling(program, len(self._mesh.local_devices))


def own_share(x_B: jax.Array) -> jax.Array:
    """Returns this device's part of its run's batch, padded with zeros, within a `program`."""
    count = jax.lax.axis_size(_REPLICAS)
    return jnp.pad(x_B, (0, -len(x_B) % count)).reshape(count, -1)[jax.lax.axis_index(_REPLICAS)]


def total(tree: T) -> T:
    """Sums over a run's devices, within a `program`."""
    return jax.lax.psum(tree, _REPLICAS) if jax.lax.axis_size(_REPLICAS) > 1 else tree
