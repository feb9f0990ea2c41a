"""Stores a result with its figure."""

from typing import Any

from matplotlib.figure import Figure

from arith_jax.plots.style import save
from arith_jax.storage import files
from arith_jax.storage.paths import Path


def store(path: Path, result: dict[str, Any], figure: Figure) -> dict[str, Any]:
    """Gives the result as it reads back, with the paths of its `file` and `figure`."""
    stored = files.write_json(path, result)
    save(figure, path.with_suffix(".png"))
    return {**stored, "file": str(path), "figure": str(path.with_suffix(".png"))}
