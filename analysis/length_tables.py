"""Tables of accuracy by length, with every seed."""

from analysis.common import each, finals, markdown_table, swept
from arith_jax.plots.groups import Setting


def _d2(setting: Setting) -> str:
    return each(finals(setting, "id_accuracy"))


def _schemes(markers: str) -> str:
    lengths = 5, 6, 8, 12
    rows = (
        [f"`{x['model.position']}`", _d2(x), *(each(x.accuracies(n, 0.1)) for n in lengths)]
        for x in swept("compare_positions")
        if x["format.markers"] == markers
    )
    return markdown_table(["Scheme", "Test", *(f"{n} digits" for n in lengths)], rows)


def with_markers() -> str:
    return _schemes("consecutive")


def without_markers() -> str:
    return _schemes("none")


def column_add() -> str:
    (setting,) = swept("column_add")
    lengths, rows = (30, 200, 1_000), []
    for run in setting.runs:
        random = [x for x in run["cells"] if x["length"] in lengths and x["alpha"] is not None]
        carries = [x for x in run["cells"] if x["alpha"] is None]
        random.append({key: sum(x[key] for x in carries) for key in ("correct", "examples")})
        rows.append([run["seed"], *("{correct} of {examples}".format(**x) for x in random)])
    return markdown_table(["Seed", *(f"{n:,} digits" for n in lengths), "Worst-case carries"], rows)


def locating() -> str:
    rows = (
        [
            *(x[key] for key in ("task", "format.name", "format.markers", "model.position")),
            _d2(x),
            *(each(x.accuracies(x["data.digits"] + more, alpha)) for more, alpha in cells),
        ]
        for x in swept("locating")
        for cells in [[(0, 0.1), (0, 0.8), (0, 1.0), (1, 0.1), (2, 0.1)]]
    )
    header = ["Task", "Format", "Markers", "Attention", "Test"]
    return markdown_table([*header, "n", "n, alpha 0.8", "n, alpha 1", "n + 1", "n + 2"], rows)


TABLES = [with_markers, without_markers, column_add, locating]
