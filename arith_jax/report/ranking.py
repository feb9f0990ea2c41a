"""Makes the ranked tables: one for each panel, and one across the panels."""

import re
import statistics
from collections.abc import Sequence

from arith_jax.comparison.panels import Panel
from arith_jax.comparison.ranking import Ranked, lengths_beyond, ranked, title_of
from arith_jax.comparison.settings import in_range
from arith_jax.report.markup import Bold, Table

_SPREAD = "the mean ± the standard deviation over seeds"
_UNFIT = "‡"


def ranked_tables(panels: Sequence[Panel], label: str = "tab:lengths") -> list[Table]:
    """Returns each panel's accuracy by length. Seeds that did not fit have rows of their own."""
    tables: list[Table] = []
    for panel in panels:
        if not (rows := ranked(panel)):
            continue
        lengths = sorted({length for row in rows for length in row.shares})
        header = ["Setting", "Seeds", "In range", "Beyond", "Reach", *map(str, lengths)]
        threshold = _percent(rows[0].seeds.threshold)
        note = (
            f"Exact match in percent: {_SPREAD}. In range is the lower of the test split and the "
            f"longest training length. Beyond is the mean over {_span(panel)}. Reach is the "
            f"longest length with a mean of {threshold}."
        )
        note += f" {_UNFIT} Under {threshold} in range: these did not fit." * (not rows[-1].fit)
        note += " † The rounds trained on this length." * any(x.seeds.self_trained for x in rows)
        best = _best(rows)
        fit, unfit = (
            [_cells(row, lengths, row in best) for row in rows if row.fit == wanted]
            for wanted in (True, False)
        )
        own = f"{label}-{len(tables) + 1}-" + re.sub(r"\W+", "-", panel.title, flags=re.ASCII)
        tables.append(Table(title_of(panel), header, fit, unfit, note, own.strip("-")))
    return tables


def overview(panels: Sequence[Panel], caption: str | None, label: str) -> Table | None:
    """Returns each setting's mean beyond the training length, with a column for each panel."""
    columns = [(panel, ranked(panel)) for panel in panels if lengths_beyond(panel)]
    if not columns:
        return None
    # A setting's first row in a panel is that of its seeds that fit, if any did.
    shown = [{row.name: row for row in reversed(rows) if row.beyond} for _, rows in columns]
    bests = [_best(rows) for _, rows in columns]

    names = list(dict.fromkeys(name for column in shown for name in column))
    # Rows are ordered on the columns that all have, so that running more tasks earns no rank.
    judged = [column for column in shown if len(column) == len(names)] or shown

    def merit(name: str) -> list[float]:
        found = [column[name] for column in judged if name in column]
        return [sum(x.mean_beyond for x in found if x.fit), sum(x.mean_beyond for x in found)]

    def cells(name: str) -> list[str]:
        found = [column.get(name) for column in shown]
        truth = next((x.setting.truth_note for x in found if x and x.setting.truth_note), "")
        return [name + truth, *(_overall(x, x in y) for x, y in zip(found, bests, strict=True))]

    names.sort(key=merit, reverse=True)
    fitting = {row.name for column in shown for row in column.values() if row.fit}
    fit, unfit = ([cells(x) for x in names if (x in fitting) == y] for y in (True, False))
    spans = {title_of(panel): _span(panel) for panel, _ in columns}
    where = "; ".join(f"{title}: {span}" for title, span in spans.items())
    rows = [row for column in shown for row in column.values()]
    note = (
        f"Exact match in percent, averaged over "
        f"{next(iter(spans.values())) if len(set(spans.values())) == 1 else f'lengths ({where})'}: "
        f"{_SPREAD} that fit, with their number. The best is bold."
    )
    threshold = _percent(rows[0].seeds.threshold)
    note += f" {_UNFIT} No seed reached {threshold} in range." * any(not x.fit for x in rows)
    note += " † The rounds trained on some of these lengths." * any(
        x.seeds.self_trained for x in rows
    )
    title = "Accuracy beyond the training length" if caption is None else caption
    return Table(title, ["Setting", *spans], fit, unfit, note, label)


def _span(panel: Panel) -> str:
    """Returns the lengths on which a panel is ranked, in words."""
    lengths = lengths_beyond(panel)
    if not lengths:
        return "lengths beyond training, but the runs share none"
    if len(lengths) > 6:
        return f"{len(lengths)} lengths from {lengths[0]} to {lengths[-1]}"
    return f"length{'s' * (len(lengths) > 1)} {', '.join(map(str, lengths))}"


def _best(rows: Sequence[Ranked]) -> list[Ranked]:
    """Returns the rows that fit and share the highest mean as it is printed, unless that is 0."""
    top = [row for row in rows if row.fit and row.mean_beyond >= 0.0005]
    return [row for row in top if _number(row.mean_beyond) == _number(top[0].mean_beyond)]


def _overall(row: Ranked | None, best: bool) -> str:
    if row is None:
        return ""
    count, total = len(row.beyond), len(row.setting.runs)
    seeds = f" ({count} of {total})" if count < total else f" ({count})"
    text = _spread(row.beyond) + seeds + _UNFIT * (not row.fit) + "†" * bool(row.seeds.self_trained)
    return Bold(text) if best else text


def _cells(row: Ranked, lengths: Sequence[int], best: bool) -> list[str]:
    count, marked = len(row.seeds.runs), row.seeds.self_trained & row.shares.keys()
    tested = [share for run in row.seeds.runs if (share := in_range(run)) is not None]
    beyond = _spread(row.beyond, count)
    return [
        row.name + _UNFIT * (not row.fit) + row.setting.truth_note,
        f"{count} of {len(row.setting.runs)}",
        _number(statistics.fmean(tested)) if tested else "",
        Bold(beyond) if best else beyond,
        str(row.reach or "none"),
        *(_spread(row.shares.get(x, []), count) + "†" * (x in marked) for x in lengths),
    ]


def _spread(shares: Sequence[float], seeds: int = 0) -> str:
    """Returns the mean and its spread, and on how many seeds if that is fewer than `seeds`."""
    if not shares:
        return ""
    text = _number(statistics.fmean(shares))
    text += f" ± {100 * statistics.stdev(shares):.1f}" if len(shares) > 1 else ""
    return text + f" ({len(shares)} of {seeds})" * (len(shares) < seeds)


def _number(share: float) -> str:
    """Returns a share in percent. Only a perfect one reads 100."""
    return f"{min(100 * share, 99.9):.1f}" if share < 1 else "100"


def _percent(share: float) -> str:
    return f"{100 * share:g}%"
