"""Reading result files, and writing Markdown tables."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from arith_jax.comparison.rows import Checkpoint, RunRow, Score
from arith_jax.comparison.settings import MODELS, Setting, settings_of
from arith_jax.plots.percent import whole_percent
from arith_jax.storage.files import read_json
from arith_jax.storage.scores import Exposure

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
    return settings_of(map(row_of, read_result(preset)["runs"]))


def row_of(kept: Mapping[str, Any]) -> RunRow:
    """Returns the row of a finished run, from what `analysis.keep` has kept of it."""
    keys, result = kept["settings"] | {"seed": kept["seed"]}, kept["result"]
    run, rounds = RunRow(keys), kept.get("rounds", [])
    length = max(run["data.digits"], run["data.b_digits"] or 0)
    longest = rounds[-1]["frontier"] if rounds else length
    exposure = Exposure(length, longest, any(map(run.__getitem__, MODELS)))
    measured = result | {"unanswered": {"of any kind": kept.get("unanswered", 0)}}
    cells = list(map(Score.of, kept.get("cells", [])))
    return RunRow(
        keys,
        last_step=result["step"],
        checkpoints={result["step"]: Checkpoint(result["step"], exposure, measured, cells)},
        parameters=kept["parameters"],
        metrics=kept.get("metrics", []),
        rounds=rounds,
    )


def one_of(preset: str, wanted: Mapping[str, Any]) -> Setting:
    (setting,) = (x for x in swept(preset) if all(x[key] == y for key, y in wanted.items()))
    return setting


def finals(setting: Setting, key: str) -> list[Any]:
    """One for each seed."""
    return [run.result[key] for run in setting.runs]


def longest_minutes(setting: Setting) -> str:
    """Returns the minutes of the slowest seed."""
    return f"{max(finals(setting, 'seconds')) / 60:.1f}"


def named_by(setting: Setting, *keys: str) -> Setting:
    """Returns the runs with only these keys, since figures' titles show every key that differs."""
    kept = {key: setting[key] for key in keys}
    return Setting(kept, setting.runs)


def each(shares: Iterable[float]) -> str:
    return " / ".join(map(whole_percent, shares))


def test_scores(setting: Setting) -> str:
    """Of each seed, with a note of those that did not fit."""
    return each(finals(setting, "id_accuracy")) + setting.fit_note


def count_of(cells: Sequence[Score], key: str = "correct") -> str:
    total = sum(cell.scored for cell in cells)
    return f"{sum(getattr(cell, key) for cell in cells):,} of {total:,}" if cells else ""
