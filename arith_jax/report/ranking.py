"""Puts the rankings into words: a table for each, one across them all, and one of the tuning."""

import re
import statistics
from collections.abc import Iterable, Mapping, Sequence

from arith_jax.comparison.choice import Choice
from arith_jax.comparison.ranking import Ranked, Ranking
from arith_jax.comparison.rows import Score
from arith_jax.comparison.settings import SCORES, Setting, grouped
from arith_jax.comparison.spread import LEVEL, deviation
from arith_jax.config.schema import short_key
from arith_jax.report.markup import Bold, Table
from arith_jax.storage.rundir import FINISHED

_SPREAD = "the mean ± the standard deviation over the seeds that fit"
_UNFIT, _MET, _ELSEWHERE, _UNKNOWN = "‡", "†", "§", "?"
_BOLD = (
    f"Bold marks the best, and each setting that Welch's t-test at {LEVEL:.0%} cannot tell from "
    "it. It needs two seeds."
)


def ranked_table(ranking: Ranking, label: str, number: int) -> Table:
    """Returns a ranking's accuracy by length. Seeds that did not fit have rows of their own."""
    rows = ranking.rows
    lengths = sorted({length for row in rows for length in row.cells})
    header = ["Setting", "Seeds", "In range", "Beyond", "Reach", *map(str, lengths), "Parameters"]
    threshold = _threshold(rows)
    notes = {
        f"Exact match in percent at alpha = {ranking.alpha:g}: {_SPREAD}. In range is the lower of "
        f"the test split and the longest training length, and a seed fits if it has {threshold} "
        "there. Seeds counts those that fit, out of those that ended, and a setting ranks if over "
        f"half fit. Beyond is the mean over {_span(ranking)}. Reach is the longest length with a "
        f"mean of {threshold}. {_BOLD}": True,
        f"{_UNFIT} The scores of the seeds that did not fit.": any(
            _mark(x) == _UNFIT for x in rows
        ),
        f"{_MET} The weights were trained on problems at least this long.": any(
            any(map(row.has_met, row.cells)) for row in rows
        ),
    }
    note = _joined(notes, rows, (x for row in rows for cells in row.cells.values() for x in cells))
    ranked, apart = (
        [_cells(row, lengths, row in ranking.bold) for row in rows if row.ranks == wanted]
        for wanted in (True, False)
    )
    own = f"{label}-{number}-" + re.sub(r"\W+", "-", ranking.panel.title, flags=re.ASCII)
    return Table(ranking.title, header, ranked, apart, note, own.strip("-"))


def overview(rankings: Sequence[Ranking], caption: str | None, label: str) -> Table | None:
    """Returns each setting's mean beyond the training length, with a column for each ranking."""
    columns = [x for x in rankings if x.compared or not any(row.cells for row in x.rows)]
    shown = [
        {x.name: x for x in one.main_rows if x.compared_cells or not x.cells} for one in columns
    ]
    if not (rows := [row for column in shown for row in column.values()]):
        return None
    names = list(dict.fromkeys(row.name for row in rows))
    # Rows are ordered on the columns that all have, so that running more tasks earns no rank. Each
    # panel has a say only at its first alpha.
    pairs = grouped(zip(columns, shown, strict=True), lambda x: id(x[0].panel))
    firsts = [of_panel[0][1] for of_panel in pairs]
    judged = [column for column in firsts if len(column) == len(names)] or firsts

    def merit(name: str) -> list[float]:
        found = [column[name] for column in judged if name in column]
        return [
            sum(max(x.mean_beyond, 0) for x in found if x.ranks),
            sum(x.mean_beyond for x in found),
        ]

    def cells(name: str) -> list[str]:
        found = [column.get(name) for column in shown]
        truth = next((x.setting.truth_note for x in found if x and x.setting.truth_note), "")
        scores = (
            _overall(x, x in y.bold) if x else "" for x, y in zip(found, columns, strict=True)
        )
        return [name + truth, *scores, _parameters(x.setting for x in found if x)]

    names.sort(key=merit, reverse=True)
    ranking = {row.name for row in rows if row.ranks}
    ranked, apart = ([cells(x) for x in names if (x in ranking) == y] for y in (True, False))
    spans = {x.title: _span(x) for x in columns}
    where = "lengths ({})".format("; ".join(f"{title}: {span}" for title, span in spans.items()))
    where = where if len(set(spans.values())) > 1 else _span(columns[0])
    unnamed = [x for x in columns if x.title == x.panel.title]
    alpha = f" at alpha = {unnamed[0].alpha:g}" if unnamed else ""
    alpha += " unless a column names another" * (0 < len(unnamed) < len(columns))
    notes = {
        f"Exact match in percent{alpha}, averaged over {where}: {_SPREAD}. In brackets are the "
        f"seeds that fit, with {_threshold(rows)} in the training range, out of those that ended. "
        f"{_BOLD}": True,
        f"{_UNFIT} Not ranked, since no more than half of the seeds fit. Where none did, the "
        "figure is that of the others.": any(not x.ranks for x in rows),
        f"{_MET} The weights were trained on some of these lengths.": any(
            any(map(row.has_met, row.compared)) for row in rows
        ),
    }
    note = _joined(notes, rows, (cell for row in rows for cell in row.compared_cells))
    title = "Accuracy beyond the training length" if caption is None else caption
    header = ["Setting", *(x.title for x in columns), "Parameters"]
    return Table(title, header, ranked, apart, note, label)


def tuning_table(named: Mapping[str, Setting], label: str) -> Table | None:
    """Returns each tuned setting's choice, with its validation scores and any caveat."""
    choices = {name: x.choice for name, x in named.items() if x.choice}
    if not choices:
        return None
    keys = list(dict.fromkeys(key for choice in choices.values() for key in choice.values))
    rows = []
    for name, choice in choices.items():
        chosen, loss = choice.chosen, choice.chosen.loss if choice.chosen else float("inf")
        values = [str(chosen.keys.get(key, "")) if chosen else "" for key in keys]
        scores = _number(chosen.accuracy) if chosen else "", f"{loss:.3g}".replace("inf", "")
        rows.append([name, *values, *scores, "; ".join(_caveats(choice))])
    note = (
        "The candidate that each setting's reported seeds were trained with, and its means over "
        f"the tuning seeds. {_tuning_note(named.items())}"
    )
    note += " A better value may lie past an edge of the grid." * any(
        x.edges for x in choices.values()
    )
    header = ["Setting", *map(short_key, keys), "Validation", "Loss", "Note"]
    return Table("What tuning chose", header, rows, [], note, f"{label}-tuning")


def _caveats(choice: Choice) -> list[str]:
    found = [f"at the edge: the {side} {short_key(key)}" for key, side in choice.edges.items()]
    if diverged := sum(bool(x.diverged) for x in choice.candidates):
        found.append(f"{diverged} of {len(choice.candidates)} candidates diverged")
    return found + ["tuning is unfinished"] * (not choice.is_settled)


def _joined(notes: Mapping[str, bool], rows: Sequence[Ranked], cells: Iterable[Score]) -> str:
    """Returns the notes that apply, followed by those that every table of these rows needs."""
    settings = list({id(row.setting): (row.name, row.setting) for row in rows}.values())
    failed = [
        (name, sum(x.failed for _, x in own))
        for own in grouped(settings, lambda x: x[0])
        for name in [own[0][0]]
    ]
    counts = ", ".join(f"{count} of {name}" for name, count in failed if count)
    more = {
        f"{_UNKNOWN} It was not scored in range, so whether it fit is unknown.": any(
            _mark(row) == _UNKNOWN for row in rows
        ),
        f"{_ELSEWHERE} The weights were also trained elsewhere, and may have met any length.": any(
            row.exposure.trained_elsewhere for row in rows
        ),
        "Problems that are left out got no reply that could be scored, and a figure that lacks any "
        "is never bold.": any(cell.unanswered for cell in cells),
        f"Seeds that failed, as by diverging, count as not fit: {counts}.": bool(counts),
        'Rows marked "published" were not trained here. Their scores ship with arith_jax, and have '
        "the same protocol.": any(setting[SCORES] for _, setting in settings),
        _tuning_note(settings): any(setting.choice for _, setting in settings),
    }
    return " ".join(note for note, shown in {**notes, **more}.items() if shown)


def _tuning_note(settings: Iterable[tuple[str, Setting]]) -> str:
    """Says what was tuned and on what, for each group of settings that were tuned alike."""
    groups = grouped(settings, lambda x: x[1].choice and _how_tuned(x[1].choice))
    sentences = []
    for group in groups:
        names = "each setting" if len(groups) == 1 else ", ".join(dict(group))
        choice = group[0][1].choice
        sentences.append(
            f"For {names}, {_how_tuned(choice)}." if choice else f"Not tuned: {names}."
        )
    return " ".join(sentences)


def _how_tuned(choice: Choice) -> str:
    grid = (f"{short_key(key)} among {', '.join(map(str, x))}" for key, x in choice.values.items())
    trials = [x for one in choice.candidates for x in one.trials if x.status == FINISHED]
    count = f"{max(x.scored for x in trials):,} " if trials else ""
    where = f"of length {choice.lengths}" if choice.lengths else "in the training range"
    seeds = [str(trial.seed) for trial in choice.candidates[0].trials]
    unsure = ", which the first weights may have seen" * any(x.maybe_in_training for x in trials)
    return (
        f"tuning chose {' and '.join(grid)}, by exact match on {count}validation problems {where}"
        f"{unsure}, with the unreported seed{'s' * (len(seeds) > 1)} {', '.join(seeds)}"
        + " (tuning is unfinished)"
        * (not choice.is_settled)
    )


def _span(ranking: Ranking) -> str:
    """Returns the lengths on which settings are compared, in words."""
    lengths = ranking.compared
    if not lengths:
        return "the lengths beyond training that all runs were scored on, of which there are none"
    if len(lengths) > 6:
        return f"{len(lengths)} lengths from {lengths[0]} to {lengths[-1]}"
    return f"length{'s' * (len(lengths) > 1)} {', '.join(map(str, lengths))}"


def _mark(row: Ranked) -> str:
    """Returns the mark of a row that has the scores of seeds which are not known to have fit."""
    if row.fit or not row.cells:
        return ""
    unknown = all(run.fits(row.seeds.threshold) is None for run in row.seeds.runs)
    return _UNKNOWN if unknown else _UNFIT


def _overall(row: Ranked, bold: bool) -> str:
    """Returns a cell of the table across rankings."""
    marks = _UNFIT * (not row.ranks) + _UNKNOWN * (_mark(row) == _UNKNOWN)
    marks += (
        _MET * any(map(row.has_met, row.compared)) + _ELSEWHERE * row.exposure.trained_elsewhere
    )
    text = f"{_beyond(row)} ({row.setting.seeds}){marks}"
    return Bold(text) if bold else text


def _beyond(row: Ranked) -> str:
    if not row.cells:
        return "failed"
    seeds = sum(run.shown is not None for run in row.seeds.runs)
    return _spread(row.beyond, seeds, row.compared_cells)


def _cells(row: Ranked, lengths: Sequence[int], bold: bool) -> list[str]:
    """Returns a row of one ranking's table."""
    tested = [run.in_range for run in row.seeds.runs if run.in_range is not None]
    seeds = sum(run.shown is not None for run in row.seeds.runs)
    beyond = _beyond(row) + _MET * any(map(row.has_met, row.compared))
    return [
        row.name
        + _mark(row)
        + _ELSEWHERE * row.exposure.trained_elsewhere
        + row.setting.truth_note,
        row.setting.seeds,
        _number(statistics.fmean(tested)) if tested else "",
        Bold(beyond) if bold else beyond,
        str(row.reach or "none") if row.cells else "",
        *(
            _spread(row.shares.get(x, []), seeds, row.cells[x]) + _MET * row.has_met(x)
            if x in row.cells
            else ""
            for x in lengths
        ),
        _parameters([row.setting]),
    ]


def _spread(shares: Sequence[float], seeds: int, cells: Sequence[Score]) -> str:
    """Returns the mean and its spread, and says so if it lacks some of the seeds or problems."""
    words = [_number(statistics.fmean(shares))] if shares else []
    words += [f"± {100 * deviation(shares):.1f}"] if len(shares) > 1 else []
    if 0 < len(shares) < seeds:
        words.append(f"[{len(shares)} seed{'s' * (len(shares) > 1)}]")
    if left_out := sum(x.left_out for x in cells if x.unanswered):
        words.append(f"[{left_out:,} of {left_out + sum(x.scored for x in cells):,} left out]")
    return " ".join(words)


def _parameters(settings: Iterable[Setting]) -> str:
    """Returns the settings' number of weights, or its range if they differ."""
    counts = sorted({x.parameters for x in settings if x.parameters})
    return " to ".join(dict.fromkeys(f"{x:,}" for x in counts[:1] + counts[-1:]))


def _number(share: float) -> str:
    """Returns a share in percent. Only a perfect one reads 100."""
    return f"{min(100 * share, 99.9):.1f}" if share < 1 else "100"


def _threshold(rows: Sequence[Ranked]) -> str:
    return f"{100 * rows[0].setting.threshold:g}%"
