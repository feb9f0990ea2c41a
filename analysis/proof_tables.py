"""Tables of what `certify` found."""

import json
import math
from typing import Any

from analysis.common import RESULTS, markdown_table, read_result, read_seeds
from arith_jax.plots.percent import percent

_RUNS = {
    **{f"short_{x}": f"tutor:task={x},view=short" for x in ("copy", "reverse", "add")},
    **{x: x for x in ("open_tutor_add", "column_add", "open_tutor_multiply")},
}


def _verdict(result: dict[str, Any]) -> str:
    if problem := result["counterexample"]:
        return f"refuted: `{problem}` gives {result['answer']}"
    return str(result["verdict"])


def _margin(result: dict[str, Any]) -> str:
    """Rounded down, since it is a promise."""
    if result["verdict"] != "proved":
        return "none"
    is_bound = result["views_run"] < result["views"]
    return "≥" * is_bound + f"{math.floor(result['least_margin'] * 10) / 10:.1f}"


def proofs() -> str:
    rows = []
    for name, preset in _RUNS.items():
        seeds = read_seeds(f"proofs/{name}")
        proved = sum(x["verdict"] == "proved" for x in seeds.values())
        others = (
            f"Seed {n} is {_verdict(x)}" for n, x in seeds.items() if x["verdict"] != "proved"
        )
        verdicts = ". ".join([f"{proved} of {len(seeds)}", *others])
        margins = " / ".join(map(_margin, seeds.values()))
        seconds = " / ".join(f"{x['wall_seconds']:.0f}" for x in seeds.values())
        rows.append([f"`{preset}`", seeds[0]["views"], verdicts, margins, seconds])
    return markdown_table(["Preset", "Views", "Proved", "Least margin", "Seconds"], rows)


def refutations() -> str:
    """The checkpoints of one run of `column_add`."""
    folder, rows = RESULTS / "proofs" / "checkpoints", []
    for row in map(json.loads, (folder / "metrics.jsonl").read_text("utf-8").splitlines()):
        if (folder / f"step{row['step']}.json").exists():
            result = read_result(f"proofs/checkpoints/step{row['step']}")
            seconds = f"{result['wall_seconds']:.0f}"
            rows.append([row["step"], percent(row["id_accuracy"]), _verdict(result), seconds])
    return markdown_table(["Step", "Test split", "Verdict", "Seconds"], rows)


TABLES = [proofs, refutations]
