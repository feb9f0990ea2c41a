"""The fixed cost of a run: five steps, from start to exit, with a warm compilation cache."""

import itertools
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

from benchmarks.timing import take_turns


def measure(scratch: Path, repeats: int, earlier: str | None) -> dict[str, Any]:
    """`earlier` is a checkout of another release, which then takes turns with this one."""
    names = (scratch / f"start{n}" for n in itertools.count())

    def seconds(checkout: Path) -> float:
        command = [sys.executable, "-m", "arith_jax", "train", "--config=equivalence_add"]
        command += ["--config.steps=5", f"--workdir={next(names)}"]
        started = time.perf_counter()
        subprocess.run(command, cwd=checkout, check=True, capture_output=True)
        return time.perf_counter() - started

    sides = {"ours": lambda: seconds(Path(__file__).parent.parent)}
    if earlier:
        sides["earlier"] = lambda: seconds(Path(earlier))
    return {"seconds": take_turns(sides, repeats)}
