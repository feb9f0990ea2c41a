"""What the host's own work would cost a device that took no time."""

import shutil
import time
from pathlib import Path
from typing import Any
from unittest import mock

import jax

import arith_jax
from arith_jax.evals.lattice.counting import TileCounter
from arith_jax.evals.lattice.decoding import PairDecoder
from arith_jax.evals.lattice.int64 import Int64
from arith_jax.evals.lattice.tally import Tally
from arith_jax.evals.lattice.tiles import tiles_of
from arith_jax.evals.lattice.window import Window
from arith_jax.evals.subject import Subject
from arith_jax.inference.batching import Batcher
from arith_jax.runtime import backend, tuning
from benchmarks.timing import take_turns


def measure(scratch: Path, repeats: int) -> dict[str, Any]:
    """10⁸ pairs that follow the rule, in a GPU's tiles. Each program gives a stored output."""
    arith_jax.train_run("equivalence_add", scratch / "host", {"steps": 0})
    subject, side, outputs = Subject.load(scratch / "host"), range(10_000), dict[Any, Any]()
    real, seconds = Batcher.run, {}

    def replay(batcher: Batcher, name: Any, program: Any, device: jax.Device, *given: Any) -> Any:
        if name not in outputs and name == "tile":
            answers = subject.experiment.data.rule().apply(*first.operands())
            outputs[name] = jax.device_put(Int64.of(answers))
        elif name not in outputs:
            outputs[name] = real(batcher, name, program, device, *given)
        jax.device_put(given[2:] if name != "tile" else given[1:], device)  # Uploads still count.
        return outputs[name]

    def score() -> float:
        started = time.perf_counter()
        result = arith_jax.Run(subject).score_lattice(side, side)
        seconds["with_figure"] = time.perf_counter() - started
        shutil.rmtree(result.directory)
        if not result.pairs == result.rule_matches == 10**8:
            raise SystemExit("The stored output does not follow the rule.")
        return result.seconds or 0

    with mock.patch.dict(tuning.DECODING, cpu=tuning.DECODING["gpu"]):
        first = next(tiles_of(Window(side, side)))
        with mock.patch.object(Batcher, "run", replay):
            # The first call stores the outputs, and must be for a whole tile.
            _store_outputs(subject, first)
            sides = {"tiles": score, "with_figure": lambda: seconds["with_figure"]}
            return {"seconds": take_turns(sides, repeats)}


def _store_outputs(subject: Subject, tile: Window) -> None:
    tally = Tally(Window(range(10_000), range(10_000)), subject.experiment.data.rule(), 200)
    device = backend.local_devices()[0]
    answers = PairDecoder(subject).answer_tile(tile, device)
    TileCounter(tally, tile, subject.predictor.batcher).count(tile, *answers, device)
