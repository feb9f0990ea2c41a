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
_PUBLISHED = {
    "staghado_122": 122,
    "rezabyt_311": 311,
    "staghado_122_lbfgs": 122,
    "dimopep_140": 140,
}
"""The weights as their authors count them, before shared or factored matrices are written out."""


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


def adders() -> str:
    """Returns the verdicts on other people's 10-digit adders, and on each seed of ours."""
    found = {
        (f"`{name}`", weights): read_result(f"proofs/adders/{name}")
        for name, weights in _PUBLISHED.items()
    }
    for seed, result in read_seeds("proofs/ten_digits").items():
        trained = read_result(f"proofs/ten_digits/trained{seed}")
        name = f"Ours, seed {seed} ({percent(trained['id_accuracy'])} of its test split)"
        found[name, trained["parameters"]] = result
    rows = (
        [*model, _verdict(x), *_margins(x), f"{x['wall_seconds']:.0f}"]
        for model, x in found.items()
    )
    header = ["Model", "Weights", "Verdict", "Least margin seen", "Allowance", "Seconds"]
    return markdown_table(header, rows)


def _margins(result: dict[str, Any]) -> list[str]:
    if result["verdict"] != "proved":
        return ["", ""]
    return [f"{result['least_margin_seen']:.1f}", f"{result['allowance']:.2g}"]


TABLES = [proofs, refutations, adders]
