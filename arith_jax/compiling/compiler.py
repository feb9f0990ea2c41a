"""Runs an accelerator's compiler. Only a process that `estimate` has started may load it."""

import json
import pathlib
import sys
from collections.abc import Sequence
from typing import Any

import jax
from ml_collections import ConfigDict

from arith_jax.compiling.costs import costs_of
from arith_jax.compiling.programs import Work, programs_of
from arith_jax.compiling.targets import devices_of
from arith_jax.config.schema import make_config
from arith_jax.errors import InputError
from arith_jax.experiment import Experiment
from arith_jax.runtime import backend
from arith_jax.runtime.progress import say

_FIGURES = "bytes", "launches", "traffic_bytes", "host_waits", "estimated_cycles"


def compile_for(devices: Sequence[jax.Device], config: ConfigDict, group: int) -> dict[str, Any]:
    """Returns each program's memory on one device and its costs, or why it does not compile."""
    found: dict[str, dict[str, Any]] = {}
    with backend.pretending(devices):
        for work in programs_of(Experiment.from_config(config), group):
            say(f"compiling {work.name}")
            found[work.name] = dict.fromkeys(_FIGURES) | {"per": work.unit, "error": None}
            try:
                found[work.name] |= _figures(work)
            except jax.errors.JaxRuntimeError as error:  # Such as when it does not fit the chip.
                found[work.name]["error"] = " ".join(str(error).split())[:500]
    return found


def _figures(work: Work) -> dict[str, Any]:
    compiled = work.program.lower().compile()
    costs = costs_of(compiled.as_text() or "", work.open_trips)
    return {
        "bytes": _bytes(compiled.memory_analysis()),
        "launches": round(costs.launches / work.units, 1),
        "traffic_bytes": round(costs.traffic_bytes / work.units),
        # A TPU runs its loops and branches by itself.
        "host_waits": round(costs.host_waits / work.units, 3) * (backend.platform() != "tpu"),
        "estimated_cycles": round(costs.cycles / work.units) or None,
    }


def _bytes(memory: Any) -> int:
    parts = "argument", "output", "temp", "generated_code"
    return sum(getattr(memory, f"{x}_size_in_bytes") for x in parts) - memory.alias_size_in_bytes


def _answer(config: dict[str, Any], topology: str, group: int) -> dict[str, Any]:
    try:
        devices = devices_of(topology)
        return {
            "devices": len(devices),
            "programs": compile_for(devices, make_config(config), group),
        }
    except InputError as error:
        return {"refusal": str(error)}


if __name__ == "__main__":
    pathlib.Path(sys.argv[1]).write_text(json.dumps(_answer(**json.load(sys.stdin))))
