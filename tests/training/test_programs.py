"""One compiled step serves every rate, and a sweep's worker keeps it from run to run."""

import jax
import numpy as np

import arith_jax
from arith_jax.config.schema import make_config
from arith_jax.runtime import devices
from arith_jax.training.programs import KeptPrograms
from arith_jax.training.train import train_group
from tests.helpers import SMALL, slow

FIRST = SMALL | {"steps": 6, "lattice_sample": 0, "data.test_size": 20, "data.train_size": 200}
NUMBERS = {"learning_rate": 2e-2, "final_share": 0.5, "warmup_steps": 2, "beta2": 0.9}
SECOND = FIRST | {"seed": 1} | {f"optimizer.{key}": x for key, x in NUMBERS.items()}


@slow
def test_a_second_run_compiles_nothing_and_ends_as_it_would_alone(tmp_path, monkeypatch):
    compiled, start, kept = [], devices.start_compiling, KeptPrograms()
    monkeypatch.setattr(devices, "start_compiling", lambda *x: compiled.append(x) or start(*x))
    counts = []
    for name, keys in [("a", FIRST), ("b", SECOND), ("c", SECOND | {"model.dropout": 0.3})]:
        assert not train_group({str(tmp_path / name): make_config(keys)}, kept)
        counts.append(len(compiled))
    assert np.diff(counts).tolist() == [0, 1]  # The rate of dropout is part of the step.
    arith_jax.train_run(arith_jax.default_config(), tmp_path / "alone", SECOND)
    weights = (arith_jax.load_run(tmp_path / x).params for x in ("b", "alone"))
    jax.tree.map(np.testing.assert_array_equal, *weights)
