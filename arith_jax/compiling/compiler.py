"""Runs the TPU compiler. Only a process that `estimate` has started may load it."""

import json
import pathlib
import sys
from collections.abc import Sequence
from typing import Any

import jax
from jax.experimental import topologies
from ml_collections import ConfigDict

from arith_jax.compiling.costs import cycles_of_a_trip
from arith_jax.compiling.programs import programs_of
from arith_jax.config.schema import make_config
from arith_jax.errors import InputError
from arith_jax.experiment import Experiment
from arith_jax.runtime import backend
from arith_jax.runtime.progress import say


def compile_for(devices: Sequence[jax.Device], config: ConfigDict, group: int) -> dict[str, Any]:
    """For each program: its memory on one device and its cycles, or why it does not compile."""
    found: dict[str, dict[str, Any]] = {}
    with backend.pretending(devices):
        for name, program, trip in programs_of(Experiment.from_config(config), group):
            say(f"compiling {name}")
            found[name] = {"bytes": None, "estimated_cycles": None, "per": trip, "error": None}
            try:
                compiled = program.lower().compile()
            except jax.errors.JaxRuntimeError as error:  # Such as when it does not fit the chip.
                found[name]["error"] = " ".join(str(error).split())[:500]
                continue
            cycles = cycles_of_a_trip(compiled.as_text() or "")
            found[name] |= {"bytes": _bytes(compiled.memory_analysis()), "estimated_cycles": cycles}
    return found


def _bytes(memory: Any) -> int:
    parts = "argument", "output", "temp", "generated_code"
    return sum(getattr(memory, f"{x}_size_in_bytes") for x in parts) - memory.alias_size_in_bytes


def _answer(config: dict[str, Any], topology: str, group: int) -> dict[str, Any]:
    try:
        devices = topologies.get_topology_desc(topology, "tpu").devices
    except (RuntimeError, ValueError) as error:
        return {"refusal": f"libtpu cannot describe {topology}: {' '.join(str(error).split())}"}
    try:
        return {
            "devices": len(devices),
            "programs": compile_for(devices, make_config(config), group),
        }
    except InputError as error:
        return {"refusal": str(error)}


if __name__ == "__main__":
    pathlib.Path(sys.argv[1]).write_text(json.dumps(_answer(**json.load(sys.stdin))))
