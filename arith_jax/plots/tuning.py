"""Draws validation accuracy against each tuned key, with every setting's choice ringed."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from matplotlib.figure import Figure

from arith_jax.comparison.choice import Choice
from arith_jax.comparison.panels import Panel
from arith_jax.config.schema import short_key
from arith_jax.plots.overlay import add_legend, in_parts, overlay
from arith_jax.plots.style import as_shares, as_text, captioned, look, styled


def tuning_figures(panels: Sequence[Panel]) -> Iterator[Figure]:
    """Draws a figure for each panel and each key that was tuned in it."""
    for panel in panels:
        choices = {name: x.choice for name, x in panel.lines.items() if x.choice}
        for key in dict.fromkeys(key for choice in choices.values() for key in choice.values):
            yield _figure(panel, key, {name: x for name, x in choices.items() if key in x.values})


@styled
def _figure(panel: Panel, key: str, choices: Mapping[str, Choice]) -> Figure:
    """The values stand at equal distances, which suits a geometric grid and names alike."""
    values: list[Any] = list(dict.fromkeys(x for one in choices.values() for x in one.values[key]))
    if all(type(x) in (int, float) for x in values):
        values.sort()
    figure, (column,) = overlay([list(choices)])
    for axes, names in zip(column, in_parts(list(choices)), strict=True):
        drawn = []
        for name in names:
            choice, own = choices[name], look(panel.looks[name])
            best = choice.best_by_value(key)
            places = [index for index, x in enumerate(values) if x in best]
            drawn += axes.plot(places, [best[values[x]] for x in places], mfc="none", **own)
            if (chosen := choice.chosen) and key in chosen.keys:
                point = values.index(chosen.keys[key]), chosen.accuracy
                axes.plot(*point, "o", ms=8, mfc="none", c=own["color"], clip_on=False)
        add_legend(axes, drawn, names)
        axes.set_xticks(range(len(values)), [as_text(str(x)) for x in values])
        axes.set(
            xlabel=as_text(short_key(key)), ylabel="validation", xlim=(-0.3, len(values) - 0.7)
        )
        as_shares(axes)
        axes.label_outer()
    note = (
        "Exact match on the validation problems, averaged over the tuning seeds, with any other "
        "tuned keys at their best. A seed that diverged counts as 0. Ringed: the choice."
    )
    return captioned(figure, f"Validation against {short_key(key)}: {panel.title}", note)
