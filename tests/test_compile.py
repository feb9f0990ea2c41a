"""`arith-jax compile`. The TPU compiler itself is tested only where `libtpu` is at hand."""

import json
import os
import subprocess
import sys

import jax
import pytest

from arith_jax.compiling.compiler import compile_for
from arith_jax.compiling.costs import cycles_of_a_trip
from arith_jax.config.schema import make_config
from tests.helpers import SMALL, finish, slow, start


def cost(cycles):
    return 'backend_config={"window_config":{"estimated_cycles":"' + str(cycles) + '"}}'


def computation(name, *lines):
    return "\n".join([f"{name} (p: f32[]) -> f32[] {{", *(f"  %x = f32[] {x}" for x in lines), "}"])


def test_cycles_are_those_of_one_trip_of_the_main_loop():
    three_times = 'backend_config={"known_trip_count":{"n":"3"}}'
    parts = [
        computation("%fused.1", f"convolution(%p), {cost(9_000)}"),
        computation("%cheap", f"fusion(%p), {cost(1)}"),
        computation("%dear", f"fusion(%p), {cost(20)}"),
        computation(
            "%step.2",
            f"fusion(%p), kind=kOutput, calls=%fused.1, {cost(100)}",
            "conditional(%p), branch_computations={%cheap, %dear}",
            f"while(%p), condition=%c, body=%cheap, {three_times}",
            "while(%p), condition=%c, body=%dear",
        ),
        computation("ENTRY %main", f"copy(%p), {cost(5_000)}", "while(%p), body=%step.2"),
    ]
    assert cycles_of_a_trip("\n\n".join(["HloModule m", *parts])) == 100 + 20 + 3


@slow
def test_every_program_compiles_from_shapes_alone():
    found = compile_for(jax.devices(), make_config(SMALL), group=8)
    assert list(found) == ["training", "grouped_training", "decoding", "lattice"]
    assert found["grouped_training"]["bytes"] > 3 * found["training"]["bytes"] > 0
    assert {(x["error"], x["estimated_cycles"]) for x in found.values()} == {(None, None)}


def test_bad_input_is_refused(refused, monkeypatch):
    assert "CHIP:SHAPE" in refused("compile", "--config=quickstart", "--topology=big")
    monkeypatch.setitem(sys.modules, "libtpu", None)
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
def test_the_tpu_compiler_takes_every_program(flags):
    command = ["unshare", "-n", sys.executable, "-m", "arith_jax", "compile", "--json"]
    environment = os.environ | {"PYTHONPATH": os.environ["ARITH_JAX_LIBTPU"]}
    result = json.loads(subprocess.check_output([*command, *flags.split()], env=environment))
    assert all(x["bytes"] and x["estimated_cycles"] for x in result["programs"].values())
