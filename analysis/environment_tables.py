"""Tables of the methods in which an environment answers the model."""

import collections

from analysis.common import count_of, each, markdown_table, read_result, swept, test_scores
from arith_jax.cli.trace_text import describe_trace


def tutors() -> str:
    rows = []
    for preset in ("tutor", "open_tutor_add", "open_tutor_multiply"):
        for setting in swept(preset):
            cells = [cell for run in setting.runs for cell in run.cells]
            carries = [cell for cell in cells if cell.alpha is None]
            perfect = sum(all(x.accuracy == 1 for x in run.cells) for run in setting.runs)
            length = max(cell.length for cell in cells)
            longest = [x for x in cells if x.length == length and x.alpha is not None]
            counts = (
                count_of(cells),
                f"{length:,}: {count_of(longest)}",
                count_of(carries),
                count_of(cells, "bigram_correct"),
            )
            seeds = f"{perfect} of {len(setting.runs)}"
            rows.append([f"`{preset}`", setting["task"], seeds, *counts])
    header = ["Preset", "Task", "Seeds with no mistake", "All problems", "At the longest length"]
    return markdown_table([*header, "Worst-case carries", "A bigram table"], rows)


def methods() -> str:
    rows = []
    for setting in swept("compare_methods"):
        cells = [cell for run in setting.runs for cell in run.cells if cell.alpha == 0.1]
        errors = sum((collections.Counter(x.errors) for x in cells), collections.Counter())
        lengths = sorted({cell.length for cell in cells})
        rows.append(
            [
                *(setting[key] for key in ("task", "format.name", "format.markers")),
                test_scores(setting),
                *(each(setting.accuracies(length, 0.1)) for length in lengths),
                "".join(kind.replace("_", " ") for kind, _ in errors.most_common(1)),
            ]
        )
    header = ["Task", "Format", "Markers", "Test", "n", "n + 1", "2n", "Longest"]
    return markdown_table([*header, "Commonest mistake"], rows)


def trace() -> str:
    (traced,) = read_result("trace")["traces"]
    return f"```text\n{describe_trace(traced)}\n```\n"


TABLES = [tutors, methods, trace]
