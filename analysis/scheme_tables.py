"""The standard comparison of position schemes, and the choice of each scheme's initial scale."""

from analysis.common import each, markdown_table, read_result, swept
from arith_jax.comparison import FIT
from arith_jax.comparison.names import label
from arith_jax.comparison.panels import chosen_panels
from arith_jax.comparison.ranking import Ranking, rankings
from arith_jax.comparison.settings import Setting, grouped
from arith_jax.report.markup import as_markdown
from arith_jax.report.ranking import overview, ranked_table

_NAME = "model.position", "model.mixer"


def ranked() -> list[Ranking]:
    return [x for panel in chosen_panels(swept("standard/test"), _NAME) for x in rankings(panel)]


def schemes() -> str:
    table = overview(ranked(), None, "")
    assert table is not None
    return as_markdown(table)


def schemes_by_length() -> str:
    return "\n".join(as_markdown(ranked_table(x, "", 1)) for x in ranked())


def _merit(setting: Setting) -> tuple[float, ...]:
    """Fitting comes first, then accuracy from the longest length down. Ties go to unit scale."""
    (run,) = setting.runs
    cells = sorted((x for x in run.cells if x.alpha is not None), key=lambda x: -x.length)
    fit = min(run.result["id_accuracy"], FIT)
    return fit, *(cell.accuracy for cell in cells), setting["model.embedding_std"]


def better_small() -> dict[tuple[str, str], list[str]]:
    """For each task and architecture, the schemes that did better with the small initial scale."""
    small: dict[tuple[str, str], list[str]] = {}
    keys = "task", "model.architecture"
    for pair in grouped(swept("standard/choose"), lambda x: label(x, [*keys, *_NAME])):
        best = max(pair, key=_merit)
        names = small.setdefault((best["task"], best["model.architecture"]), [])
        if best["model.embedding_std"] < 1:
            names.append(label(best, _NAME))
    return small


def small_scales() -> str:
    rows = (
        [task, architecture, ", ".join(f"`{x}`" for x in names) or "No scheme"]
        for (task, architecture), names in better_small().items()
    )
    return markdown_table(["Task", "Architecture", "Has the small scale"], rows)


def offsets() -> str:
    rows = (
        [
            f"`{runs[0]['scheme']}`",
            *(each(x[key] for x in runs) for key in ("as_tested", "shifted")),
        ]
        for runs in grouped(read_result("offsets")["runs"], lambda x: x["scheme"])
    )
    return markdown_table(["Scheme", "At the tests' offset", "Eight rows on"], rows)


TABLES = [offsets, schemes, schemes_by_length, small_scales]
