"""The standard comparison of position schemes, and the offsets of `abacus` and `coupled`."""

import dataclasses
import functools
import statistics
from collections.abc import Sequence

from analysis.common import each, markdown_table, read_result, swept
from arith_jax.comparison.panels import chosen_panels
from arith_jax.comparison.published import PANEL, published_runs
from arith_jax.comparison.ranking import Ranked, Ranking, rankings
from arith_jax.comparison.settings import Setting, grouped, settings_of
from arith_jax.comparison.spread import differ
from arith_jax.plots.percent import whole_percent
from arith_jax.report.markup import as_markdown
from arith_jax.report.ranking import ranked_table

_NAME = "model.position", "model.mixer", "model.canon"
_TOLD = "marker", "coupled", "abacus", "column"
"""The schemes that are told which digits belong together."""
_PANELS = {
    ("add", "decoder"): "Sums",
    ("copy", "decoder"): "Copies",
    ("copy", "encoder_decoder"): "Copies with an encoder",
}
"""The title of each published panel, by its task and architecture."""


@functools.cache
def _ranked(task: str, architecture: str = "decoder") -> list[Ranking]:
    """Returns a ranking of a panel's schemes that are told the columns, and one of its other rows.

    All the rows are published, so none is marked as such.
    """
    runs = (x for x in published_runs() if tuple(x[key] for key in PANEL) == (task, architecture))
    settings = settings_of(dataclasses.replace(x, sources={}) for x in runs)
    (panel,) = chosen_panels(settings, _NAME, ["task"])

    def part(told: bool) -> Ranking:
        title = f"{_PANELS[task, architecture]}, {'told' if told else 'not told'} the columns"
        lines = {k: x for k, x in panel.lines.items() if (x["model.position"] in _TOLD) == told}
        (ranking, *_) = rankings(dataclasses.replace(panel, lines=lines))
        return dataclasses.replace(ranking, title=title)

    return [part(True), part(False)]


def ranked_sums() -> list[Ranking]:
    return _ranked("add")


def _by_length(ranked: Sequence[Ranking]) -> str:
    """Returns a table for each ranking. The note under the last one serves them all."""
    *first, last = (ranked_table(x, "", 1) for x in ranked)
    tables = [*(x._replace(note="") for x in first), last]
    return "\n\n".join(as_markdown(x).rstrip() for x in tables) + "\n"


def _ties(ranked: Sequence[Ranking]) -> str:
    """Lists for each ranked row the lower rows of its table that cannot be told from it."""

    def tied(row: Ranked, lower: list[Ranked]) -> str:
        return "; ".join(f"`{x.name}`" for x in lower if not differ(row.beyond, x.beyond)) or "None"

    lines = (
        [f"`{row.name}`", tied(row, rows[index + 1 :])]
        for ranking in ranked
        for rows in [[x for x in ranking.rows if x.ranks]]
        for index, row in enumerate(rows[:-1])
        if row.mean_beyond >= 0.01
    )
    return markdown_table(["Setting", "Lower rows that cannot be told from it"], lines)


def _seeds(ranked: Sequence[Ranking]) -> str:
    """Lists for each setting what tuning chose, and the scores of every reported seed."""

    def line(row: Ranked) -> list[str]:
        chosen = row.setting.choice.chosen if row.setting.choice else None
        assert chosen, "Only tuned settings are published."
        return [
            f"`{row.name}`",
            f"{chosen.keys['optimizer.learning_rate']:g}",
            "unit" if chosen.keys["model.embedding_std"] == 1 else "small",
            whole_percent(chosen.accuracy),
            each(run.in_range or 0 for run in row.setting.runs),
            each(row.mean_of(run.cells) or 0 for run in row.setting.runs),
        ]

    header = ["Setting", "Rate", "Scale", "Validation", "In range", "Beyond"]
    return markdown_table(header, (line(row) for x in ranked for row in x.main_rows))


def schemes() -> str:
    return _by_length(ranked_sums())


def scheme_ties() -> str:
    return _ties(ranked_sums())


def scheme_seeds() -> str:
    return _seeds(ranked_sums())


def copies() -> str:
    return _by_length(_ranked("copy"))


def copy_ties() -> str:
    return _ties(_ranked("copy"))


def copy_seeds() -> str:
    return _seeds(_ranked("copy"))


def encoder_copies() -> str:
    return _by_length(_ranked("copy", "encoder_decoder"))


def encoder_copy_seeds() -> str:
    return _seeds(_ranked("copy", "encoder_decoder"))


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
    *(schemes, scheme_ties, scheme_seeds, copies, copy_ties, copy_seeds),
    *(encoder_copies, encoder_copy_seeds, offsets, offset_share),
]
