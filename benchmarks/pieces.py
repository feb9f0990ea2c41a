"""Times training with each mixer and costly scheme: `python -m benchmarks.pieces --out=FILE.json`.

All have the same model and texts, those of `training.PIECES`. The mixers take turns with PyTorch.
The schemes, Canon layers and the plain code take turns with our own absolute positions.
"""

import functools
import importlib.metadata
from typing import Any
from unittest import mock

from absl import app, flags, logging

from arith_jax.models import attention
from arith_jax.models.kernels import choice
from arith_jax.runtime import backend
from arith_jax.storage import files
from benchmarks import timing, training
from benchmarks.stepping import Turns
from benchmarks.torch_mixers import MIXERS

_OUT = flags.DEFINE_string("out", None, "The JSON file to write.", required=True)
_MACHINE = flags.DEFINE_string("machine", "unnamed", "The processor's name, for the record.")
_REPEATS = flags.DEFINE_integer("repeats", 9, "Timed turns for each side.", lower_bound=1)
_CHANGES = {
    **{x: {"model.position": x} for x in ("absolute", "deberta", "path", "fire", "cope")},
    "canon": {"model.canon": "ABCD"},
}


def against_absolute(repeats: int) -> dict[str, Any]:
    """Returns the steps a second of each scheme, of Canon, and of `attend` as the kernel."""
    sides, recipe = {}, training.PIECES
    for name, changes in _CHANGES.items():
        sides[name] = Turns([recipe.experiment(changes)], recipe.steps)
    with mock.patch.object(choice, "Triangle", return_value=attention.attend):
        sides["without_triangle"] = Turns([recipe.experiment({})], recipe.steps)
        sides["without_triangle"]()  # It compiles on its first turn.
    rates = {name: functools.partial(timing.rate, side) for name, side in sides.items()}
    return timing.take_turns(rates, repeats)


def main(arguments: list[str]) -> None:
    logging.set_verbosity(logging.ERROR)
    if not timing.share_the_device():
        raise app.UsageError("PyTorch does not run on a TPU. Use `benchmarks.accelerator`.")
    libraries = "jax", "torch", "transformers"
    result = {
        "machine": _MACHINE.value,
        "platform": backend.describe(),
        "versions": {x: importlib.metadata.version(x).partition("+")[0] for x in libraries},
        "repeats": _REPEATS.value,
        "mixers": {name: training.measure(name, _REPEATS.value) for name in MIXERS},
        "steps_per_second": against_absolute(_REPEATS.value),
    }
    files.write_json(_OUT.value, result)


if __name__ == "__main__":
    app.run(main)
