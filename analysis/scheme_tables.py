"""The standard comparison of position schemes, and the choice of each scheme's initial scale."""

from analysis.common import markdown_table, swept
from arith_jax.plots.groups import FIT, Setting, grouped
from arith_jax.plots.panels import Panel, chosen_panels
from arith_jax.report.ranking import as_markdown, ranked_tables


def panels() -> list[Panel]:
    return chosen_panels(swept("standard/test"), curve=["model.position"])


def schemes() -> str:
    return "\n".join(map(as_markdown, ranked_tables(panels())))


def _merit(setting: Setting) -> tuple[float, ...]:
    """Fitting comes first, then accuracy from the longest length down. Ties go to unit scale."""
    (run,) = setting.runs
    cells = sorted((x for x in run["cells"] if x["alpha"] is not None), key=lambda x: -x["length"])
    fit = min(run["result"]["id_accuracy"], FIT)
    return fit, *(cell["accuracy"] for cell in cells), setting["model.embedding_std"]


def better_small() -> dict[tuple[str, str], list[str]]:
    """For each task and architecture, the schemes that did better with the small initial scale."""
    small: dict[tuple[str, str], list[str]] = {}
    keys = "task", "model.architecture", "model.position"
    for pair in grouped(swept("standard/choose"), lambda x: x.label(keys)):
        best = max(pair, key=_merit)
        task, architecture, scheme = (best[key] for key in keys)
        small.setdefault((task, architecture), [])
        if best["model.embedding_std"] < 1:
            small[task, architecture].append(scheme)
    return small


def small_scales() -> str:
    rows = (
        [task, architecture, ", ".join(f"`{x}`" for x in names) or "No scheme"]
        for (task, architecture), names in better_small().items()
    )
    return markdown_table(["Task", "Architecture", "Has the small scale"], rows)


TABLES = [schemes, small_scales]
