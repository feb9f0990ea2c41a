"""Reading result files, and writing Markdown tables."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from arith_jax.comparison.settings import Setting, settings_of
from arith_jax.plots.percent import whole_percent
from arith_jax.storage.files import read_json

RESULTS = Path(__file__).parent / "results"
LATTICES = {"model_s2": "The authors' `model_s2`", "equivalence_add": "Our `equivalence_add`"}


def read_result(name: str) -> dict[str, Any]:
    return read_json(RESULTS / f"{name}.json")


def read_seeds(preset: str) -> dict[int, dict[str, Any]]:
    paths = (RESULTS / preset).glob("seed*.json")
    return dict(sorted((int(path.stem.removeprefix("seed")), read_json(path)) for path in paths))


def markdown_table(header: list[str], rows: Iterable[list[Any]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    cells = ([f"{x:,}" if isinstance(x, int) else x for x in line] for line in lines)
    return "".join(f"| {' | '.join(line)} |\n" for line in cells)


def swept(preset: str) -> list[Setting]:
    return settings_of(read_result(preset)["runs"])


def one_of(preset: str, wanted: Mapping[str, Any]) -> Setting:
    (setting,) = (x for x in swept(preset) if all(x[key] == y for key, y in wanted.items()))
    return setting


def finals(setting: Setting, key: str) -> list[Any]:
    """One for each seed."""
    return [run["result"][key] for run in setting.runs]


def longest_minutes(setting: Setting) -> str:
    """Returns the minutes of the slowest seed."""
    return f"{max(finals(setting, 'seconds')) / 60:.1f}"


def named_by(setting: Setting, *keys: str) -> Setting:
    """Returns the runs with only these keys, since figures' titles show every key that differs."""
    kept = {key: setting[key] for key in keys}
    return Setting([{**run, "settings": kept} for run in setting.runs])


def each(shares: Iterable[float]) -> str:
    return " / ".join(map(whole_percent, shares))


def test_scores(setting: Setting) -> str:
    """Of each seed, with a note of those that did not fit."""
    return each(finals(setting, "id_accuracy")) + setting.fit_note


def count_of(cells: Sequence[Mapping[str, Any]], key: str = "correct") -> str:
    total = sum(cell["examples"] for cell in cells)
    return f"{sum(cell[key] for cell in cells):,} of {total:,}" if cells else ""
