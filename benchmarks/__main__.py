"""Runs the benchmarks: `python -m benchmarks CHECKPOINT.pt... --out=FILE.json`."""

import importlib.metadata
import tempfile
from pathlib import Path

from absl import app, flags, logging

from arith_jax import devices, files
from benchmarks import lattice, lengths, timing, training

_LIBRARIES = "jax", "torch", "transformers"
_OUT = flags.DEFINE_string("out", None, "The JSON file to write.", required=True)
_MACHINE = flags.DEFINE_string("machine", "unnamed", "The processor's name, for the record.")
_REPEATS = flags.DEFINE_integer("repeats", 5, "Timed turns for each side.", lower_bound=1)


def main(arguments: list[str]) -> None:
    logging.set_verbosity(logging.ERROR)
    checkpoints = [Path(argument) for argument in arguments[1:]]
    if not checkpoints:
        raise app.UsageError("Name one or more nano minGPT checkpoints, such as model_s2.pt.")
    if not devices.on_cpu():
        raise app.UsageError("The peer runs on the CPU. Set JAX_PLATFORMS=cpu to match it.")
    peak = timing.matmul_peak()
    with tempfile.TemporaryDirectory() as scratch:
        result = {
            "machine": _MACHINE.value,
            "platform": devices.describe(),
            "versions": {name: importlib.metadata.version(name) for name in _LIBRARIES},
            "repeats": _REPEATS.value,
            "peak_flops": peak,
            "lattice": {
                path.stem: lattice.measure(path, Path(scratch), peak, _REPEATS.value)
                for path in checkpoints
            },
            "training": training.measure(_REPEATS.value),
            "lengths": lengths.measure(Path(scratch), _REPEATS.value),
        }
    files.write_json(Path(_OUT.value), result)
    print(Path(_OUT.value).read_text())


if __name__ == "__main__":
    app.run(main)
