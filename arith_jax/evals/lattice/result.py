"""What scoring a window gives, and the files that hold it."""

import dataclasses
from typing import Any

import numpy as np

from arith_jax.evals.lattice.tally import EXCEPTION_COLUMNS, Tally
from arith_jax.storage import files
from arith_jax.storage.paths import Path

RESULT_FILE = "result.json"


@dataclasses.dataclass(frozen=True, kw_only=True)
class LatticeResult:
    """Holds exact counts over the scored pairs. docs/scoring.md explains each field."""

    a: tuple[int, int]
    b: tuple[int, int]
    step: int
    rule: str
    sample_seed: int | None
    pairs: int
    correct: int
    rule_matches: int
    neither: int
    not_numbers: int
    training_pairs: int | None
    regions: dict[str, dict[str, int]]
    intervals: dict[str, tuple[float, float]] | None
    exceptions: list[dict[str, int]] = dataclasses.field(repr=False)
    reused_pairs: int
    seconds: float | None
    pairs_per_second: float | None
    platform: dict[str, Any]
    precision: str
    identity: dict[str, str] = dataclasses.field(repr=False)
    edits: list[str] = dataclasses.field(default_factory=list)
    confounds: list[str] = dataclasses.field(default_factory=list)
    directory: str
    figure: str

    def to_dict(self) -> dict[str, Any]:
        """Returns what `arith-jax eval lattice --json` prints."""
        return dataclasses.asdict(self)


def write_result(result: LatticeResult, tally: Tally) -> None:
    from arith_jax.plots.lattice import draw_lattice  # matplotlib is slow to import.

    directory = Path(result.directory)
    with files.replacing(directory / "exceptions.csv") as file:
        header = ",".join(EXCEPTION_COLUMNS)
        np.savetxt(file, tally.exceptions, "%d", ",", header=header, comments="")
    files.write_arrays(directory / "cells.npz", tally.cells())
    stored = result.to_dict()
    del stored["directory"], stored["figure"]  # A run directory may move.
    files.write_json(directory / RESULT_FILE, stored)
    draw_lattice(stored, tally.cells(), result.figure)
