"""Times what compiling adds to a sweep's runs: `python -m benchmarks.reuse --out=FILE.json`.

It trains one scheme of `compare_positions:size=standard` as a sweep's worker does: in one process,
on one core, and at first with an empty compilation cache. Later runs have a new seed or a new rate.
"""

import os
import tempfile
import time
from pathlib import Path

import jax
from absl import app, flags, logging

from arith_jax.config.presets import resolve_config
from arith_jax.storage import files
from arith_jax.training.programs import KeptPrograms
from arith_jax.training.train import train_group

_OUT = flags.DEFINE_string("out", None, "The JSON file to write.", required=True)
_MACHINE = flags.DEFINE_string("machine", "unnamed", "The processor's name, for the record.")
_RUNS = (
    ("first", 0, 1e-3),
    *(("new_seed", 1, 1e-3), ("new_rate", 1, 2e-3)),
    *(("new_seed", 2, 2e-3), ("new_rate", 2, 3e-3)),
)


def main(arguments: list[str]) -> None:
    logging.set_verbosity(logging.ERROR)
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    seconds: dict[str, list[float]] = {}
    with tempfile.TemporaryDirectory() as folder:
        os.environ["XDG_CACHE_HOME"], kept = folder, KeptPrograms()
        for number, (kind, seed, rate) in enumerate(_RUNS):
            keys = {"model.position": "rope", "seed": seed, "optimizer.learning_rate": rate}
            config = resolve_config("compare_positions:size=standard", keys)
            started = time.process_time()
            if errors := train_group({str(Path(folder, str(number))): config}, kept):
                raise SystemExit(str(errors))
            jax.clear_caches()
            seconds.setdefault(kind, []).append(time.process_time() - started)
    files.write_json(_OUT.value, {"machine": _MACHINE.value, "cpu_seconds": seconds})


if __name__ == "__main__":
    app.run(main)
