"""The result of scoring a window of the lattice, and the files in which it is stored."""

import dataclasses
from typing import Any

import numpy as np

from arith_jax.evals.lattice.tally import EXCEPTION_COLUMNS, Tally
from arith_jax.storage import files
from arith_jax.storage.paths import Path

RESULT_FILE = "result.json"


@dataclasses.dataclass(frozen=True, kw_only=True)
class LatticeResult:
    """Holds the exact counts from scoring a model on a window of operand pairs, or on a sample.

    `Run.score_lattice` returns this class. Each answer is compared with the true result and with
    the rule, which is what a model computes if it ignores some digits, such as
    `(a mod 1000) + (b mod 1000)`. Where the rule gives the true result, a right answer counts in
    both `correct` and `rule_matches`.

    Attributes:
        a: The range of the first operand, as `(start, stop)`. The stop is not included.
        b: The range of the second operand, as `(start, stop)`. The stop is not included.
        step: The training step of the checkpoint that was scored.
        rule: The formula of the rule with which the answers were compared.
        sample_seed: The seed that drew the sample, or None if every pair was scored.
        pairs: The number of pairs scored. A pair that a sample drew twice counts twice.
        correct: The number of answers that equal the true result.
        rule_matches: The number of answers that equal the rule's result.
        neither: The number of answers that equal neither the true result nor the rule's. It
            includes `not_numbers`.
        not_numbers: The number of outputs that are not a well-formed number.
        training_pairs: The number of scored pairs that the model was trained on, or None if that
            is unknown.
        regions: The counts `pairs`, `correct`, `rule_matches`, `neither` and `not_numbers` for
            each of the regions `in_range`, `a_beyond`, `b_beyond` and `both_beyond`. An operand is
            beyond the range if the rule changes its value.
        intervals: For a sample, the 95% Wilson intervals of the shares of `correct`,
            `rule_matches` and `neither`, under those keys. It is None if every pair was scored.
        exceptions: The first 1,000 pairs whose answer differs from the rule's, in order of a and
            then b. Each is a dict with the operands `a` and `b` and the results `model`, `rule` and
            `true`. If the output is not a number, `model` is -1, or `-2**63` if the task's answers
            can be negative.
        reused_pairs: The number of pairs whose answers an earlier call had stored, so that they
            were not generated again. It is 0 for a sample.
        seconds: The time spent generating and counting answers, without compilation. If all pairs
            were reused, it is the earlier result's time, or None if that result is missing.
        pairs_per_second: The number of pairs generated per second. If all pairs were reused, it is
            the earlier result's rate, or None if that result is missing.
        platform: The hardware that scored the model, under the keys `backend`, `device_kind`,
            `devices`, `cores` and `hosts`.
        precision: The precision of matrix products, which is `"highest"`, `"high"` or `"default"`.
        identity: The hashes of the weights, and of any problem files and user's code, that the
            result belongs to.
        edits: The names of the edited activations, and `"params"` if any weights were edited. It
            is empty for an unedited model.
        confounds: Sentences on what an endpoint's server does unasked, such as cutting long
            prompts. It is empty for a model that has weights.
        directory: The folder that holds `result.json`, `exceptions.csv`, `cells.npz` and the
            figure.
        figure: The path of a PNG file that maps the true results, the rule's results and the
            model's answers over the window.

    Example:
        >>> result = run.score_lattice(range(990, 1010), range(100))
        >>> pairs = result.pairs  # 2000
        >>> accuracy = result.correct / result.pairs  # About 0.5, since training had a < 1000.
        >>> beyond = result.regions["a_beyond"]  # The counts for a from 1000 to 1009.
        >>> agreement = beyond["rule_matches"] / beyond["pairs"]  # Near 1 if the rule holds.
    """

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
        """Returns the fields as a dict, which is what `arith-jax eval lattice --json` prints."""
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
