"""`python -m arith_jax.sweep.job PLAN INDEX` trains one shard, as each of Slurm's jobs does.

The plan holds every config in full, so a job does not see edits made while it waited.
"""

import sys
from typing import Any

from arith_jax.config.changed_defaults import stored_config
from arith_jax.runtime import interrupts
from arith_jax.storage import files, paths
from arith_jax.storage.sweep_record import Tuning
from arith_jax.sweep.plan import PlannedRun
from arith_jax.sweep.runner import Sweep
from arith_jax.sweep.shards import train_shard

_OPTIONS = "group", "runs_per_gpu", "report", "platform"


def plan_of(sweep: Sweep, shards: int) -> dict[str, Any]:
    """Returns all that a job must know of its sweep, for a file in the sweep's `shards` folder."""
    runs = [(run.name, run.settings, run.config.to_dict()) for run in sweep.runs]
    return {"runs": runs, "tuning": sweep.tuning, "shards": shards} | {
        name: getattr(sweep, name) for name in _OPTIONS
    }


def main(plan_file: str, index: str) -> int:
    """Returns the exit status, which is that of `arith-jax sweep`."""
    plan = files.read_json(plan_file)
    runs = [PlannedRun(name, settings, stored_config(x)) for name, settings, x in plan["runs"]]
    options = {name: plan[name] for name in _OPTIONS}
    tuning = {folder: Tuning(*x) for folder, x in plan["tuning"].items()}
    sweep = Sweep(runs, paths.path_of(plan_file).parent.parent, tuning=tuning, **options)
    try:
        with interrupts.raising():
            result = train_shard(sweep, int(index), plan["shards"])
    except interrupts.Interrupted as stop:
        print("Interrupted. The runs resume when the job does.")
        return 128 + stop.number
    for row in result["tuning"] + result["runs"]:
        print(f"{row['name']}: {row.get('error', row['status'])}")
    return 3 if result["failed"] else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
