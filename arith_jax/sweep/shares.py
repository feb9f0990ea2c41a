"""Divides a machine among the processes of a sweep."""

import os
from typing import NamedTuple

import jax
import numpy as np

from arith_jax.runtime import backend
from arith_jax.runtime.backend import cores, local_devices
from arith_jax.runtime.tuning import MAX_CPU_DEVICES

_VISIBLE_GPUS = "CUDA_VISIBLE_DEVICES"


class Share(NamedTuple):
    """The part of a machine that one process of a sweep may use."""

    cores: list[int] | None
    environment: dict[str, str]

    def take(self) -> None:
        """Confines this process. Call it before the backend starts."""
        os.environ.update(self.environment)
        if self.cores is not None:
            jax.config.update("jax_num_cpu_devices", min(len(self.cores), MAX_CPU_DEVICES))
            if hasattr(os, "sched_setaffinity"):
                os.sched_setaffinity(0, self.cores)


def shares(most: int, per_gpu: int = 1) -> list[Share]:
    """Splits the cores or GPUs between at most this many processes. A TPU is not split."""
    if backend.wants().devices_are_cores:
        own = (
            sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else range(cores())
        )
        return [Share(part.tolist(), {}) for part in np.array_split(own, min(most, len(own)))]
    if local_devices()[0].platform != "gpu":
        return [Share(None, {})]
    count, visible = len(local_devices()), os.environ.get(_VISIBLE_GPUS)
    names = visible.split(",")[:count] if visible else list(map(str, range(count)))
    parts = np.array_split(names, min(most, count)) * per_gpu
    frugal = {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"} if per_gpu > 1 else {}
    return [Share(None, {_VISIBLE_GPUS: ",".join(part), **frugal}) for part in parts[:most]]
