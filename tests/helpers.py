import contextlib
import json
import os
import re
import subprocess
import sys
import time
from pathlib import Path

import jax
import numpy as np
import pytest
from flax import traverse_util

import arith_jax
from arith_jax.comparison.rows import Checkpoint, RunRow, Score
from arith_jax.config.schema import make_config
from arith_jax.experiment import Experiment
from arith_jax.storage import checkpoints, paths
from arith_jax.storage.rundir import TRAINED, RunDirectory
from arith_jax.storage.scores import Exposure

ROOT = Path(__file__).parent.parent
CHECKPOINTS = ROOT.parent / "shared" / "data" / "mingpt_adder"

# Learns part of 2-digit addition in a few seconds, so its answers are a mix of right and wrong.
SMALL = {
    "steps": 400,
    "checkpoint_every": 150,
    "eval_every": 100,
    "eval_examples": 100,
    "data.digits": 2,
    "data.ood_digits": 3,
    "data.train_size": 2_000,
    "data.test_size": 300,
    "format.operand_digits": 3,
    "model.layers": 1,
    "model.heads": 4,
    "model.width": 32,
    "optimizer.learning_rate": 5e-3,
    "optimizer.schedule": "cosine",
    "optimizer.warmup_steps": 20,
}
TINY = {"model.layers": 2, "model.heads": 2, "model.width": 16}
# Learns to copy up to 4 digits in a few seconds.
COPY = {
    "task": "copy",
    "steps": 400,
    "eval_every": 400,
    "data.sampling": "lengths",
    "data.digits": 4,
    "data.ood_digits": 5,
    "data.train_size": 600,
    "data.test_size": 200,
    "format.name": "plain",
    "format.max_length": 6,
    "model.layers": 1,
    "model.heads": 2,
    "model.width": 32,
    "model.dropout": 0.0,
    "optimizer.learning_rate": 5e-3,
    "optimizer.schedule": "cosine",
}

# The quick test command leaves these to CI.
slow = pytest.mark.skipif(not os.environ.get("ARITH_JAX_NO_SKIPS"), reason="slow: see .ci/run")

hub = pytest.mark.skipif(
    not os.environ.get("ARITH_JAX_NO_SKIPS"), reason="downloads models from the hub: see .ci/run"
)

# For a test that trains or decodes for long, or that must give the bits of a fixture which does.
optimized = pytest.mark.usefixtures("optimizing_compiler")


@contextlib.contextmanager
def optimizing():
    """Turns LLVM's optimizer on, here and in subprocesses. It can decorate a shared fixture."""
    flag = "jax_disable_most_optimizations"
    with pytest.MonkeyPatch.context() as patch, contextlib.ExitStack() as undo:
        patch.delenv(flag.upper(), raising=False)
        undo.callback(jax.config.update, flag, jax.config.read(flag))
        jax.config.update(flag, False)
        yield


def require(condition, reason):
    """Skips a test for want of something optional, except in CI, which must run them all."""
    if not condition:
        (pytest.fail if os.environ.get("ARITH_JAX_NO_SKIPS") else pytest.skip)(reason)


def example(page, holding=""):
    """The first Python example on a page of the manual that holds this text."""
    blocks = re.findall(
        r"```python\n(.*?)```", (ROOT / "docs" / page).read_text("utf-8"), re.DOTALL
    )
    return next(block for block in blocks if holding in block)


def config_flags(overrides):
    return [f"--config.{key}={value}" for key, value in overrides.items()]


def experiment_with(overrides=None):
    return Experiment.from_config(make_config(overrides or {}))


def random_params(experiment, seed=0, scale=0.3):
    """Large enough that every weight, and every token of the prompt, moves the answer."""
    rng = np.random.default_rng(seed)
    return jax.tree.map(
        lambda leaf: rng.normal(0, scale, leaf.shape).astype(np.float32),
        experiment.abstract_params(),
    )


def wild_params(experiment, seed, decades):
    """Random weights. Each array has a size of its own, and these span so many powers of ten."""
    rng, params = np.random.default_rng(seed), random_params(experiment, seed, scale=0.5)
    return jax.tree.map(lambda x: np.float32(x * 10 ** (decades * rng.uniform(-0.4, 0.6))), params)


def lively_params(experiment):
    """Random weights with plain biases and norms. Random ones would make answers all alike."""
    return jax.tree.map_with_path(
        lambda path, x: {"bias": 0 * x, "scale": 1 + 0 * x}.get(path[-1].key, x),
        random_params(experiment, scale=0.5),
    )


def stored_run(path, config, params=None):
    """Stores and loads a run of these or random weights. Unlike 0 steps, it compiles nothing."""
    config = make_config(config)
    params = params or lively_params(Experiment.from_config(config))
    run = RunDirectory(paths.path_of(path), config, {"kind": TRAINED})
    with run.writing():
        checkpoints.save(run.checkpoints, 0, params=params)
    return arith_jax.load_run(path)


def made_up_run(keys, shares, tested=1.0, status="finished", longest=0, **more):
    """A report's row. `shares` has its accuracy by length, and `tested` that on its test split."""
    length = keys.get("data.digits", 3)
    cells = [Score(n, 0.1, round(x * 10_000), 10_000) for n, x in shares.items()]
    checkpoint = Checkpoint(
        0, Exposure(length, max(length, longest), False), {"id_accuracy": tested}, cells
    )
    return RunRow(keys, status, 0, {0: checkpoint}, parameters=1_000, **more)


def adder_params(name):
    """Trained weights from `fixtures/adders.npz`. Training would give other bits on another CPU."""
    with np.load(ROOT / "tests" / "fixtures" / "adders.npz") as stored:
        own = {k.partition("/")[2]: x for k, x in stored.items() if k.startswith(f"{name}/")}
    return traverse_util.unflatten_dict(own, sep="/")


def snapshot(directory):
    return {path: path.is_file() and path.read_bytes() for path in directory.rglob("*")}


def start(*words, fate=None, **environment):
    """A command in a process of its own. `fate` is that of `tests/doomed.py`."""
    fate = json.dumps(fate or {"pattern": "^never$"})
    return subprocess.Popen(
        [sys.executable, "-m", "tests.doomed", fate, *map(str, words)],
        cwd=ROOT,
        env=os.environ | environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def finish(process):
    """Its status, output and errors."""
    try:
        out, err = process.communicate(timeout=400)
    finally:
        process.kill()
    return process.returncode, out, err


def wait_for(condition, process):
    while not condition():
        assert process.poll() is None, finish(process)
        time.sleep(0.02)


def train_words(workdir, overrides=SMALL):
    return "train", "--config=equivalence_add", f"--workdir={workdir}", *config_flags(overrides)
