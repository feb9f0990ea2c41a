"""Scores runs with their table of position vectors shifted, to see whether offset 0 is taught less.

python -m analysis.offsets RUN... > result.json
"""

import json
import sys
from typing import Any

import numpy as np

from arith_jax import load_run
from arith_jax.storage.files import FORMAT_VERSION

SHIFT = 8
"""By this many rows the table moves, so that tests read ids which more offsets have trained."""


def _scores(workdir: str) -> dict[str, Any]:
    run = load_run(workdir)
    table = run.params["positions"]["embedding"]["table"]
    # Under `coupled` and `abacus`, id 0 marks the tokens outside numbers, and takes no offset.
    fixed = int(run.config.model.position != "absolute")
    shifted = np.hstack([table[:, :fixed], np.roll(table[:, fixed:], -SHIFT, axis=1)])
    models = {
        "as_tested": run,
        "shifted": run.edited(params={"positions/embedding/table": shifted}),
    }
    data = run.config.data
    scores = {
        name: x.score_lengths([data.digits], alphas=[data.alpha], examples=500)["mean"]
        for name, x in models.items()
    }
    return {"scheme": run.config.model.position, "seed": run.config.seed, **scores}


if __name__ == "__main__":
    print(json.dumps({"format_version": FORMAT_VERSION, "runs": list(map(_scores, sys.argv[1:]))}))
