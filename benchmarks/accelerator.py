"""Measures a machine in one command: `python -m benchmarks.accelerator --out=FILE.json`.

It first times our side alone on the lattice, training, a group of 32 seeds, rollouts and the
recurrent mixers, so that a short loan of a card gives a figure for each. Then it checks the
device's answers against a CPU's, and times the same work in turns with PyTorch. A TPU has no peer.
A CPU gets less work.
"""

import functools
import importlib.metadata
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from absl import app, flags, logging

import arith_jax
from arith_jax.evals.loaded_model import LoadedModel
from arith_jax.models.attention import attend
from arith_jax.models.tokens import Attend, Heads, Mask, Tokens
from arith_jax.runtime import backend
from arith_jax.storage import files
from benchmarks import lattice, rollouts, timing, training
from benchmarks.flash import Flash
from benchmarks.torch_mixers import MIXERS
from benchmarks.weights import peer_of

_OUT = flags.DEFINE_string("out", None, "The JSON file to write.", required=True)
_REPEATS = flags.DEFINE_integer("repeats", 2, "Timed turns for each side.", lower_bound=1)
_MACHINE = flags.DEFINE_string("machine", "unnamed", "The processor's or card's name.")
_UNTRAINED = {"steps": 0, "data.train_size": 10, "data.test_size": 10}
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
    if differs.mean() > lattice.MAX_NEAR_TIES:
        raise SystemExit(f"{differs.sum():,} of {differs.size:,} answers differ from the CPU's.")
    return {"compared": differs.size, "differing": int(differs.sum())}


def flash_against_attend() -> dict[str, Any]:
    """Returns how far cuDNN's attention and its gradients are from `attend`, or why it fails."""
    rng, (heads, width, length, batch) = np.random.default_rng(0), (4, 32, 77, 8)
    operands = jnp.asarray(rng.normal(size=(3, heads, width, length, batch)), jnp.bfloat16)
    real_LxB = jnp.arange(length)[:, None] >= jnp.arange(batch)
    tokens = Tokens(jnp.arange(length), real_LxB.cumsum(axis=0), real_LxB)

    def loss(kernel: Attend, operands: jax.Array) -> tuple[jax.Array, jax.Array]:
        queries, keys = (Heads(x, tokens) for x in operands[:2])
        mixed = kernel(queries, keys, operands[2], None, Mask(True), width**-0.5) * real_LxB
        return jnp.sin(mixed.astype(jnp.float32)).sum(), mixed

    def results(kernel: Attend, operands: jax.Array) -> Any:
        return jax.jit(jax.grad(functools.partial(loss, kernel), has_aux=True))(operands)

    try:
        found = results(Flash(), operands)
    except (RuntimeError, NotImplementedError, ValueError) as error:
        return {"error": str(error)[:300]}
    pairs = zip(("gradients", "values"), found, results(attend, jnp.float32(operands)), strict=True)
    return {name: float(abs(x - y).max() / abs(y).max()) for name, x, y in pairs}


def main(arguments: list[str]) -> None:
    logging.set_verbosity(logging.ERROR)
    started, repeats = time.perf_counter(), _REPEATS.value
    peers = ("compiled",) if timing.share_the_device() else ()
    load = lattice.NANO._replace(batch_sizes={})
    if backend.platform() != "cpu":
        load = load._replace(a=range(10_000), b=range(10_000), peer_pairs=2**20)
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
        untrained, adder = Path(folder, "untrained"), Path(folder, "adder")
        arith_jax.train_run("equivalence_add", untrained, _UNTRAINED)
        loaded, pairs = LoadedModel.load(untrained), {"pairs": len(load.a) * len(load.b)}
        record("first_lattice", lattice.measure(loaded, peer_of(loaded), load, peak, 1) | pairs)
        record("first_training", training.measure("nano", 1, (), training.SEEDS))
        tutor = rollouts.trained_tutor(Path(folder))
        record("first_rollouts", rollouts.against_pytorch(tutor, 1, ()))
        for mixer in MIXERS:
            record(f"first_{mixer}", training.measure(mixer, 1, ()))

        trained = arith_jax.train_run("equivalence_add", adder, _ADDER)
        record("adder", {key: trained[key] for key in ("id_accuracy", "rule_agreement")})
        record("against_the_cpu", against_the_cpu(adder))
        loaded, batch = LoadedModel.load(adder), 1_024 if backend.platform() == "cpu" else 2**15
        load = load._replace(batch_sizes=dict.fromkeys(peers, (batch,)))
        record("lattice", lattice.measure(loaded, peer_of(loaded), load, peak, repeats) | pairs)
        record("training", training.measure("nano", repeats, peers, training.SEEDS))
        record("rollouts", rollouts.against_pytorch(tutor, repeats, peers))
        for mixer in MIXERS:  # Compiling the peer's unrolled chunks would outlast a short loan.
            record(mixer, training.measure(mixer, repeats, ("torch",) * len(peers)))
        record("flash_against_attend", flash_against_attend())
    print(Path(_OUT.value).read_text())


if __name__ == "__main__":
    app.run(main)
