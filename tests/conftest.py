import atexit
import functools
import gc
import importlib.metadata
import json
import os
import shutil
import tempfile
from pathlib import Path

# Set before JAX loads, and inherited by subprocesses. Tests never look for an accelerator.
os.environ["JAX_PLATFORMS"] = "cpu"
os.environ["JAX_NUM_CPU_DEVICES"] = "2"
os.environ["EPATH_USE_TF"] = "false"  # TensorFlow would pass by the stand-in for a bucket.
os.environ["OMP_NUM_THREADS"] = "1"  # NumPy's and PyTorch's idle threads would take a core.
if "JAX_COMPILATION_CACHE_DIR" not in os.environ:  # Many tests compile the same programs.
    os.environ["JAX_COMPILATION_CACHE_DIR"] = tempfile.mkdtemp()
    atexit.register(shutil.rmtree, os.environ["JAX_COMPILATION_CACHE_DIR"], ignore_errors=True)
os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0.05"

# Compiling takes most of the tests' time. Without LLVM's optimizer a program compiles about three
# times as fast and runs five times as slowly, so only what is marked `optimized` gets it.
os.environ["JAX_DISABLE_MOST_OPTIMIZATIONS"] = "true"
# These flags save a third of the compiling where the optimizer does run.
os.environ.setdefault(
    "XLA_FLAGS",
    "--xla_backend_optimization_level=1 --xla_llvm_disable_expensive_passes=true"
    + " --xla_cpu_use_fusion_emitters=false --xla_cpu_parallel_codegen_split_count=1"
    * importlib.metadata.version("jaxlib").startswith("0.10."),  # XLA stops at an unknown flag.
)

import pytest
from matplotlib.figure import Figure

import arith_jax
from arith_jax.cli.main import _OBJECTS_BETWEEN_COLLECTIONS, main
from arith_jax.plots import lattice
from arith_jax.runtime import backend, tuning
from tests.helpers import CHECKPOINTS, SMALL, optimizing, require
from tests.tiny_models import save_tiny_gpt2


def pytest_collection_finish():
    """Spares the collector what the imports made, and makes it as rare as the commands do."""
    gc.freeze()
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)


@pytest.fixture(scope="session")
def torch():
    try:
        import torch
    except ImportError:
        require(False, "needs PyTorch: install the `torch` extra")
    return torch


@pytest.fixture(scope="session")
def authors(torch):
    require(CHECKPOINTS.is_dir(), "needs the authors' checkpoints in ../shared/data/mingpt_adder")
    return CHECKPOINTS


@pytest.fixture(scope="session")
@optimizing()
def trained(tmp_path_factory):
    """A half-trained run and its result. Tests that change it work on `workdir`."""
    path = tmp_path_factory.mktemp("trained") / "run"
    return path, arith_jax.train_run(arith_jax.default_config(), path, SMALL)


@pytest.fixture(scope="session")
def tiny_gpt2(tmp_path_factory):
    return save_tiny_gpt2(tmp_path_factory.mktemp("tiny_gpt2"))


@pytest.fixture
def optimizing_compiler():
    with optimizing():
        yield


@pytest.fixture(autouse=True)
def blank_figures(request, monkeypatch):
    """Drawing takes longer than scoring a small model, so only tests marked `draws` do it."""
    if not request.node.get_closest_marker("draws"):
        blank = functools.partial(Figure.savefig, Figure((0.1, 0.1)))
        monkeypatch.setattr(
            Figure, "savefig", lambda _, file, format, **__: blank(file, format=format)
        )
        monkeypatch.setattr(lattice, "lattice_figure", lambda *_: Figure((0.1, 0.1)))


@pytest.fixture
def as_gpu(monkeypatch):
    """After a call, the CPU runs a GPU's programs, in small batches."""

    def switch():
        monkeypatch.setattr(backend, "platform", lambda: "gpu")
        small = tuning.PLATFORMS["gpu"]._replace(batch=128, pairs_at_once=1_280)
        monkeypatch.setitem(tuning.PLATFORMS, "gpu", small)

    return switch


@pytest.fixture
def refused(capsys):
    """Runs a command that must be refused. Gives its one line of error."""

    def run(*words):
        status = main([str(word) for word in words])
        out, err = capsys.readouterr()
        assert (status, out) == (2, ""), err
        assert "Traceback" not in err
        return err[err.index("arith-jax: error: ") :]

    return run


@pytest.fixture
def workdir(trained, tmp_path):
    return Path(shutil.copytree(trained[0], tmp_path / "run"))


@pytest.fixture
def cli(capsys):
    """Runs a command that must succeed. Gives its text, or with --json its object."""

    def run(*words):
        status = main([str(word) for word in words])
        out, err = capsys.readouterr()
        assert status == 0, err
        return json.loads(out) if "--json" in words else out

    return run
