"""Timing that takes turns, so that a machine's slow spell falls on every side alike."""

import os
import statistics
import time
import timeit
from collections.abc import Callable, Mapping

import jax
import numpy as np
import torch

from arith_jax.nn.shapes import ModelShape
from arith_jax.runtime import backend


def share_the_device() -> bool:
    """Puts PyTorch on the device that JAX has, if it can. Call it before anything starts JAX."""
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    if backend.platform() == "gpu":
        torch.set_default_device("cuda")
    return backend.platform() != "tpu"


def rate(work: Callable[[], int]) -> float:
    """Units of work a second; `work` says how many it did."""
    started = time.perf_counter()
    return work() / (time.perf_counter() - started)


def take_turns(
    sides: Mapping[str, Callable[[], float]], repeats: int
) -> dict[str, dict[str, float]]:
    """Each side's median, least and greatest rate, after one turn that warms it up."""
    turns = [{name: measure() for name, measure in sides.items()} for _ in range(repeats + 1)][1:]
    rates = {name: [turn[name] for turn in turns] for name in sides}
    return {
        name: {"median": statistics.median(found), "least": min(found), "greatest": max(found)}
        for name, found in rates.items()
    }


def flops_per_token(shape: ModelShape) -> int:
    """Of the linear layers, forwards."""
    return 2 * shape.layers * 12 * shape.width**2


def matmul_peak() -> float:
    """FLOP/s on all cores: the best of either library on a large float32 product."""
    size = 2048
    matrix = np.random.default_rng(0).standard_normal((size, size), np.float32)
    ours, theirs = jax.device_put(matrix), torch.as_tensor(matrix)
    products = [
        lambda: jax.numpy.matmul(ours, ours, precision="highest").block_until_ready(),
        lambda: (theirs @ theirs)[0, 0].item(),
    ]
    return 2 * size**3 / min(min(timeit.repeat(p, number=1, repeat=10)) for p in products)
