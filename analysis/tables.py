"""Markdown tables. A page asks for one between `<!-- table: NAME -->` and `<!-- end -->`."""

import re
import statistics
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from arith_jax.cli.lattice_text import REGION_NAMES, percent
from arith_jax.files import read_json

RESULTS = Path(__file__).parent / "results"
LATTICES = {"model_s2": "The authors' `model_s2`", "equivalence_add": "Our `equivalence_add`"}
_SIDES = {
    "ours": "arith_jax",
    "cached": "PyTorch, key-value cache",
    "uncached": "PyTorch, no cache",
}
_BLOCK = re.compile(r"(<!-- table: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)


def _result(name: str) -> dict[str, Any]:
    return read_json(RESULTS / f"{name}.json")


def _seeds(preset: str) -> dict[int, dict[str, Any]]:
    paths = (RESULTS / preset).glob("seed*.json")
    return dict(sorted((int(path.stem.removeprefix("seed")), read_json(path)) for path in paths))


def _table(header: list[str], rows: Iterable[list[Any]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    cells = ([f"{x:,}" if isinstance(x, int) else x for x in line] for line in lines)
    return "".join(f"| {' | '.join(line)} |\n" for line in cells)


def _spread(rates: dict[str, float]) -> str:
    return "{median:,.0f} ({least:,.0f} to {greatest:,.0f})".format(**rates)


def _ratio(rates: dict[str, dict[str, float]], peer: str) -> str:
    return f"{rates['ours']['median'] / rates[peer]['median']:.1f}x"


def _splits(run: dict[str, Any]) -> list[str]:
    keys = "train_accuracy", "id_accuracy", "ood_accuracy", "rule_agreement"
    return [percent(run[key]) for key in keys]


def _sampled(lattice: dict[str, Any]) -> str:
    low, high = map(percent, lattice["intervals"]["rule_matches"])
    return f"{percent(lattice['rule_matches'] / lattice['pairs'])} ({low} to {high})"


_SPLIT_HEADER = ["Seed", "D1 correct", "D2 correct", "D3 correct", "D3 follows the rule"]


def quickstart() -> str:
    rows = ([seed, *_splits(r), _sampled(r["lattice"])] for seed, r in _seeds("quickstart").items())
    return _table([*_SPLIT_HEADER, "Lattice sample follows it (95% interval)"], rows)


def equivalence_add() -> str:
    runs = _seeds("equivalence_add")
    return _table(_SPLIT_HEADER, ([seed, *_splits(run)] for seed, run in runs.items()))


def lattices() -> str:
    rows = []
    for name, title in LATTICES.items():
        result = _result(f"lattice/{name}")
        counts = [result[key] for key in ("pairs", "correct", "rule_matches", "neither")]
        rows.append([title, *counts, f"{result['wall_seconds'] / 60:.1f} min"])
    return _table(["Model", "Pairs", "Correct", "Follow the rule", "Neither", "Time"], rows)


def regions() -> str:
    results = [_result(f"lattice/{name}")["regions"] for name in LATTICES]
    rows = (
        [
            title,
            results[0][key]["pairs"],
            *(r[key]["pairs"] - r[key]["rule_matches"] for r in results),
        ]
        for key, title in REGION_NAMES.items()
    )
    return _table(["Region", "Pairs", *(f"Exceptions: `{name}`" for name in LATTICES)], rows)


def five_digits() -> str:
    results = {title: _result(f"five_digits/{name}") for name, title in LATTICES.items()}
    rows = ([title, r["pairs"], r["correct"], _sampled(r)] for title, r in results.items())
    return _table(["Model", "Sampled pairs", "Correct", "Follow the rule (95% interval)"], rows)


def speed() -> str:
    result = _result("benchmarks")
    rates = result["lattice"]["model_s2"]["pairs_per_second"]
    rows = [
        [
            "Lattice, against PyTorch without a cache (as the authors decode)",
            _ratio(rates, "uncached"),
        ],
        ["Lattice, against PyTorch with a key-value cache", _ratio(rates, "cached")],
        ["Training step, against PyTorch", _ratio(result["training"]["steps_per_second"], "torch")],
    ]
    return _table(["Work", "arith_jax is faster by"], rows)


def lattice_speed() -> str:
    rows = (
        [
            f"`{model}`",
            title,
            _spread(result["pairs_per_second"][side]),
            "" if side == "ours" else _ratio(result["pairs_per_second"], side),
            f"{result['share_of_peak'][side]:.0%}",
            result["peer_batch"].get(side, ""),
            "" if side == "ours" else f"{result['differing'][side]} of {result['compared']:,}",
        ]
        for model, result in _result("benchmarks")["lattice"].items()
        for side, title in _SIDES.items()
    )
    header = ["Weights", "Side", "Pairs a second", "Our lead", "Share of peak", "Best batch"]
    return _table([*header, "Answers that differ"], rows)


def training_speed() -> str:
    result = _result("benchmarks")["training"]
    rates, losses = result["steps_per_second"], result["last_loss"]
    rows = [
        ["arith_jax", _spread(rates["ours"]), "", f"{losses['ours']:.2f}"],
        ["PyTorch", _spread(rates["torch"]), _ratio(rates, "torch"), f"{losses['torch']:.2f}"],
    ]
    return _table(["Side", "Steps a second", "Our lead", f"Loss at step {result['steps']}"], rows)


def machine() -> str:
    result = _result("benchmarks")
    row = [result["machine"], result["platform"]["cores"], f"{result['peak_flops'] / 1e9:.0f}"]
    header = ["Processor", "Cores", "Matrix-multiply peak, GFLOP/s", *result["versions"]]
    return _table(header, [[*row, *result["versions"].values()]])


def costs() -> str:
    rows = []
    for name in LATTICES:
        result = _result(f"lattice/{name}")
        cost = [f"{result['wall_seconds']:,.0f}", f"{result['peak_bytes'] / 1e9:.2f}"]
        speed = f"{result['pairs_per_second']:,.0f}"
        rows.append([f"Full lattice, `{name}`", *cost, speed, result["machine"]])
    for preset in ("quickstart", "equivalence_add"):
        runs = _seeds(preset).values()
        seconds = statistics.median(run["wall_seconds"] for run in runs)
        memory = max(run["peak_bytes"] for run in runs)
        cost = [f"{seconds:,.0f}", f"{memory / 1e9:.2f}"]
        rows.append([f"`train --config={preset}`", *cost, "", _seeds(preset)[0]["machine"]])
    return _table(["Command", "Seconds", "Peak memory, GB", "Pairs a second", "Processor"], rows)


TABLES: dict[str, Callable[[], str]] = {
    make.__name__: make
    for make in (
        quickstart,
        equivalence_add,
        lattices,
        regions,
        five_digits,
        speed,
        lattice_speed,
        training_speed,
        machine,
        costs,
    )
}


def fill(page: str) -> str:
    return _BLOCK.sub(lambda block: block[1] + TABLES[block[2]]() + block[3], page)
