"""Runs an `arith-jax` command, and adds its peak memory, wall time and $MACHINE to its JSON.

python -m benchmarks.cost eval lattice --workdir=runs/model_s2 > result.json
"""

import json
import os
import resource
import subprocess
import sys
import tempfile
import time

from arith_jax.storage.files import FORMAT_VERSION


def main() -> None:
    started = time.perf_counter()
    command = [sys.executable, "-m", "arith_jax", *sys.argv[1:], "--json"]
    with tempfile.TemporaryDirectory() as cache:  # An empty one, so that compiling is counted.
        environment = os.environ | {"XDG_CACHE_HOME": cache}
        finished = subprocess.run(command, stdout=subprocess.PIPE, env=environment, check=False)
    if finished.returncode:
        sys.exit(finished.returncode)
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
    costs = {
        "machine": os.environ.get("MACHINE", "unnamed"),
        "wall_seconds": time.perf_counter() - started,
        "peak_bytes": peak if sys.platform == "darwin" else peak * 1024,
    }
    print(json.dumps({"format_version": FORMAT_VERSION, **json.loads(finished.stdout), **costs}))


if __name__ == "__main__":
    main()
