"""Tables, a figure and claims of training on a model's own outputs, with every seed."""

from collections.abc import Iterator, Mapping
from typing import Any

from matplotlib.figure import Figure

from analysis.claim import Claim, span
from analysis.common import (
    each,
    finals,
    longest_minutes,
    markdown_table,
    named_by,
    swept,
    test_scores,
)
from arith_jax.comparison.rows import RunRow
from arith_jax.comparison.settings import Setting
from arith_jax.plots.percent import whole_percent
from arith_jax.plots.style import COLOURS, as_shares, grid, styled

_SECTION = "self-training.md"
_LENGTHS = {"copy": (20, 30, 35, 50, 60), "add": (11, 13, 15, 17, 18, 20)}
"""The lengths in each task's table."""
_METHOD = "Self-improvement"
_CONTROLS = {
    "No rounds": ("rounds.every", 0),
    "No filter": ("rounds.filter", "none"),
    "True labels throughout": ("rounds.labels", "true"),
}


def self_improved(task: str) -> dict[str, Setting]:
    """Returns the method and its controls, by name."""
    named = {
        next((name for name, (key, y) in _CONTROLS.items() if x[key] == y), _METHOD): x
        for x in swept(f"self_improve/{task}")
    }
    return {name: named[name] for name in (_METHOD, *_CONTROLS)}


def methods() -> list[Setting]:
    """Returns each task's runs without the controls, named by the task alone."""
    return [named_by(self_improved(task)[_METHOD], "task") for task in _LENGTHS]


def _by_length(task: str) -> str:
    lengths, settings = _LENGTHS[task], self_improved(task)
    frontier = settings[_METHOD].runs[0].rounds[-1]["frontier"]
    rows = (
        [
            name,
            longest_minutes(x),
            test_scores(x),
            each(run.rounds[-1]["right_share"] for run in x.runs if run.rounds),
            *(each(x.accuracies(length, 0.1)) for length in lengths),
        ]
        for name, x in settings.items()
    )
    header = [f"{x}, never trained on" if x > frontier else str(x) for x in lengths]
    return markdown_table([f"`{task}`", "Minutes, at most", "Test", "Right labels", *header], rows)


def self_improved_copy() -> str:
    return _by_length("copy")


def self_improved_add() -> str:
    return _by_length("add")


def _long_share(row: Mapping[str, Any]) -> float:
    """Returns the share of a round's samples that wrote more than the answer."""
    return 1 - row["output_lengths"].get("1", 0) / row["samples"]


def _accuracies(run: RunRow) -> list[float]:
    return [row["accuracy_by_length"]["25"] for row in run.rounds]


def rewarded_parity() -> str:
    (setting,) = swept("rewarded_parity")
    before = [_accuracies(run)[0] for run in setting.runs]
    scores = before, setting.accuracies(25, 0.1), finals(setting, "id_accuracy")
    rows = (
        [run.seed, *map(whole_percent, shares)]
        for run, *shares in zip(setting.runs, *scores, strict=True)
    )
    return markdown_table(
        ["Seed", "Before the rounds", "After them", "Test split, up to 25 bits"], rows
    )


@styled
def rewards_figure() -> Figure:
    """Draws accuracy by round, and the share of long outputs beside that of ideal rounds."""
    (setting,) = swept("rewarded_parity")
    figure, (left, right) = grid(2, 1.7, columns=2)
    for run, colour in zip(setting.runs, COLOURS, strict=False):
        left.plot(_accuracies(run), "o-", c=colour, label=f"seed {run.seed}")
        right.plot([_long_share(row) for row in run.rounds[1:]], "o-", c=colour)
    ideal = [0.2]
    for _ in setting.runs[0].rounds[2:]:
        ideal.append(2 * ideal[-1] / (1 + ideal[-1]))
    right.plot(ideal, "k--", label="p becomes 2p / (1 + p)")
    for axes, label in (left, "greedy exact match at 25 bits"), (right, "samples that are long"):
        axes.set(xlabel="rounds trained", ylabel=label, xticks=range(len(ideal) + (axes is left)))
        axes.legend(frameon=False, loc="lower right")
        as_shares(axes)
    return figure


def claims() -> Iterator[Claim]:
    for task, verb, paper, length, bar in [
        ("copy", "copies", "10 to about 80 digits", 30, 0.95),
        ("add", "adds", "No figure at this size", 15, 0.9),
    ]:
        settings = self_improved(task)
        method, control = settings[_METHOD], settings["No rounds"]
        shares, without = (x.fitted.accuracies(length, 0.1) for x in (method, control))
        yield Claim(
            f"Lee: a model that labels its own data {verb} beyond its true labels",
            paper,
            f"sweep --config=self_improve:task={task}",
            f"{span(shares)} at {length} (bar: {bar:.0%}); without rounds {span(without)}",
            [share >= bar for share in shares],
            _SECTION,
            [method],
        )
    (setting,) = swept("rewarded_parity")
    fitted = setting.fitted
    before, after = [_accuracies(run)[0] for run in fitted.runs], fitted.accuracies(25, 0.1)
    yield Claim(
        "Tsilivis: training on rewarded samples takes parity from chance to right",
        "50% to about 100%",
        "sweep --config=rewarded_parity",
        f"From {span(before)}, to {span(after)} (bar: 95%)",
        [share >= 0.95 for share in after],
        _SECTION,
        [setting],
    )


TABLES = [self_improved_copy, self_improved_add, rewarded_parity]
