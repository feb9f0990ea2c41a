"""`python -m analysis` redraws the docs' figures and refills their tables."""

from pathlib import Path

from analysis.common import LATTICES, RESULTS
from analysis.length_tables import swept
from analysis.tables import fill
from arith_jax.plots.curves import length_figures
from arith_jax.plots.heat import repetition_figures
from arith_jax.plots.lattice import draw_lattice
from arith_jax.plots.style import save

ROOT = Path(__file__).parent.parent
FIGURES = ROOT / "docs" / "figures"


def main() -> None:
    for name in LATTICES:
        result = RESULTS / "lattice" / f"{name}.json"
        draw_lattice(result, result.with_suffix(".npz"), FIGURES / f"{name}.png")
    schemes, locating = swept("compare_positions"), swept("locating")
    drawn = {
        "with_markers": length_figures([x for x in schemes if x["format.markers"] != "none"]),
        "without_markers": length_figures([x for x in schemes if x["format.markers"] == "none"]),
        "column_add": length_figures(swept("column_add")),
        "locating_lengths": length_figures(locating),
        "locating_repetition": repetition_figures(locating),
    }
    for name, (figure,) in drawn.items():
        save(figure, FIGURES / f"{name}.png")
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        page.write_text(fill(page.read_text("utf-8")), "utf-8")


if __name__ == "__main__":
    main()
