"""`python -m analysis` redraws the docs' figures and refills their tables."""

from pathlib import Path

from analysis.tables import LATTICES, RESULTS, fill
from arith_jax.plots.lattice import draw_lattice

ROOT = Path(__file__).parent.parent


def main() -> None:
    for name in LATTICES:
        result = RESULTS / "lattice" / f"{name}.json"
        draw_lattice(result, result.with_suffix(".npz"), ROOT / "docs" / "figures" / f"{name}.png")
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        page.write_text(fill(page.read_text("utf-8")), "utf-8")


if __name__ == "__main__":
    main()
