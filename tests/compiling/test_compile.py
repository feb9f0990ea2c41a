"""`arith-jax compile`. Each real compiler is tested only where it is at hand."""

import json
import os
import subprocess
import sys

import jax
import pytest

from arith_jax.compiling.compiler import compile_for
from arith_jax.compiling.costs import Costs, costs_of
from arith_jax.config.schema import make_config
from tests.helpers import SMALL, finish, optimized, require, slow, start

PROGRAM = """HloModule m

%updating (p0: f32[100,10], p1: f32[4,10], i: s32[]) -> f32[100,10] {
  %p0 = f32[100,10]{1,0} parameter(0)
  %p1 = f32[4,10]{1,0} parameter(1)
  %i = s32[] parameter(2)
  %row = f32[1,10]{1,0} slice(%p1), slice={[0:1], [0:10]}
  ROOT %updated = f32[100,10]{1,0} dynamic-update-slice(%p0, %row, %i, %i)
}

%cheap (p: bf16[5]) -> bf16[5] {
  ROOT %p = bf16[5]{0} parameter(0)
}

%dear (p: bf16[5]) -> bf16[5] {
  %p = bf16[5]{0:T(128)} parameter(0)
  ROOT %c = bf16[5]{0:T(128)} copy(%p), backend_config={"estimated_cycles":"20"}
}

%step (p: f32[100,10]) -> f32[100,10] {
  %p = f32[100,10]{1,0} parameter(0)
  %f = f32[100,10]{1,0} fusion(%p, %p, %p), kind=kLoop, calls=%updating
  %if = bf16[5]{0} conditional(%p), branch_computations={%cheap, %dear}
  ROOT %w = bf16[5]{0} while(%if), condition=%cheap, body=%dear, backend_config={"known_trip_count":{"n":"3"}}
}

ENTRY %main (p: f32[100,10]) -> f32[100,10] {
  %p = f32[100,10]{1,0} parameter(0)
  ROOT %w = f32[100,10]{1,0} while(%p), condition=%cheap, body=%step
}
"""  # noqa: E501


def test_costs_add_up_over_loops_and_branches():
    update, copy = 40 + 4 + 40, 10 + 10
    step = 1 + 1 + 3, update + 4 * copy, 1 + 1, 4 * 20
    assert costs_of(PROGRAM, 7) == Costs(7 * step[0], 7 * step[1], 7 * step[2] + 1, 7 * step[3])


def for_an_h100(*flags):
    folder = os.environ.get("ARITH_JAX_CUDA_COMPILER")
    require(folder, "names no folder with the CUDA compiler: see .ci/run")
    process = start("compile", "--topology=h100", "--json", *flags, PYTHONPATH=folder, XLA_FLAGS="")
    status, out, err = finish(process)
    assert status == 0, err
    return json.loads(out)["programs"]


@optimized
def test_an_h100_trains_and_scores_the_lattice_without_waiting():
    found = for_an_h100("--config=equivalence_add", "--config.model.layers=1", "--group=4")
    assert list(found) == ["training", "grouped_training", "decoding", "lattice"]
    for program in found.values():
        assert min(program["bytes"], program["launches"], program["traffic_bytes"]) > 0
        assert program["host_waits"] == 0
    one, four = found["training"], found["grouped_training"]
    assert 3 < four["traffic_bytes"] / one["traffic_bytes"] < 5
    assert four["launches"] < 2 * one["launches"]


@optimized
def test_an_h100_seldom_waits_in_a_rollout():
    found = for_an_h100("--config=tutor:task=add", "--config.model.layers=1")
    assert 0 < found["decoding"]["host_waits"] < 0.1


@slow
def test_every_program_compiles_from_shapes_alone():
    found = compile_for(jax.devices(), make_config(SMALL), group=8)
    assert list(found) == ["training", "grouped_training", "decoding", "lattice"]
    assert found["grouped_training"]["bytes"] > 3 * found["training"]["bytes"] > 0
    assert {(x["error"], x["estimated_cycles"]) for x in found.values()} == {(None, None)}


def test_bad_input_is_refused(refused, monkeypatch):
    assert "CHIP:SHAPE" in refused("compile", "--config=quickstart", "--topology=big")
    for compiler in ("libtpu", "jax_cuda12_plugin", "jax_cuda13_plugin"):
        monkeypatch.setitem(sys.modules, compiler, None)
    assert "arith_jax[cuda13]" in refused("compile", "--config=quickstart", "--topology=h100")
    assert "arith_jax[tpu]" in refused("compile", "--config=quickstart")


@slow
def test_libtpu_is_loaded_only_with_the_variables_that_keep_it_offline(tmp_path):
    """A stand-in for the package says what it was given."""
    (tmp_path / "libtpu.py").write_text(
        "import os, sys\n"
        "def configure_library_path(): pass\n"
        "def get_library_path():\n"
        "    if 'compiling/compiler' in sys.argv[0] or sys.argv[0] == '-m':\n"
        "        print('asks', os.environ.get('GCE_METADATA_IP'), file=sys.stderr)\n"
    )
    status, _, err = finish(start("compile", "--config=quickstart", PYTHONPATH=str(tmp_path)))
    assert (status, "asks 127.0.0.1" in err) == (2, True)
    assert "libtpu cannot describe v5e:2x2" in err


@pytest.mark.skipif("ARITH_JAX_LIBTPU" not in os.environ, reason="names no folder with libtpu")
@pytest.mark.parametrize(
    "flags",
    ["--config=equivalence_add --group=32", "--config=tutor", "--config=tutor --topology=v5e:4x4"],
)
@optimized
def test_the_tpu_compiler_takes_every_program(flags):
    command = ["unshare", "-n", sys.executable, "-m", "arith_jax", "compile", "--json"]
    environment = os.environ | {"PYTHONPATH": os.environ["ARITH_JAX_LIBTPU"]}
    result = json.loads(subprocess.check_output([*command, *flags.split()], env=environment))
    assert all(x["bytes"] and x["estimated_cycles"] for x in result["programs"].values())
