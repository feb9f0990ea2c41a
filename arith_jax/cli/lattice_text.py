"""A lattice result in plain words."""

from typing import Any

from arith_jax.plots.percent import percent
from arith_jax.storage.paths import Path

REGION_NAMES = {
    "in_range": "both in training range",
    "a_beyond": "a beyond it",
    "b_beyond": "b beyond it",
    "both_beyond": "both beyond it",
}
_COLUMNS = {
    "pairs": "pairs",
    "correct": "correct",
    "rule_matches": "follow rule",
    "neither": "neither",
}


def describe_lattice(result: dict[str, Any]) -> str:
    window = "{} <= a < {} and {} <= b < {}".format(*result["a"], *result["b"])
    scope = "all" if result["sample_seed"] is None else "a uniform random sample of"
    lines = [
        f"Scored {scope} {result['pairs']:,} pairs with {window}.",
        f"The rule is {result['rule']}.",
        "",
        *_table(result),
        "",
        *_findings(result),
    ]
    if result["training_pairs"]:
        lines.append(f"{result['training_pairs']:,} of the scored pairs were training problems.")
    if result["not_numbers"]:
        lines.append(f"{result['not_numbers']:,} outputs were not numbers, and count as wrong.")
    if result["reused_pairs"]:
        lines.append(f"{result['reused_pairs']:,} answers came from tiles stored earlier.")
    if result["pairs_per_second"]:
        speed, backend = result["pairs_per_second"], result["platform"]["backend"]
        lines.append(f"Decoding took {result['seconds']:.1f} s on {backend}: {speed:,.0f} pairs/s.")
    lines.append(f"Figure: {result['figure']}")
    if result["rule_matches"] < result["pairs"]:
        lines.append(f"First exceptions to the rule: {Path(result['directory'], 'exceptions.csv')}")
    return "\n".join(lines)


def _table(result: dict[str, Any]) -> list[str]:
    rows = {REGION_NAMES[name]: counts for name, counts in result["regions"].items()}
    lines = [" " * 24 + "".join(f"{title:>14}" for title in _COLUMNS.values())]
    for name, counts in (rows | {"all": result}).items():
        if counts["pairs"]:
            lines.append(f"  {name:<22}" + "".join(f"{counts[key]:>14,}" for key in _COLUMNS))
    return lines


def _findings(result: dict[str, Any]) -> list[str]:
    inside = result["regions"]["in_range"]
    beyond = {key: result[key] - inside[key] for key in _COLUMNS}
    lines = []
    if inside["pairs"]:
        right = percent(inside["correct"] / inside["pairs"])
        lines.append(f"Within its training range, the model is right on {right} of pairs.")
    if beyond["pairs"]:
        right, ruled = (beyond[key] / beyond["pairs"] for key in ("correct", "rule_matches"))
        lines.append(
            f"Beyond it, the model is right on {percent(right)} and follows the rule on "
            f"{percent(ruled)}."
        )
        if ruled >= 0.99:
            lines.append("So it fails in one exact way: it ignores the digits that the rule does.")
        else:
            lines.append("So the rule does not fully describe this model.")
    if result["intervals"]:
        low, high = map(percent, result["intervals"]["rule_matches"])
        lines.append(f"Over the whole window, {low} to {high} follow the rule (95% interval).")
    return lines
