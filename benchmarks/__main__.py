"""Runs the benchmarks: `python -m benchmarks CHECKPOINT.pt --out=FILE.json`."""

import importlib.metadata
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from absl import app, flags, logging

from arith_jax.runtime import backend
from arith_jax.storage import files
from benchmarks import host, lattice, lengths, pretrained, rollouts, start_up, timing, training

_LIBRARIES = "jax", "torch", "transformers"
PARTS = "lattice", "training", "lengths", "rollouts", "pretrained", "host", "start_up"
_PARTS = flags.DEFINE_multi_enum("part", PARTS, PARTS, "Measures only this. It may be repeated.")
_OUT = flags.DEFINE_string("out", None, "The JSON file to write.", required=True)
_MACHINE = flags.DEFINE_string("machine", "unnamed", "The processor's name, for the record.")
_EARLIER = flags.DEFINE_string("earlier", None, "A checkout to compare the start-up with.")
_REPEATS = flags.DEFINE_integer("repeats", 5, "Timed turns for each side.", lower_bound=1)


def main(arguments: list[str]) -> None:
    logging.set_verbosity(logging.ERROR)
    if len(arguments) != 2:
        raise app.UsageError("Name one nano minGPT checkpoint, such as model_14.pt.")
    if not timing.share_the_device():
        raise app.UsageError(
            "PyTorch does not run on a TPU. Use `python -m benchmarks.accelerator`."
        )
    out, repeats = Path(_OUT.value), _REPEATS.value
    result = files.read_json(out) if set(_PARTS.value) != set(PARTS) and out.exists() else {}
    setting = {
        "machine": _MACHINE.value,
        "platform": backend.describe(),
        "versions": {
            name: importlib.metadata.version(name).partition("+")[0] for name in _LIBRARIES
        },
        "repeats": repeats,
    }
    if any(result.get(key, value) != value for key, value in setting.items()):
        raise app.UsageError(f"{out} was measured in another setting. Run every part again.")
    result |= setting
    if "lattice" in _PARTS.value or "peak_flops" not in result:
        result["peak_flops"] = timing.matmul_peak()  # The lattice gives its share of it.
    peak = result["peak_flops"]
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        parts: dict[str, Callable[[], dict[str, Any]]] = {
            "lattice": lambda: {
                "nano": lattice.measure_nano(Path(arguments[1]), scratch, peak, repeats),
                "mini": lattice.measure_mini(scratch, peak, repeats),
            },
            "training": lambda: {
                name: training.measure(name, repeats, group=training.SEEDS * (name == "nano"))
                for name in training.RECIPES
            },
            "lengths": lambda: lengths.measure(scratch, repeats),
            "rollouts": lambda: rollouts.measure(scratch, repeats),
            "pretrained": lambda: pretrained.measure(repeats),
            "host": lambda: host.measure(scratch, repeats),
            "start_up": lambda: start_up.measure(scratch, repeats, _EARLIER.value),
        }
        for name in _PARTS.value:
            result[name] = parts[name]()
            files.write_json(out, result)
    print(out.read_text())


if __name__ == "__main__":
    app.run(main)
