"""Divides a machine among the processes of a sweep."""

import glob
import importlib.util
import os
from typing import NamedTuple

import jax
import numpy as np

from arith_jax.runtime import backend
from arith_jax.runtime.backend import allowed_cores, cores, local_devices
from arith_jax.runtime.tuning import MAX_CPU_DEVICES

_VISIBLE_GPUS = "CUDA_VISIBLE_DEVICES"
_TPU_CHIPS = "/dev/accel[0-9]*", "/dev/vfio/[0-9]*"
_TPU_BOUNDS = {1: "1,1,1", 2: "1,2,1", 4: "2,2,1", 8: "2,4,1"}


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


def keep_to_this_host() -> None:
    """Tells libtpu to start this host's chips alone. It would wait for a slice's other hosts.

    Call it before JAX starts. A user's own values stand. This has never been run on a TPU.
    """
    chips = max(len(glob.glob(pattern)) for pattern in _TPU_CHIPS)
    if chips in _TPU_BOUNDS and importlib.util.find_spec("libtpu"):
        os.environ.setdefault("TPU_PROCESS_BOUNDS", "1,1,1")
        os.environ.setdefault("TPU_CHIPS_PER_PROCESS_BOUNDS", _TPU_BOUNDS[chips])
        os.environ.setdefault("TPU_VISIBLE_DEVICES", ",".join(map(str, range(chips))))


def shares(most: int, per_gpu: int = 1) -> list[Share]:
    """Splits the cores or GPUs between at most this many processes. A TPU is not split."""
    if backend.wants().devices_are_cores:
        own = allowed_cores()
        portions = [x.tolist() for x in np.array_split(own[: cores()], min(most, cores()))]
        if cores() == len(own):
            return [Share(x, {}) for x in portions]
        # Slurm has not bound this job. Bound to the first cores, jobs on one node would collide.
        limits = "SLURM_CPUS_PER_TASK", "NPROC"  # The second sizes XLA's pool of threads.
        return [Share(None, dict.fromkeys(limits, str(len(x)))) for x in portions]
    if local_devices()[0].platform != "gpu":
        return [Share(None, {})]
    count, visible = len(local_devices()), os.environ.get(_VISIBLE_GPUS)
    names = visible.split(",")[:count] if visible else list(map(str, range(count)))
    parts = np.array_split(names, min(most, count)) * per_gpu
    frugal = {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"} if per_gpu > 1 else {}
    return [Share(None, {_VISIBLE_GPUS: ",".join(part), **frugal}) for part in parts[:most]]
