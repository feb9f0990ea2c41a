"""Tables of accuracy by length, with every seed."""

from analysis.common import each, markdown_table, swept, test_scores

REPRODUCED = {
    "coupled_add": ("coupled_add", 40),
    "majority": ("length_tasks:task=majority,stop=early", 101),
    "unique_copy": ("length_tasks:task=unique_copy,stop=early", 101),
    "abacus": ("abacus", 12),
}
"""For each result: its preset, and the first length that is shown."""


def reproduced() -> str:
    rows = []
    for name, (preset, first) in REPRODUCED.items():
        (x,) = swept(f"reproduced/{name}")
        lengths = sorted({cell.length for cell in x.runs[0].cells})
        far = (n for n in lengths if n >= first)
        steps = " / ".join(f"{run.result['step']:,}" for run in x.runs)
        minutes = f"{max(run.result['seconds'] for run in x.runs) / 60:.0f}"
        scores = "; ".join(f"**{n}:** {each(x.accuracies(n, 0.1))}" for n in far)
        rows.append([f"`{preset}`", x["data.digits"], steps, minutes, test_scores(x), scores])
    header = ["Preset", "Trained to", "Steps", "Minutes, at most", "Test", "By length"]
    return markdown_table(header, rows)


def column_add() -> str:
    (setting,) = swept("column_add")
    lengths, rows = (30, 200, 1_000), []
    for run in setting.runs:
        random = [x for x in run.cells if x.length in lengths and x.alpha is not None]
        carries = [x for x in run.cells if x.alpha is None]
        counts = (
            f"{sum(x.correct for x in y)} of {sum(x.scored for x in y)}"
            for y in [*([x] for x in random), carries]
        )
        rows.append([run.seed, *counts])
    return markdown_table(["Seed", *(f"{n:,} digits" for n in lengths), "Worst-case carries"], rows)


def locating() -> str:
    return _locating("locating")


def locating_muon() -> str:
    return _locating("locating_muon")


def _locating(result: str) -> str:
    rows = (
        [
            *(x[key] for key in ("task", "format.name", "format.markers", "model.position")),
            test_scores(x),
            *(each(x.accuracies(x["data.digits"] + more, alpha)) for more, alpha in cells),
        ]
        for x in swept(result)
        for cells in [[(0, 0.1), (0, 0.8), (0, 1.0), (1, 0.1), (2, 0.1)]]
    )
    header = ["Task", "Format", "Markers", "Attention", "Test"]
    return markdown_table([*header, "n", "n, alpha 0.8", "n, alpha 1", "n + 1", "n + 2"], rows)


TABLES = [reproduced, column_add, locating, locating_muon]
