"""Measures a machine in one command: `python -m benchmarks.accelerator --out=FILE.json`.

It trains the weights that it needs, checks the device's answers against a CPU's, and then times
the lattice, training, a group of 32 seeds and rollouts against compiled PyTorch on the same
device. On a TPU there is no peer. A CPU gets less work.
"""

import importlib.metadata
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
from absl import app, flags, logging

import arith_jax
from arith_jax.evals.subject import Subject
from arith_jax.runtime import backend
from arith_jax.storage import files
from benchmarks import lattice, rollouts, timing, training
from benchmarks.weights import peer_of

_OUT = flags.DEFINE_string("out", None, "The JSON file to write.", required=True)
_REPEATS = flags.DEFINE_integer("repeats", 2, "Timed turns for each side.", lower_bound=1)
_MACHINE = flags.DEFINE_string("machine", "unnamed", "The processor's or card's name.")
_SEEDS = 32
# The paper's model, half trained. Few of its answers follow the rule, so all reach the host.
_ADDER = {
    "steps": 2_000,
    "checkpoint_every": 200,
    "optimizer": {"learning_rate": 5e-3, "schedule": "cosine", "warmup_steps": 100},
}


def against_the_cpu(workdir: Path) -> dict[str, Any]:
    """On a half-trained checkpoint, whose answers follow no rule."""
    ours, theirs, step = workdir / "ours.npy", workdir / "cpu.npy", 200
    arith_jax.load_run(workdir, step=step).score_lattice(range(900, 1100), range(200), save=ours)
    command = [sys.executable, "-m", "arith_jax", "eval", "lattice", f"--workdir={workdir}"]
    command += [f"--step={step}", "--a=900:1100", "--b=0:201", f"--save={theirs}"]  # Other tiles.
    subprocess.run(command, env=os.environ | {"JAX_PLATFORMS": "cpu"}, check=True, stdout=2)
    differs = np.load(ours) != np.load(theirs)[:, :200]
    if differs.mean() > lattice.MOST_NEAR_TIES:
        raise SystemExit(f"{differs.sum():,} of {differs.size:,} answers differ from the CPU's.")
    return {"compared": differs.size, "differing": int(differs.sum())}


def main(arguments: list[str]) -> None:
    logging.set_verbosity(logging.ERROR)
    started, repeats = time.perf_counter(), _REPEATS.value
    peers = ("compiled",) if timing.share_the_device() else ()
    load = lattice.NANO._replace(batch_sizes=dict.fromkeys(peers, (1_024,)))
    if not backend.on_cpu():
        load = load._replace(a=range(10_000), b=range(10_000), peer_pairs=2**20)
        load = load._replace(batch_sizes=dict.fromkeys(peers, (2**15,)))
    peak = timing.matmul_peak()
    result: dict[str, Any] = {
        "machine": _MACHINE.value,
        "platform": backend.describe(),
        "versions": {name: importlib.metadata.version(name) for name in ("jax", "torch")},
        "repeats": repeats,
        "peak_flops": peak,
    }

    def record(name: str, found: dict[str, Any]) -> None:
        result.update({name: found, "wall_seconds": time.perf_counter() - started})
        files.write_json(_OUT.value, result)

    with tempfile.TemporaryDirectory() as folder:
        adder = Path(folder, "adder")
        trained = arith_jax.train_run("equivalence_add", adder, _ADDER)
        record("adder", {key: trained[key] for key in ("id_accuracy", "rule_agreement")})
        record("against_the_cpu", against_the_cpu(adder))
        subject, pairs = Subject.load(adder), len(load.a) * len(load.b)
        found = lattice.measure(subject, peer_of(subject), load, peak, repeats)
        record("lattice", found | {"pairs": pairs})
        record("training", training.measure("equivalence_add", peak, repeats, peers, _SEEDS))
        tutor = rollouts.trained_tutor(Path(folder))
        record("rollouts", rollouts.against_pytorch(tutor, repeats, peers))
    print(Path(_OUT.value).read_text())


if __name__ == "__main__":
    app.run(main)
