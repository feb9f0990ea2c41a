"""Times two short commands from start to exit, with a warm compilation cache."""

import functools
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

from benchmarks.timing import take_turns

_COMMANDS = {
    "train": ("train", "--config=equivalence_add", "--config.steps=5"),
    "ask": ("ask", "349+705"),
}


def measure(scratch: Path, repeats: int, earlier: str | None) -> dict[str, Any]:
    """Returns the seconds of five training steps, and of `ask` on that run.

    `earlier` is a checkout of another release, with its own `.venv`, which then takes turns.
    """
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "", "XDG_CACHE_HOME": str(scratch)}

    def seconds(command: str, python: Path, checkout: Path) -> float:
        workdir = scratch / "start_up"
        if command == "train":
            shutil.rmtree(workdir, ignore_errors=True)
        words = [str(python), "-m", "arith_jax", *_COMMANDS[command], f"--workdir={workdir}"]
        started = time.perf_counter()
        subprocess.run(words, cwd=checkout, env=environment, check=True, capture_output=True)
        return time.perf_counter() - started

    releases = {"ours": (Path(sys.executable), Path(__file__).parent.parent)}
    if earlier:
        releases["earlier"] = Path(earlier, ".venv/bin/python").absolute(), Path(earlier)
    return {
        command: take_turns(
            {side: functools.partial(seconds, command, *x) for side, x in releases.items()}, repeats
        )
        for command in _COMMANDS
    }
