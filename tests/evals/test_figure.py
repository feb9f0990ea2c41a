import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg

from arith_jax.data.rules import OperandRule, Rule
from arith_jax.evals.lattice.tally import Tally
from arith_jax.evals.lattice.window import Window
from arith_jax.plots.lattice import lattice_figure
from arith_jax.tasks.add import Add


def figure_with(a, b, wrong):
    """Draws the full lattice's figure, with the pair's whole cell scored."""
    rule = Rule(Add(), OperandRule(3, {}), OperandRule(3, {}))
    tally = Tally(Window(range(10_000), range(10_000)), rule, 200)
    a_N, b_N = Window(*(range(x // 50 * 50, x // 50 * 50 + 50) for x in (a, b))).operands()
    tally.add(a_N, b_N, rule.apply(a_N, b_N) + (wrong & (a_N == a) & (b_N == b)))
    return lattice_figure({"rule": str(rule), "sample_seed": None, "pairs": 10**8}, tally.cells())


def test_no_panel_is_repeated():
    def titles(*pair):
        return [" ".join(axes.get_title().split()) for axes in figure_with(*pair, False).axes]

    assert titles(12, 34)[:-1] == ["True result and rule and model's answer"]
    assert titles(1234, 8765)[:-1] == ["True result", "Rule and model's answer"]


def marked_pixels_near(a, b, wrong):
    figure = figure_with(a, b, wrong)
    figure.set_dpi(400)
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    image = np.array(canvas.buffer_rgba())[::-1, :, :3]
    (errors,) = (axes for axes in figure.axes if axes.get_title().startswith("Exceptions"))
    x, y = errors.transData.transform((a, b)).round().astype(int)
    return (image[y - 16 : y + 16, x - 16 : x + 16].min(axis=2) < 128).sum()


@pytest.mark.parametrize("pair", [(1234, 8765), (9999, 0)])
def test_one_wrong_pair_in_the_full_lattice_shows_where_it_is(pair):
    assert marked_pixels_near(*pair, wrong=True) > marked_pixels_near(*pair, wrong=False) + 30
