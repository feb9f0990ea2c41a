"""Tables of state tracking and flip-flop, with every seed."""

from analysis.common import RESULTS, each, longest_minutes, markdown_table, swept, test_scores
from arith_jax.comparison.settings import Setting

ALL_LENGTHS, MIDDLE_LENGTHS = (41, 256), (100, 149)
LAST_LABEL = "last_label_accuracy"
MIXES = 0.8, 0.98, 0.1
"""The shares of `ignore` in flip-flop's tests. Training has the first."""
_TASKS = "parity", "even_pairs", "cycle", "modular_expression"
_MODELS = {
    "lstm": "LSTM",
    "deltanet": "DeltaNet",
    "deltanet_positive": "DeltaNet, no negative eigenvalues",
    "attention": "Attention with `rope`",
}


def tracker(task: str, model: str) -> Setting:
    (setting,) = swept(f"state/{task}_{model}")
    return setting


def means(setting: Setting, lengths: tuple[int, int], key: str = "accuracy") -> list[float]:
    """Returns each seed's mean over a range of lengths, whose cells `analysis.keep` has pooled."""
    first, last = lengths
    return [
        sum(getattr(x, key) * x.scored for x in cells) / sum(x.scored for x in cells)
        for run in setting.runs
        for cells in [[x for x in run.cells if first <= x.length <= last]]
    ]


def state_tracking() -> str:
    rows = (
        [
            name,
            f"`{task}`",
            longest_minutes(x),
            test_scores(x),
            each(means(x, ALL_LENGTHS)),
            each(means(x, MIDDLE_LENGTHS)),
            each(means(x, ALL_LENGTHS, LAST_LABEL)),
        ]
        for model, name in _MODELS.items()
        for task in _TASKS
        if (RESULTS / "state" / f"{task}_{model}.json").exists()
        for x in [tracker(task, model)]
    )
    header = ["Model", "Task", "Minutes, at most", "Test", "41 to 256", "100 to 149"]
    return markdown_table([*header, "Last label, 41 to 256"], rows)


def read_errors(setting: Setting, mix: float) -> list[float]:
    """Returns each seed's share of wrong reads in flip-flop."""
    cells = (cell for run in setting.runs for cell in run.cells)
    return [1 - (cell.token_accuracy or 0) for cell in cells if cell.alpha == mix]


def flip_flop() -> str:
    rows = (
        [
            f"`{x['model.position']}`",
            x["model.layers"],
            test_scores(x),
            *(each(x.accuracies(x["data.digits"], mix)) for mix in MIXES),
            *(" / ".join(f"{100 * share:.3g}" for share in read_errors(x, mix)) for mix in MIXES),
        ]
        for x in swept("flip_flop")
    )
    header = [f"{score}, alpha {mix}" for score in ("Exact", "Wrong reads") for mix in MIXES]
    return markdown_table(["Scheme", "Layers", "Test", *header], rows)


TABLES = [state_tracking, flip_flop]
