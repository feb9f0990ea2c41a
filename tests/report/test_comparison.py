"""The figures and the ranked tables by length, on made-up scores."""

import re
import shutil
import subprocess

import numpy as np
import pytest
from scipy import stats

from arith_jax import InputError
from arith_jax.comparison.names import labelled
from arith_jax.comparison.panels import chosen_panels
from arith_jax.comparison.ranking import rankings
from arith_jax.comparison.settings import settings_of
from arith_jax.comparison.spread import differ
from arith_jax.plots import lengths
from arith_jax.plots.curves import learning_figures
from arith_jax.plots.heat import repetition_figures
from arith_jax.plots.style import save
from arith_jax.positions.registry import POSITIONS
from arith_jax.report import ranking
from arith_jax.report.markup import Bold, as_latex, as_markdown
from tests.helpers import made_up_run, require


def summary(seed, shares, fit=1.0, at=(4, 9), **keys):
    metrics = [{"step": 1, "loss": 1 + seed}]
    return made_up_run(
        keys | {"seed": seed}, dict(zip(at, shares, strict=True)), fit, metrics=metrics
    )


def ranked(panels):
    return [x for panel in panels for x in rankings(panel)]


def ranked_tables(panels):
    return [ranking.ranked_table(x, "tab:a", n) for n, x in enumerate(ranked(panels))]


def overview(panels, *words):
    return ranking.overview(ranked(panels), *words)


def length_figure(panel):
    return lengths.length_figure(*rankings(panel))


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


def test_the_table_ranks_by_the_mean_beyond_and_sets_seeds_that_did_not_fit_apart():
    (table,) = ranked_tables(chosen_panels(SCHEMES))
    assert table.header == [
        "Setting",
        "Seeds",
        "In range",
        "Beyond",
        "Reach",
        "4",
        "9",
        "Parameters",
    ]
    assert table.rows == [
        ["rope", "1 of 1", "100", "99.9", "9", "100", "99.9", "1,000"],
        ["t5", "2 of 3", "97.5", "62.5 ± 17.7", "4", "95.0 ± 7.1", "30.0 ± 28.3", "1,000"],
        ["alibi", "1 of 1", "100", "45.0", "none", "90.0", "0.0", "1,000"],
    ]
    assert table.apart == [
        ["none‡", "0 of 2", "72.4", "100 ± 0.0", "9", "100 ± 0.0", "100 ± 0.0", "1,000"],
        ["t5‡", "2 of 3", "20.0", "0.0", "none", "0.0", "0.0", "1,000"],
    ]
    assert "| rope | 1 of 1 | 100 | 99.9 | 9 |" in as_markdown(table)
    assert r"t5 & 2 of 3 & 97.5 & 62.5 $\pm$ 17.7 & 4 &" in as_latex(table)


@pytest.mark.parametrize(
    ("shares", "bold"),
    [
        ({"t5": [0.9, 0.5], "rope": [0.6, 0.5], "alibi": [0.1]}, ["t5", "rope"]),
        ({"t5": [0.9, 0.91], "rope": [0.6, 0.61]}, ["t5"]),
        ({"t5": [1, 1], "rope": [1, 1, 1], "alibi": [0.99, 0.99], "none": [1]}, ["t5", "rope"]),
        ({"t5": [1], "rope": [0.5, 0.6]}, []),
    ],
)
def test_bold_goes_to_what_the_seeds_cannot_tell_from_the_best(shares, bold):
    runs = [run for name, own in shares.items() for run in scheme(name, *((1, x, x) for x in own))]
    panels = chosen_panels(settings_of(runs))
    for table in (overview(panels, None, "tab:a"), *ranked_tables(panels)):
        assert [row[0] for row in table.rows if any(isinstance(x, Bold) for x in row)] == bold
        assert "Welch's t-test at 5%" in table.note


def test_welchs_test_is_scipys():
    rng = np.random.default_rng(0)
    pairs = [
        [rng.normal(x, rng.random(), rng.integers(2, 7)).tolist() for x in (0, 1)]
        for _ in range(300)
    ]
    wanted = [stats.ttest_ind(*pair, equal_var=False).pvalue < 0.05 for pair in pairs]
    assert [differ(*pair) for pair in pairs] == wanted
    assert 50 < sum(wanted) < 250


def test_a_setting_ranks_only_if_over_half_of_the_seeds_that_ended_fit():
    def table(status):
        second = made_up_run({"model.position": "t5", "seed": 1}, {}, status=status)
        return ranked_tables(chosen_panels(settings_of([*scheme("t5", (1, 1, 1)), second])))[0]

    assert [row[:5] for row in table("unfinished").rows] == [["t5", "1 of 1", "100", "100", "9"]]
    assert (table("failed").rows, table("failed").apart[0][:2]) == ([], ["t5", "1 of 2"])


def test_a_longer_reach_does_not_outrank_a_higher_mean():
    settings = settings_of([*scheme("t5", (1, 1, 0)), *scheme("rope", (1, 0.75, 0.75))])
    (table,) = ranked_tables(chosen_panels(settings))
    assert [(x[0], x[3], x[4]) for x in table.rows] == [
        ("rope", "75.0", "none"),
        ("t5", "50.0", "4"),
    ]


def test_settings_are_compared_on_the_same_lengths_beyond_all_training():
    runs = [summary(0, [1, 1, 0.2], at=(4, 5, 9), **{"data.digits": 4}), summary(0, [0.4, 0.3])]
    (table,) = ranked_tables(chosen_panels(settings_of(runs)))
    assert [(x[0], x[3]) for x in table.rows] == [("digits=3", "30.0"), ("digits=4", "20.0")]
    assert "mean over length 9." in table.note


def test_the_user_sets_the_threshold_and_the_names():
    def table(threshold=0.95, names=None):
        runs = [run for setting in SCHEMES for run in setting.runs]
        return ranked_tables(chosen_panels(settings_of(runs, threshold), names=names))[0]

    lenient = table(threshold=0.9, names={"rope": "RoPE"})
    assert [(x[0], x[4]) for x in lenient.rows] == [*(("RoPE", "9"), ("t5", "4"), ("alibi", "4"))]
    with pytest.raises(InputError, match="two settings"):
        table(names={"rope": "t5"})


def across_tasks():
    shares = {"copy": {"rope": 0.2, "t5": 0.6, "none": 1}, "add": {"rope": 0.9, "none": 0.1}}
    return chosen_panels(
        settings_of(
            summary(0, [x, x], 0.5 if name == "none" else 1, task=task, **{"model.position": name})
            for task, own in shares.items()
            for name, x in own.items()
        )
    )


def test_one_table_has_a_column_for_each_task():
    table = overview(across_tasks(), "Mine, at 50%", "tab:mine")
    assert table.header == ["Setting", "copy", "add", "Parameters"]
    assert [x[:3] for x in table.rows] == [
        ["t5", "60.0 (1 of 1)", ""],
        ["rope", "20.0 (1 of 1)", "90.0 (1 of 1)"],
    ]
    assert table.apart == [["none", "100 (0 of 1)‡", "10.0 (0 of 1)‡", "1,000"]]
    latex = as_latex(table)
    assert r"\caption{Mine, at 50\%. Exact match in percent at alpha = 0.1, averaged over" in latex
    assert r"\label{tab:mine}" in latex


def test_the_latex_compiles_within_a_column(tmp_path):
    require(shutil.which("pdflatex"), "needs pdflatex")
    name = "[a_b|\\input{x}<i>%#&~^$ é \N{GREEK SMALL LETTER ALPHA}†‡§"
    panels = chosen_panels(settings_of([*scheme(name, (1, 1, 1)), *SCHEMES[1].runs]))
    tables = [overview(panels, name, "tab:a"), *ranked_tables(panels)]
    (tmp_path / "paper.tex").write_text(
        r"\documentclass[twocolumn]{article}\usepackage{booktabs,graphicx}\begin{document}"
        + "".join(map(as_latex, tables))
        + r"\end{document}",
        "utf-8",
    )
    command = "pdflatex", "-interaction=nonstopmode", "-no-shell-escape", "paper.tex"
    done = subprocess.run(command, cwd=tmp_path, capture_output=True)
    assert done.returncode == 0, done.stdout
    assert b"Overfull" not in done.stdout


def test_a_users_name_stays_text_in_markdown_and_latex():
    (table,) = ranked_tables(chosen_panels(settings_of(scheme(r"[a_b|\input{x}<i>%", (1, 1, 1)))))
    assert r"| \[a\_b\|\\input{x}\<i\>% |" in as_markdown(table)
    escaped = r"{[}a\_b\textbar{}\textbackslash{}input\{x\}\textless{}i\textgreater{}\% &"
    assert escaped in as_latex(table)


def legend_of(figure):
    """The colour and marker beside each name."""
    legends = [axes.get_legend() for axes in figure.axes]
    return {
        text.get_text(): (line.get_color(), line.get_marker())
        for legend in legends
        for text, line in zip(legend.texts, legend.legend_handles, strict=True)
    }


def test_the_figure_overlays_the_means_and_bands_of_the_seeds_that_fit():
    figure = length_figure(*chosen_panels(SCHEMES))
    (axes,) = figure.axes
    means = [list(line.get_ydata()) for line in axes.lines]
    assert means == [[1, 0.9999], [0.95, 0.3], [0.9, 0], [1, 1]]
    band = {tuple(point.round(3)) for point in axes.collections[1].get_paths()[0].vertices}
    assert band == {(4, 0.879), (4, 1), (9, 0.017), (9, 0.583)}  # The table's 7.1 and 28.3.
    assert axes.get_legend().get_title().get_text() == "mean ± s.d."
    assert list(legend_of(figure)) == ["rope", "t5 (2 of 3)", "alibi", "none (0 of 2) ‡"]
    assert axes.patches[0].get_x() + axes.patches[0].get_width() == pytest.approx(3)


def test_an_axis_is_logarithmic_only_over_a_wide_range():
    for length, loss, scale in ((80, 0.1, "linear"), (100, 0.01, "log")):
        metrics = [{"step": 1, "mean_loss": 1}, {"step": 2, "mean_loss": loss, "loss": 7}]
        run = made_up_run({}, {4: 1, length: 1}, metrics=metrics)
        panels = chosen_panels(settings_of([run]))
        (axes,), (figure,) = length_figure(*panels).axes, learning_figures(panels, "mean_loss")
        assert (axes.get_xscale(), figure.axes[0].get_yscale()) == (scale, scale)
        assert (
            ("log" in axes.get_xlabel()) == ("log" in figure.axes[0].get_ylabel()) == (loss < 0.1)
        )
        assert list(figure.axes[0].lines[-1].get_ydata()) == [1, loss]


def test_all_schemes_can_be_told_apart_without_colour_and_few_share_an_axes():
    figure = length_figure(chosen_panels(grid_of(POSITIONS))[0])
    assert len({marker for _, marker in legend_of(figure).values()}) == len(POSITIONS)
    assert max(len(axes.get_legend().texts) for axes in figure.axes) <= 5


def test_a_setting_keeps_its_look_in_every_figure():
    panels = across_tasks()
    figures = [*map(length_figure, panels), *learning_figures(panels, "mean_loss")]
    looks = {(name.split()[0], x) for figure in figures for name, x in legend_of(figure).items()}
    assert len(figures) == 4
    assert len(looks) == len({x for _, x in looks}) == 3


@pytest.mark.draws
def test_a_pdf_has_a_columns_width_and_no_title(tmp_path, monkeypatch):
    figure, drawn = length_figure(*chosen_panels(SCHEMES)), []
    title = figure.texts[0]
    monkeypatch.setattr(
        title, "draw", lambda by: drawn.append((type(by).__name__, title.get_visible()))
    )
    save(figure, tmp_path / "lengths.png")
    assert re.search(rb"MediaBox \[ 0 0 234 ", (tmp_path / "lengths.pdf").read_bytes())
    assert "against length" in title.get_text()
    assert set(drawn) == {("MixedModeRenderer", False), ("RendererAgg", True)}


def test_learning_curves_show_every_seed_and_average_those_that_fit():
    """These rows have no `mean_loss`, as those of a stored run may not."""
    (figure,) = learning_figures(chosen_panels(SCHEMES[1:2]), "mean_loss")
    drawn = [(*line.get_ydata(), line.get_linestyle()) for line in figure.axes[0].lines]
    assert drawn == [(1, "-"), (2, "-"), (3, ":"), (1.5, "-")]
    assert figure.texts[0].get_text() == "Training loss: add"


def test_one_alpha_gives_no_heat_map():
    assert list(repetition_figures(labelled(SCHEMES))) == []


def test_panels_never_mix_tasks_and_split_by_format_when_crowded():
    few = names(chosen_panels(grid_of(["t5"])))
    assert few == {x: ["markers=none", "markers=random"] for x in ("copy", "add")}
    assert names(chosen_panels(grid_of(POSITIONS)))["add, markers=random"] == list(POSITIONS)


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
    run = made_up_run({}, {4: 1, 9: 0.5}, longest=4, rounds=[{"uses_truth": "true labels"}])
    panels = chosen_panels(settings_of([run]))
    (table,), figure = ranked_tables(panels), length_figure(*panels)
    assert [row[:-1] for row in table.rows] == [
        ["absolute (uses the truth: true labels)", "1 of 1", "100", "50.0", "4", "100†", "50.0"]
    ]
    assert r"100$^\dagger$ & 50.0" in as_latex(table)
    assert figure.axes[0].collections[1].get_offsets().tolist() == [[4, 1]]
    assert "uses the truth" in figure.axes[0].get_legend().texts[0].get_text()


def test_if_the_weights_have_met_every_length_the_mean_is_marked():
    panels = chosen_panels(settings_of([made_up_run({}, {4: 1, 9: 0.5}, longest=9)]))
    assert overview(panels, None, "tab:a").rows[0][1] == "75.0 (1 of 1)†"
