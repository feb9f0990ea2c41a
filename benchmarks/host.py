"""Times the host's own work on the lattice, as if the device were a GPU that took no time."""

import shutil
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest import mock

import jax
import numpy as np

import arith_jax
from arith_jax.evals.lattice import score
from arith_jax.evals.lattice.int64 import Int64
from arith_jax.evals.loaded_model import LoadedModel
from arith_jax.runtime import backend, devices
from benchmarks.timing import take_turns

_SIDE, _SAMPLE = range(10_000), 200_000


def measure(scratch: Path, repeats: int) -> dict[str, Any]:
    """Returns CPU seconds for all 10⁸ pairs and for a sample, with the result's figure left out.

    Decoding gives random six-digit answers. Every other program runs once, and is then replayed.
    """
    arith_jax.train_run("equivalence_add", scratch / "host", {"steps": 0})
    run, rng = arith_jax.Run(LoadedModel.load(scratch / "host")), np.random.default_rng(0)
    compile_program = devices.compile_program

    def replaying(program: devices.Program, copies: int) -> Callable[..., Any]:
        if isinstance(program.arguments[0], dict):  # It takes the weights, so it decodes.
            shapes = jax.eval_shape(program.function, *program.arguments)
            answers = Int64.of(rng.integers(10**6, size=jax.tree.leaves(shapes)[0].shape))
            output = jax.device_put(answers if isinstance(shapes, Int64) else (answers, True))
        else:
            output = compile_program(program, copies)(*program.arguments)
        # A program that does nothing still takes its arguments from the host.
        empty = devices.Program(jax.jit(lambda *_: None, keep_unused=True), program.arguments)
        dispatch = compile_program(empty, copies)
        return lambda *arguments: dispatch(*arguments) or output

    def seconds(sample: int | None) -> float:
        started = time.process_time()
        result = run.score_lattice(_SIDE, _SIDE, sample=sample)
        taken = time.process_time() - started
        shutil.rmtree(result.directory, ignore_errors=True)
        if result.neither < 0.99 * result.pairs:
            raise SystemExit("The replayed answers should nearly all break the rule.")
        return taken

    with (
        mock.patch.object(backend, "platform", return_value="gpu"),
        mock.patch.object(backend, "local_devices", return_value=jax.devices()[:1]),
        mock.patch.object(devices, "compile_program", replaying),
        mock.patch.object(score, "write_result"),
    ):
        sides = {"wrong_answers": lambda: seconds(None), "sample": lambda: seconds(_SAMPLE)}
        return {"cpu_seconds": take_turns(sides, repeats)}
