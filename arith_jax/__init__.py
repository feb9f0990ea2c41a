"""A JAX laboratory for how transformers learn, and fail to generalize, arithmetic.

The names in `__all__` here and in `arith_jax.extend` are the public API, and keep working in later
releases. Every other submodule is private. Importing the package starts no JAX backend.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from arith_jax.config.presets import load_config
    from arith_jax.config.schema import default_config
    from arith_jax.errors import InputError
    from arith_jax.evals.lattice.result import LatticeResult
    from arith_jax.exchange.datasets import tfds_builder
    from arith_jax.exchange.export import export_run
    from arith_jax.exchange.functions import from_function
    from arith_jax.exchange.importing import import_model
    from arith_jax.inference.activations import Inspection
    from arith_jax.inference.function import Batch
    from arith_jax.inference.generated import Generated
    from arith_jax.report.page import write_report
    from arith_jax.report.results import load_results
    from arith_jax.run import Run, load_run
    from arith_jax.sweep.compare import compare_with_published
    from arith_jax.sweep.launch import run_sweep
    from arith_jax.training.train import train_run

__version__ = "0.1.0"
__all__ = [
    "Batch",
    "Generated",
    "InputError",
    "Inspection",
    "LatticeResult",
    "Run",
    "compare_with_published",
    "default_config",
    "export_run",
    "from_function",
    "import_model",
    "load_config",
    "load_results",
    "load_run",
    "run_sweep",
    "tfds_builder",
    "train_run",
    "write_report",
]

# Imported on first use, so that `--help` and a mistyped flag do not wait for JAX.
_HOMES = {
    "Batch": "inference.function",
    "Generated": "inference.generated",
    "InputError": "errors",
    "Inspection": "inference.activations",
    "LatticeResult": "evals.lattice.result",
    "Run": "run",
    "compare_with_published": "sweep.compare",
    "default_config": "config.schema",
    "export_run": "exchange.export",
    "from_function": "exchange.functions",
    "import_model": "exchange.importing",
    "load_config": "config.presets",
    "load_results": "report.results",
    "load_run": "run",
    "run_sweep": "sweep.launch",
    "tfds_builder": "exchange.datasets",
    "train_run": "training.train",
    "write_report": "report.page",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
