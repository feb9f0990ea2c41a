"""The standard comparison of position schemes, and the offsets of `abacus` and `coupled`."""

import dataclasses
import functools
import statistics

from analysis.common import each, markdown_table, read_result, swept
from arith_jax.comparison.panels import Panel, chosen_panels
from arith_jax.comparison.published import published_runs
from arith_jax.comparison.ranking import Ranked, Ranking, rankings
from arith_jax.comparison.settings import Setting, grouped, settings_of
from arith_jax.comparison.spread import differ
from arith_jax.plots.percent import whole_percent
from arith_jax.report.markup import as_markdown
from arith_jax.report.ranking import overview, ranked_table, tuning_table

_NAME = "model.position", "model.mixer", "model.canon"
_TOLD = "marker", "coupled", "abacus", "column"
"""The schemes that are told which digits belong together."""


@functools.cache
def _sums() -> Panel:
    """Returns the published panel of sums. All its rows are published, so none is marked."""
    runs = (dataclasses.replace(x, sources={}) for x in published_runs() if x["task"] == "add")
    (panel,) = chosen_panels(settings_of(runs), _NAME, ["task"])
    return panel


def ranked_sums() -> list[Ranking]:
    """Returns a ranking of the schemes that are told the columns, and one of the other rows."""

    def part(title: str, told: bool) -> Ranking:
        lines = {k: x for k, x in _sums().lines.items() if (x["model.position"] in _TOLD) == told}
        return rankings(dataclasses.replace(_sums(), title=title, lines=lines))[0]

    return [part("Sums, told the columns", True), part("Sums, not told the columns", False)]


def schemes() -> str:
    """Returns both rankings of sums. The note under the second serves both."""
    told, others = (ranked_table(x, "", 1) for x in ranked_sums())
    return as_markdown(told._replace(note="")).rstrip() + "\n\n" + as_markdown(others)


def scheme_ties() -> str:
    """Lists for each ranked row the lower rows of its table that cannot be told from it."""

    def tied(row: Ranked, lower: list[Ranked]) -> str:
        return "; ".join(f"`{x.name}`" for x in lower if not differ(row.beyond, x.beyond)) or "None"

    lines = (
        [f"`{row.name}`", tied(row, rows[index + 1 :])]
        for ranking in ranked_sums()
        for rows in [[x for x in ranking.rows if x.ranks]]
        for index, row in enumerate(rows[:-1])
        if row.mean_beyond >= 0.01
    )
    return markdown_table(["Setting", "Lower rows that cannot be told from it"], lines)


def scheme_seeds() -> str:
    lines = (
        [
            f"`{row.name}`",
            each(run.in_range or 0 for run in row.setting.runs),
            each(row.mean_of(run.cells) or 0 for run in row.setting.runs),
        ]
        for ranking in ranked_sums()
        for row in ranking.main_rows
    )
    return markdown_table(["Setting", "In range", "Beyond"], lines)


def scheme_tuning() -> str:
    table = tuning_table(_sums().lines, "")
    assert table is not None
    return as_markdown(table)


def _ranked_copies() -> list[Ranking]:
    return [x for one in chosen_panels(swept("standard/copies"), _NAME) for x in rankings(one)]


def copies() -> str:
    table = overview(_ranked_copies(), "Copies, beyond the training length", "")
    assert table is not None
    return as_markdown(table)


def copies_by_length() -> str:
    return "\n".join(as_markdown(ranked_table(x, "", 1)) for x in _ranked_copies())


def offsets() -> str:
    rows = (
        [
            f"`{runs[0]['scheme']}`",
            *(each(x[key] for x in runs) for key in ("as_tested", "shifted")),
        ]
        for runs in grouped(read_result("offsets")["runs"], lambda x: x["scheme"])
    )
    return markdown_table(["Scheme", "At the tests' offset", "Eight rows on"], rows)


def offset_share() -> str:
    def row(x: Setting) -> list[str]:
        by_length = [x.accuracies(length, x["data.alpha"]) for length in (10, 13, 14)]
        return [
            "The preset `abacus`" if x["model.loops"] > 1 else f"`{x['model.position']}`",
            ", ".join(str(run.seed) for run in x.runs),
            f"{x['model.test_offset_share']:g}",
            *map(each, by_length),
            whole_percent(statistics.fmean([*by_length[1], *by_length[2]])),
        ]

    order = "model.loops", "model.position", "model.test_offset_share"
    settings = sorted(swept("offset_share"), key=lambda x: [x[key] for key in order])
    header = ["Model", "Seeds", "Share", "Length 10", "Length 13", "Length 14", "Mean of 13 and 14"]
    return markdown_table(header, map(row, settings))


TABLES = [
    *(schemes, scheme_ties, scheme_seeds, scheme_tuning),
    *(copies, copies_by_length, offsets, offset_share),
]
