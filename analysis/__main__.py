"""`python -m analysis` redraws the docs' figures and refills their tables."""

from collections.abc import Iterable
from pathlib import Path

from matplotlib.figure import Figure

from analysis import round_tables, scheme_tables
from analysis.common import LATTICES, RESULTS, named_by, one_of, read_result, swept
from analysis.experiment_tables import grokking_figure
from analysis.tables import fill, pages
from analysis.xu_claims import RECIPE
from arith_jax.comparison.names import labelled
from arith_jax.comparison.panels import chosen_panels
from arith_jax.comparison.ranking import rankings
from arith_jax.plots.curves import learning_figures, split_figures
from arith_jax.plots.heat import repetition_figures
from arith_jax.plots.lattice import draw_lattice
from arith_jax.plots.lengths import length_figure
from arith_jax.plots.probs import distance_figure, probabilities_figure
from arith_jax.plots.representations import representations_figure
from arith_jax.plots.rounds import rounds_figures
from arith_jax.plots.style import save
from arith_jax.storage import files

ROOT = Path(__file__).parent.parent
FIGURES = ROOT / "docs" / "figures"


def _by_length(preset: str) -> Iterable[Figure]:
    return [length_figure(*(rankings(panel)[0] for panel in chosen_panels(swept(preset))))]


def _splits() -> Iterable[Figure]:
    adder = one_of("equivalence_conditions", RECIPE)
    settings = adder, *swept("equivalence_mul_dropout"), *swept("equivalence_mul")
    return split_figures(labelled([named_by(x, "task", "data.digits") for x in settings]), 2)


def main() -> None:
    for name in [*LATTICES, "multiply", "multiply_3_seed4"]:
        result = RESULTS / "lattice" / f"{name}.json"
        cells = files.read_arrays(result.with_suffix(".npz"))
        draw_lattice(files.read_json(result), cells, FIGURES / f"{name}.png", columns=2)
    drawn: dict[str, Iterable[Figure]] = {
        "schemes": [length_figure(*scheme_tables.ranked_sums())],
        "column_add": _by_length("column_add"),
        "locating_lengths": _by_length("locating"),
        "locating_repetition": repetition_figures(labelled(swept("locating")), 3),
        "fine_tune": repetition_figures(labelled(swept("fine_tune")), 3),
        "methods": _by_length("compare_methods"),
        "splits": _splits(),
        "scale": learning_figures(chosen_panels(swept("equivalence_scale")), "rule_agreement"),
        "conditions": split_figures(labelled(swept("equivalence_conditions")), 2),
        "rounds": rounds_figures(labelled(round_tables.methods()), 3),
        "rewards": [round_tables.rewards_figure()],
        "grokking": [grokking_figure()],
        "distances": [distance_figure(read_result("distances/model_s2"))],
        **{
            f"probs_{x}": [probabilities_figure(read_result(f"probs/{x}"), 2)]
            for x in ("model_s2", "multiply_3")
        },
        **{
            f"repr_{x}": [representations_figure(read_result(f"repr/{x}"), 2)]
            for x in ("authors", "multiply_3")
        },
    }
    for name, (figure,) in drawn.items():
        save(figure, FIGURES / f"{name}.png")
    for page in pages(ROOT):
        page.write_text(fill(page.read_text("utf-8")), "utf-8")


if __name__ == "__main__":
    main()
