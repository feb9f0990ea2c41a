"""The rows that a comparison rests on: runs, their checkpoints, and the scores of each.

The rows hold all that the tables need. Nothing here or downstream reads a file.
"""

import dataclasses
import functools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from arith_jax.comparison.choice import Choice
from arith_jax.config.keys import KEYS
from arith_jax.storage.rundir import FAILED, FINISHED, PENDING, UNFINISHED
from arith_jax.storage.scores import TEST, Exposure
from arith_jax.storage.sweep_record import Keys

THIN = 20
"""A sample is thin if it has fewer problems than this."""
_NONE: Mapping[str, int] = {}
_UNLIKE_A_CELL = "data.b_digits", "data.zero_digits", "data.train_file"
"""The config keys under which training draws its longest problems otherwise than a test by length
does. In a run that sets one, no cell stands for the training range."""


class Score(NamedTuple):
    """Counts one checkpoint's answers in one cell: problems of one length and repetition level."""

    length: int
    """The length that the problems really have."""
    alpha: float | None
    """The repetition level, or None for the worst-case carries."""
    correct: int
    scored: int
    b_length: int | None = None
    """The second operand's length, if the cell belongs to a map over both operands."""
    role: str = TEST
    sample: int = 0
    """How many problems were asked for in each cell of the same command."""
    unanswered: Mapping[str, int] = _NONE
    """The problems that are left out of `scored`, by cause."""
    distinct: int | None = None
    in_training: int | None = None
    errors: Mapping[str, int] = _NONE
    """The mistakes, by kind."""
    examples: Sequence[Mapping[str, str]] = ()
    """A few of the mistakes. Only a command's shortest cell with each kind keeps them."""
    token_accuracy: float | None = None
    bigram_correct: int | None = None
    self_trained: bool = False
    last_label_accuracy: float | None = None

    @classmethod
    def of(
        cls,
        cell: Mapping[str, Any],
        role: str = TEST,
        sample: int = 0,
        examples: Sequence[Mapping[str, str]] = (),
    ) -> "Score":
        """Reads one of the `cells` in a result of `eval lengths`."""
        return cls(
            length=cell["length"],
            alpha=cell["alpha"],
            correct=cell["correct"],
            scored=cell["examples"],
            b_length=cell.get("b_length"),
            role=role,
            sample=sample,
            unanswered=cell.get("unanswered", _NONE),
            distinct=cell.get("distinct"),
            in_training=cell.get("in_training"),
            errors=cell.get("errors", {}),
            examples=examples,
            token_accuracy=cell.get("token_accuracy"),
            bigram_correct=cell.get("bigram_correct"),
            self_trained=cell.get("self_trained", False),
            last_label_accuracy=cell.get("last_label_accuracy"),
        )

    @property
    def accuracy(self) -> float:
        """Returns the exact match, which is NaN if every problem was left out."""
        return self.correct / self.scored if self.scored else float("nan")

    @property
    def left_out(self) -> int:
        """Returns how many problems got no reply that could be scored."""
        return sum(self.unanswered.values())

    @property
    def is_thin(self) -> bool:
        """Tells whether the cell has random problems, and fewer than `THIN` different ones."""
        return (
            self.alpha is not None
            and (self.scored if self.distinct is None else self.distinct) < THIN
        )


def standing(scores: Iterable[Score], least: int) -> list[Score]:
    """Returns the one score of each cell that enters the tables.

    Only the test's own problems count, in samples of at least `least`. The largest sample stands,
    then the one that left the fewest out, and then the first. So what a score found has no say.
    """
    best: dict[tuple[int, int | None, float | None], Score] = {}
    for score in scores:
        if score.role == TEST and score.sample >= least:
            other = best.setdefault(cell := (score.length, score.b_length, score.alpha), score)
            if other is not score and (score.sample, -score.left_out) > (
                other.sample,
                -other.left_out,
            ):
                best[cell] = score
    return sorted(best.values(), key=lambda x: (x.length, x.b_length or 0))


@dataclasses.dataclass(frozen=True)
class Checkpoint:
    """Holds all that was measured on the weights of one step. A table's row never mixes two."""

    step: int
    exposure: Exposure
    measured: Mapping[str, Any]
    """The scores on the splits: the run's result if it ended here, or else its row of metrics."""
    cells: Sequence[Score] = ()
    """The standing scores by length."""
    grid: Sequence[Score] = ()
    """The standing scores by the lengths of both operands."""


@dataclasses.dataclass(frozen=True, eq=False)
class RunRow:
    """Holds one run: what it is, how it ended, and what its checkpoints scored."""

    keys: Keys
    """The config keys that differ from their defaults."""
    status: str = FINISHED
    last_step: int = 0
    """The step at which it ended, or is to end."""
    checkpoints: Mapping[int, Checkpoint] = dataclasses.field(default_factory=dict)
    """Maps a step to its scores. It has the last checkpoint, and each earlier one that has a score
    which may enter a table."""
    sources: Mapping[str, str] = dataclasses.field(default_factory=dict)
    """Labels for what the config names but does not fix: code, files, first weights, a server."""
    workdir: str = ""
    error: str | None = None
    parameters: int | None = None
    metrics: Sequence[Mapping[str, Any]] = ()
    rounds: Sequence[Mapping[str, Any]] = ()
    """The rows of metrics at the ends of rounds."""
    choice: Choice | None = None
    """How its setting was tuned, if it was."""
    bigram_table: Mapping[str, str] | None = None
    lengths_seconds: float = 0
    scores_apart: int = 0
    """How many stored results of `eval lengths` have other problems or code than the test's."""

    def __getitem__(self, key: str) -> Any:
        """Returns the value of a config key."""
        return self.keys.get(key, KEYS[key].default if key in KEYS else None)

    @property
    def seed(self) -> int:
        """Returns the run's seed."""
        return int(self["seed"])

    @functools.cached_property
    def shown(self) -> Checkpoint | None:
        """Returns the checkpoint that the tables show: the newest one with scores by length.

        A failed run has none. Nor has an unfinished one, unless an earlier step has been scored.
        """
        found = [self.checkpoints[step] for step in sorted(self.checkpoints, reverse=True)]
        ranked = [x for x in found if x.cells] or [x for x in found if x.grid] or found
        if self.status in (FAILED, PENDING) or not ranked:
            return None
        return None if self.status == UNFINISHED and ranked[0].step == self.last_step else ranked[0]

    @property
    def ended(self) -> bool:
        """Tells whether the run counts among its setting's seeds, as a failed one does."""
        return self.status == FAILED or self.shown is not None

    @property
    def result(self) -> Mapping[str, Any]:
        """Returns the shown checkpoint's scores on the splits."""
        return self.shown.measured if self.shown else {}

    @property
    def cells(self) -> Sequence[Score]:
        """Returns the shown checkpoint's scores by length."""
        return self.shown.cells if self.shown else ()

    @property
    def unanswered(self) -> int:
        """Returns how many problems of the splits and cells got no reply that could be scored."""
        of_splits = sum(self.result.get("unanswered", {}).values())
        return int(of_splits + sum(x.left_out for x in self.cells if x.unanswered))

    @functools.cached_property
    def in_range(self) -> float | None:
        """Returns `in_range_at` the shown checkpoint."""
        return self.in_range_at(self.shown) if self.shown else None

    def in_range_at(self, checkpoint: Checkpoint) -> float | None:
        """Returns the lower accuracy of the test split and of the longest training length.

        At that length, the larger of two samples counts: the test split's part, or the cell. A
        thin sample does not. The result is None if nothing has been scored in range.
        """
        samples = []
        if count := checkpoint.measured.get("counts", {}).get("test_longest"):
            samples.append((count["scored"], count["accuracy"]))
        if not any(map(self.__getitem__, _UNLIKE_A_CELL)):
            wanted = checkpoint.exposure.training_length, self["data.alpha"]
            samples += [(x.scored, x.accuracy) for x in checkpoint.cells if x[:2] == wanted]
        size, at_longest = max(reversed(samples), key=lambda x: x[0], default=(0, None))
        shares = checkpoint.measured.get("id_accuracy"), at_longest if size >= THIN else None
        return min((x for x in shares if x is not None), default=None)

    def fits(self, threshold: float) -> bool | None:
        """Tells whether the run learned its training range. None means that this is unknown."""
        if self.status == FAILED:
            return False
        return None if self.in_range is None else self.in_range >= threshold
