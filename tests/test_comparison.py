"""The figure and the ranked tables by length, on made-up scores."""

import pytest

from arith_jax import InputError
from arith_jax.plots.curves import learning_figures
from arith_jax.plots.groups import settings_of
from arith_jax.plots.heat import repetition_figures
from arith_jax.plots.lengths import length_figures
from arith_jax.plots.panels import chosen_panels, panels_of
from arith_jax.positions.registry import POSITIONS
from arith_jax.report.ranking import as_latex, as_markdown, ranked_tables


def summary(seed, shares, fit=1.0, **settings):
    cells = [
        {"length": n, "alpha": 0.1, "accuracy": x} for n, x in zip((4, 9), shares, strict=True)
    ]
    metrics = [{"step": 1, "loss": 1 + seed}]
    run = {"seed": seed, "settings": settings, "cells": cells, "metrics": metrics}
    return run | {"result": {"id_accuracy": fit}}


def scheme(name, *seeds):
    """Each seed is its accuracy on the test split, and at two lengths beyond its training."""
    return [summary(i, x[1:], x[0], **{"model.position": name}) for i, x in enumerate(seeds)]


SCHEMES = settings_of(
    [
        *scheme("none", (0.5, 1, 1), (0.949, 1, 1)),
        *scheme("t5", (1, 1, 0.5), (0.95, 0.9, 0.1), (0.2, 0, 0)),
        *scheme("rope", (1, 1, 0.9999)),
        *scheme("alibi", (1, 0.9, 0)),
    ]
)


def grid_of(schemes):
    return settings_of(
        summary(0, [1, 0], task=task, **{"format.markers": markers, "model.position": name})
        for task in ("copy", "add")
        for markers in ("none", "random")
        for name in schemes
    )


def names(panels):
    return {panel.title: list(panel.lines) for panel in panels}


def test_the_table_ranks_by_reach_and_counts_seeds_that_did_not_fit():
    (table,) = ranked_tables(chosen_panels(SCHEMES))
    assert table.header == ["Setting", "Seeds that fit", "Reach", "4", "9"]
    assert table.rows == [
        ["rope", "1 of 1", "9", "100", "99.9"],
        ["t5", "2 of 3", "4", "95.0 ± 7.1", "30.0 ± 28.3"],
        ["alibi", "1 of 1", "none", "90.0", "0.0"],
        ["none", "0 of 2", "did not fit", "", ""],
    ]
    assert "| t5 | 2 of 3 | 4 | 95.0 ± 7.1 | 30.0 ± 28.3 |" in as_markdown(table)
    assert r"t5 & 2 of 3 & 4 & 95.0 $\pm$ 7.1 & 30.0 $\pm$ 28.3 \\" in as_latex(table)


def test_a_users_name_stays_text_in_markdown_and_latex():
    (table,) = ranked_tables(chosen_panels(settings_of(scheme(r"[a_b|\input{x}<i>%", (1, 1, 1)))))
    assert r"| \[a\_b\|\\input{x}\<i\>% |" in as_markdown(table)
    escaped = r"{[}a\_b\textbar{}\textbackslash{}input\{x\}\textless{}i\textgreater{}\% &"
    assert escaped in as_latex(table)


def test_the_figure_overlays_the_means_and_bands_of_the_seeds_that_fit():
    (figure,) = length_figures(chosen_panels(SCHEMES))
    (axes,) = figure.axes
    means = [list(line.get_ydata()) for line in axes.lines]
    assert means == [[1, 0.9999], [0.95, 0.3], [0.9, 0], []]
    band = {tuple(point) for point in axes.collections[1].get_paths()[0].vertices}
    assert band == {(4, 0.9), (4, 1), (9, 0.1), (9, 0.5)}
    assert [text.get_text() for text in axes.get_legend().texts] == [
        *("rope", "t5 (1 of 3 did not fit)", "alibi", "none (2 of 2 did not fit)")
    ]
    assert axes.patches[0].get_x() + axes.patches[0].get_width() == pytest.approx(3)
    assert "log" in axes.get_xlabel()


def test_all_schemes_can_be_told_apart_without_colour():
    (figure,) = length_figures(chosen_panels(grid_of(POSITIONS)))
    for axes in figure.axes:
        assert len({line.get_marker() for line in axes.lines}) == len(POSITIONS)


def test_learning_curves_show_every_seed_and_average_those_that_fit():
    (figure,) = learning_figures(SCHEMES[1:2], "loss")
    drawn = [(*line.get_ydata(), line.get_linestyle()) for line in figure.axes[0].lines]
    assert drawn == [(1, "-"), (2, "-"), (3, ":"), (1.5, "-")]
    assert figure.get_suptitle() == "Training loss"
    assert "log" in figure.get_supylabel()


def test_one_alpha_gives_no_heat_map():
    assert list(repetition_figures(SCHEMES)) == []


def test_panels_never_mix_tasks_and_split_by_format_when_crowded():
    few = names(panels_of(grid_of(["t5"])))
    assert few == {x: ["markers=none", "markers=random"] for x in ("copy", "add")}
    assert names(panels_of(grid_of(POSITIONS)))["add, markers=random"] == list(POSITIONS)


def test_keys_choose_what_makes_a_curve_and_what_a_panel():
    settings = grid_of(["t5", "rope"])
    by_markers = {
        f"{task}, {name}": ["markers=none", "markers=random"]
        for task in ("copy", "add")
        for name in ("t5", "rope")
    }
    assert names(chosen_panels(settings, curve=["markers"])) == by_markers
    assert names(chosen_panels(settings, panel=["task", "model.position"])) == by_markers
    with pytest.raises(InputError, match=r"differ in format\.markers"):
        chosen_panels(settings, ["position"], ["task"])
    with pytest.raises(InputError, match=r"Did you mean 'model\.position'"):
        chosen_panels(settings, ["model.postion"])


def test_self_trained_lengths_and_uses_of_the_truth_are_marked():
    run = summary(0, [1, 0.5]) | {"rounds": [{"uses_truth": "true labels"}]}
    run["cells"][0]["self_trained"] = True
    panels = chosen_panels(settings_of([run]))
    (table,), (figure,) = ranked_tables(panels), length_figures(panels)
    assert table.rows == [["absolute (uses the truth: true labels)", "1 of 1", "4", "100†", "50.0"]]
    assert r"100\dag{} & 50.0" in as_latex(table)
    assert figure.axes[0].collections[1].get_offsets().tolist() == [[4, 1]]
    assert "uses the truth" in figure.axes[0].get_legend().texts[0].get_text()
