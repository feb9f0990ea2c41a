"""Tables of fine-tuned and prompted models."""

import itertools

from analysis.common import count_of, each, markdown_table, read_result, row_of, swept, test_scores
from arith_jax.comparison.rows import Score
from arith_jax.comparison.settings import Setting, grouped
from arith_jax.plots.percent import whole_percent

TASKS = "copy", "reverse", "add"
TUTORS = "t5_tutor", "t5_tutor_unwindowed"


def t5_tutors() -> str:
    rows = []
    for preset, task in itertools.product(TUTORS, TASKS):
        result = read_result(f"{preset}/{task}")
        (run,) = map(row_of, result["runs"])
        cells, longest = run.cells, max(cell.length for cell in run.cells)
        chosen = [
            [x for x in cells if x.length == 5 and x.alpha is not None],
            *([x for x in cells if (x.length, x.alpha) == (longest, y)] for y in (0.1, 1)),
            [x for x in cells if x.alpha is None],
        ]
        cost = f"{result['wall_seconds'] / 60:.1f}", f"{result['peak_bytes'] / 1e9:.1f}"
        rows.append(
            [
                task,
                run.keys.get("model.window", "none"),
                longest,
                *map(count_of, chosen),
                *cost,
            ]
        )
    header = [
        "Task",
        "Window",
        "Longest test",
        "At 5",
        "Longest, alpha 0.1",
        "Longest, alpha 1",
        "Worst-case carries",
    ]
    return markdown_table([*header, "Minutes", "Peak memory, GB"], rows)


def fine_tuned_copy() -> str:
    return _copies(swept("fine_tune"))


def fine_tuned_base() -> str:
    return _copies(swept("fine_tune_base"))


def fine_tuned_long() -> str:
    by_length = grouped(map(Score.of, read_result("fine_tune_long")["cells"]), lambda x: x.length)
    rows = ([cells[0].length, *(count_of([x]) for x in cells)] for cells in by_length)
    return markdown_table(["Digits", "Random digits", "Alpha 0.8", "One repeated digit"], rows)


def _copies(settings: list[Setting]) -> str:
    lengths, alphas = (
        sorted({getattr(x, key) for x in settings[0].runs[0].cells}) for key in ("length", "alpha")
    )
    rows = (
        [
            x["format.markers"],
            test_scores(x),
            *(each(x.mean(length, alpha) for alpha in alphas) for length in lengths),
        ]
        for x in settings
    )
    return markdown_table(["Markers", "Test", *(f"{n} digits" for n in lengths)], rows)


def model_of(setting: Setting) -> str:
    name = (setting["pretrained.name"] or setting["endpoint.model"]).rpartition("/")[2]
    return name + (f", {setting['endpoint.api']}" if setting["endpoint.url"] else "")


def prompted() -> str:
    rows = []
    for setting in [*swept("few_shot"), *swept("endpoint")]:
        (run,) = setting.runs
        cells = [cell for cell in run.cells if cell.alpha is not None]
        by_length = (f"{x.length}{' repeated' * (x.alpha == 1)}: {count_of([x])}" for x in cells)
        named = model_of(setting), setting["task"], f"`{setting['format.name']}`"
        scored = f"{whole_percent(run.result['id_accuracy'])}%", "; ".join(by_length)
        rows.append([*named, *scored, run.unanswered])
    return markdown_table(["Model", "Task", "Format", "Test", "By length", "Not scored"], rows)


TABLES = [t5_tutors, fine_tuned_copy, fine_tuned_base, fine_tuned_long, prompted]
