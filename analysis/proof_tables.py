"""Tables of what `certify` found."""

import json
import math
from typing import Any

from analysis.common import RESULTS, markdown_table, read_result, read_seeds
from arith_jax.plots.percent import percent
from arith_jax.storage.proofs import CHECKER

_RUNS = {
    **{f"short_{x}": f"tutor:task={x},view=short" for x in ("copy", "reverse", "add")},
    **{x: x for x in ("open_tutor_add", "column_add", "open_tutor_multiply")},
}
_PUBLISHED = {
    "staghado_122": 122,
    "rezabyt_311": 311,
    "staghado_122_lbfgs": 122,
    "dimopep_140": 140,
    "evindor_67": 67,
    "evindor_57": 57,
    "vijec_52": 52,
}
"""The weights as their authors count them, before shared or factored matrices are written out."""


def _verdict(result: dict[str, Any]) -> str:
    if result.get("checker", 0) < CHECKER:
        return "stale: run `certify` again"
    if problem := result["counterexample"]:
        return f"refuted: `{problem}` gives {result['answer']}"
    if result["in_exact_arithmetic"] != result["verdict"]:
        return f"{result['verdict']}, and {result['in_exact_arithmetic']} in exact arithmetic"
    return str(result["verdict"])


def _margin(result: dict[str, Any]) -> str:
    """Returns the bound below all margins, rounded down so that it stays a bound."""
    if _verdict(result) != "proved":
        return "none"
    return f"{math.floor(result['least_margin'] * 10) / 10:.1f}"


def proofs() -> str:
    rows = []
    for name, preset in _RUNS.items():
        seeds = read_seeds(f"proofs/{name}")
        proved = sum(_verdict(x) == "proved" for x in seeds.values())
        others = (f"Seed {n} is {_verdict(x)}" for n, x in seeds.items() if _verdict(x) != "proved")
        verdicts = ". ".join([f"{proved} of {len(seeds)}", *others])
        margins = " / ".join(map(_margin, seeds.values()))
        seconds = " / ".join(f"{x['wall_seconds']:.0f}" for x in seeds.values())
        error = max(x.get("allowance") or 0 for x in seeds.values())
        rows.append([f"`{preset}`", seeds[0]["views"], verdicts, margins, f"{error:.2g}", seconds])
    return markdown_table(
        ["Preset", "Views", "Proved", "Margin, at least", "Rounding", "Seconds"], rows
    )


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
    """Returns the verdicts on other people's 10-digit adders."""
    rows = (
        [f"`{name}`", weights, _verdict(x), *_closest(x), f"{x['wall_seconds']:.0f}"]
        for name, weights in _PUBLISHED.items()
        for x in [read_result(f"proofs/adders/{name}")]
    )
    header = ["Model", "Weights", "Verdict", "Closest margin", "Its rounding, at most", "Seconds"]
    return markdown_table(header, rows)


def _closest(result: dict[str, Any]) -> list[str]:
    if result["verdict"] != "proved":
        return ["", ""]
    return [f"{result['closest_margin']:.2f}", f"{result['allowance']:.2g}"]


def repairs() -> str:
    """Returns what `repair` made of the two refuted adders, and of each seed of `ten_digits`."""
    found = [
        (f"`{name}`", "", read_result(f"proofs/repaired/{name}")) for name in list(_PUBLISHED)[:2]
    ]
    for seed, result in read_seeds("proofs/ten_digits").items():
        trained = read_result(f"proofs/ten_digits/trained{seed}")
        found.append((f"`ten_digits`, seed {seed}", f"{trained['wall_seconds']:.0f}", result))
    rows = (
        [name, training, x["rounds"], _verdict(x), f"{x['wall_seconds']:.0f}"]
        for name, training, x in found
    )
    header = ["Model", "Seconds to train", "Rounds", "Verdict", "Seconds to repair and prove"]
    return markdown_table(header, rows)


TABLES = [proofs, refutations, adders, repairs]
