"""Where the compiler is in doubt, a fault that is planted in a fast program stops the scoring."""

import jax
import pytest

import arith_jax
from arith_jax import InputError
from arith_jax.evals.lattice.decoders.base import OnDevice
from arith_jax.models.kernels.base import Kernel
from arith_jax.runtime import backend, devices
from tests.helpers import slow
from tests.inference.test_sampling import SETTINGS, untrained

PROBLEMS = "12+34", "56+78", "90+9"


@pytest.fixture
def dropped(monkeypatch):
    """Compiles with an option that XLA does not know, as a later release might not know ours."""
    monkeypatch.setattr(devices, "dropped_options", set())
    devices._compile(jax.jit(lambda: 0).lower(), {"xla_cpu_forgotten_option": True})
    assert devices.dropped_options == {"xla_cpu_forgotten_option"}


def test_a_wrong_kernel_is_caught_and_the_plain_path_avoids_it(workdir, dropped, monkeypatch):
    right = arith_jax.load_run(workdir).ask(*PROBLEMS)
    call, stored = Kernel.__call__, set(workdir.rglob("*.json"))
    monkeypatch.setattr(Kernel, "__call__", lambda *x: -call(*x))
    with pytest.raises(InputError, match="ARITH_JAX_PLAIN=1"):
        arith_jax.load_run(workdir).score_lengths([2], examples=20)
    assert set(workdir.rglob("*.json")) == stored
    monkeypatch.setenv(backend.PLAIN, "1")
    assert arith_jax.load_run(workdir).ask(*PROBLEMS) == right


@pytest.mark.parametrize("sample", [None, pytest.param(400, marks=slow)])
def test_a_wrong_lattice_is_caught_on_an_accelerator(workdir, as_gpu, monkeypatch, sample):
    as_gpu()
    numbers = OnDevice.numbers
    monkeypatch.setattr(OnDevice, "numbers", lambda *x: numbers(*x) + 1)
    stored = set(workdir.rglob("*.npz"))
    with pytest.raises(InputError, match="the lattice has another answer"):
        arith_jax.load_run(workdir).score_lattice(range(20), range(20), sample=sample)
    assert set(workdir.rglob("*.npz")) == stored


@slow
@pytest.mark.parametrize("name", sorted(SETTINGS))
def test_right_programs_pass_also_when_they_sample(name, dropped):
    keys, problem = SETTINGS[name]
    run = untrained(keys)
    assert len(set(run.sample(problem, n=20, temperature=2)[0])) > 1
    assert run._loaded.predictor.batcher._checked
