"""Tables of the equivalence effect."""

from collections.abc import Mapping
from typing import Any

from analysis.common import LATTICES, markdown_table, read_result, read_seeds, swept
from arith_jax.cli.lattice_text import REGION_NAMES
from arith_jax.plots.percent import percent


def _splits(run: Mapping[str, Any]) -> list[str]:
    keys = "train_accuracy", "id_accuracy", "ood_accuracy", "rule_agreement"
    return [percent(run[key]) for key in keys]


def _sampled(lattice: dict[str, Any]) -> str:
    low, high = map(percent, lattice["intervals"]["rule_matches"])
    return f"{percent(lattice['rule_matches'] / lattice['pairs'])} ({low} to {high})"


_SPLIT_HEADER = ["Seed", "Train correct", "Test correct", "OOD correct", "OOD follows the rule"]
_SAMPLED_HEADER = [*_SPLIT_HEADER, "Lattice sample follows it (95% interval)"]


def quickstart() -> str:
    rows = (
        [seed, *_splits(r), _sampled(r["lattice"])] for seed, r in read_seeds("quickstart").items()
    )
    return markdown_table(_SAMPLED_HEADER, rows)


def equivalence_add() -> str:
    runs = read_seeds("equivalence_add")
    return markdown_table(_SPLIT_HEADER, ([seed, *_splits(run)] for seed, run in runs.items()))


def three_digit_products() -> str:
    (setting,) = swept("equivalence_mul_muon")
    rows = (
        [run.seed, *_splits(run.result), _sampled(lattice)]
        for run in setting.runs
        for lattice in [read_result(f"lattice/multiply_3_seed{run.seed}")]
    )
    return markdown_table(_SAMPLED_HEADER, rows)


def products_with_dropout() -> str:
    return _by_seed("equivalence_mul_dropout")


def two_digit_products() -> str:
    return _by_seed("equivalence_mul")


def _by_seed(result: str) -> str:
    (setting,) = swept(result)
    rows = ([run.seed, *_splits(run.result)] for run in setting.runs)
    return markdown_table(_SPLIT_HEADER, rows)


def lattices() -> str:
    rows = []
    for name, title in LATTICES.items():
        result = read_result(f"lattice/{name}")
        counts = [result[key] for key in ("pairs", "correct", "rule_matches", "neither")]
        rows.append([title, *counts, f"{result['wall_seconds'] / 60:.1f} min"])
    return markdown_table(["Model", "Pairs", "Correct", "Follow the rule", "Neither", "Time"], rows)


def regions() -> str:
    results = [read_result(f"lattice/{name}")["regions"] for name in LATTICES]
    rows = (
        [
            title,
            results[0][key]["pairs"],
            *(r[key]["pairs"] - r[key]["rule_matches"] for r in results),
        ]
        for key, title in REGION_NAMES.items()
    )
    return markdown_table(
        ["Region", "Pairs", *(f"Exceptions: `{name}`" for name in LATTICES)], rows
    )


def five_digits() -> str:
    results = {title: read_result(f"five_digits/{name}") for name, title in LATTICES.items()}
    rows = ([title, r["pairs"], r["correct"], _sampled(r)] for title, r in results.items())
    return markdown_table(
        ["Model", "Sampled pairs", "Correct", "Follow the rule (95% interval)"], rows
    )


TABLES = [
    quickstart,
    equivalence_add,
    three_digit_products,
    products_with_dropout,
    two_digit_products,
    lattices,
    regions,
    five_digits,
]
