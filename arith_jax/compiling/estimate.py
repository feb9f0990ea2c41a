"""Starts an accelerator's compiler in a process of its own, which it keeps off the network."""

import json
import os
import pathlib
import subprocess
import sys
import tempfile
from typing import Any

from ml_collections import ConfigDict

from arith_jax.compiling.targets import require_compiler
from arith_jax.errors import InputError
from arith_jax.experiment import Experiment
from arith_jax.training.plan import Plan

OFFLINE = {
    "JAX_PLATFORMS": "cpu",
    "TPU_SKIP_MDS_QUERY": "1",
    "GCE_METADATA_IP": "127.0.0.1",
    "GCE_METADATA_HOST": "127.0.0.1",
    "TPU_WORKER_HOSTNAMES": "localhost",
    "TPU_ACCELERATOR_TYPE": "v5litepod-4",
}
"""Without these, `libtpu` asks a cloud's metadata server which machine it is on."""


def estimate(config: ConfigDict, topology: str, group: int) -> dict[str, Any]:
    """Returns what `arith-jax compile --json` prints."""
    require_compiler(topology)
    experiment = Experiment.from_config(config)
    if not experiment.source.has_weights:
        raise InputError("An endpoint's model runs elsewhere, so there is nothing to compile.")
    Plan(experiment)
    request = {"config": config.to_dict(), "topology": topology, "group": group}
    with tempfile.TemporaryDirectory() as folder:
        reply = pathlib.Path(folder, "reply.json")
        status = subprocess.run(
            [sys.executable, "-m", "arith_jax.compiling.compiler", reply],
            input=json.dumps(request).encode(),
            env=os.environ
            | OFFLINE
            | {"JAX_ENABLE_COMPILATION_CACHE": "false", "PYTHONPATH": os.pathsep.join(sys.path)},
            stdout=2,  # Standard output is kept for the result.
        ).returncode
        if status:
            raise InputError(f"The compiler ended with status {status}. Its message is above.")
        found = json.loads(reply.read_text())
    if "refusal" in found:
        raise InputError(found["refusal"])
    return {"topology": topology, **found}
