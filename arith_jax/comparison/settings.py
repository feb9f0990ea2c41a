"""Sorts runs into settings, which differ in their seed alone, and tells which seeds fit."""

import dataclasses
import functools
import statistics
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, TypeVar

from arith_jax.comparison import FIT
from arith_jax.comparison.choice import Choice
from arith_jax.comparison.rows import RunRow, Score
from arith_jax.config.keys import KEYS, SHAPE_KEYS, UNTUNED
from arith_jax.runtime.progress import say
from arith_jax.storage.rundir import FAILED, FINISHED, IMPORTED, PENDING
from arith_jax.storage.sweep_record import Keys

T = TypeVar("T")
MODELS = "pretrained.name", "endpoint.model"
"""The keys that name a model which brings its own shape."""
TUNED, STEP = "tuned", "scored_at_step"
"""A setting has the value `TUNED` for each key that was tuned. It has the key `STEP` if its scores
are not those of the last checkpoint."""
SCORES = "scores"
"""A setting has this key, with the value "published", if its scores ship with the package."""
_MEASURING = "eval_every", "evals_per_decade"
_BOOKKEEPING = (
    "seed",
    "checkpoint_every",
    "eval_examples",
    "lattice_sample",
    "test.",
    "data.tfds_dir",
)
"""The config keys that change what is recorded about a model, but not the model itself."""


@dataclasses.dataclass(frozen=True, eq=False)
class Setting:
    """Holds runs that differ only in their seed. Index it with a config key."""

    keys: Keys
    """What sets it apart: its config keys that differ from their defaults, and its sources."""
    runs: Sequence[RunRow]
    threshold: float = FIT
    """The accuracy from which a run has fit, and a length is reached."""

    def __getitem__(self, key: str) -> Any:
        if key in SHAPE_KEYS and any(map(self.keys.get, MODELS)):
            return None
        return self.keys.get(key, KEYS[key].default if key in KEYS else None)

    @functools.cached_property
    def ended(self) -> list[RunRow]:
        """Returns the seeds that have ended, the failed ones included."""
        return [run for run in self.runs if run.ended]

    @functools.cached_property
    def fitted(self) -> "Setting":
        """Returns the setting with only its seeds that fit."""
        return dataclasses.replace(self, runs=[x for x in self.ended if x.fits(self.threshold)])

    @functools.cached_property
    def unfitted(self) -> "Setting":
        """Returns the setting with only the seeds that ended, and are not known to have fit."""
        return dataclasses.replace(self, runs=[x for x in self.ended if not x.fits(self.threshold)])

    @property
    def failed(self) -> int:
        """Returns how many seeds failed, for instance by diverging."""
        return sum(run.status == FAILED for run in self.runs)

    @property
    def ranks(self) -> bool:
        """Tells whether over half of the seeds that ended have fit."""
        return 2 * len(self.fitted.runs) > len(self.ended)

    @property
    def seeds(self) -> str:
        """Returns "k of n": the seeds that fit, out of those that ended."""
        return f"{len(self.fitted.runs)} of {len(self.ended)}"

    @property
    def fit_note(self) -> str:
        """Returns the end of a label, which counts the seeds that fit unless all of them did."""
        return f" ({self.seeds} fit)" if self.unfitted.runs else ""

    @property
    def truth_note(self) -> str:
        """Returns the end of a label, which says how true answers steered the rounds, if at all."""
        ways = (row["uses_truth"] for run in self.runs for row in run.rounds)
        return f" (uses the truth: {way})" if (way := next(ways, "")) else ""

    @property
    def choice(self) -> Choice | None:
        """Returns how the setting was tuned, if it was."""
        return next((run.choice for run in self.runs if run.choice), None)

    @property
    def parameters(self) -> int | None:
        """Returns the model's number of weights, if it is known."""
        return next((run.parameters for run in self.runs if run.parameters), None)

    @functools.cached_property
    def cells(self) -> dict[float | None, dict[int, list[Score]]]:
        """Returns the seeds' scores by alpha and length. The carries have the alpha None."""
        found: dict[float | None, dict[int, list[Score]]] = {}
        for cell in sorted((x for run in self.runs for x in run.cells), key=lambda x: x.length):
            found.setdefault(cell.alpha, {}).setdefault(cell.length, []).append(cell)
        return found

    def accuracies(self, length: int, alpha: float | None) -> list[float]:
        """Returns each seed's accuracy in one cell."""
        return [x.accuracy for x in self.cells.get(alpha, {}).get(length, ()) if x.scored]

    def mean(self, length: int, alpha: float | None) -> float:
        """Returns one cell's mean accuracy over the seeds that fit, or NaN."""
        return statistics.fmean(self.fitted.accuracies(length, alpha) or [float("nan")])


def settings_of(runs: Iterable[RunRow], threshold: float = FIT) -> list[Setting]:
    """Groups the runs into settings. Of two runs with one setting and seed, only one counts."""
    keyed, spelled = [], dict[tuple[str, Any], Any]()
    for run in runs:  # An option that is given as 1 and as 1.0 gets one spelling.
        keyed.append(
            ({k: spelled.setdefault((k, x), x) for k, x in shaping_keys(run).items()}, run)
        )
    groups: list[tuple[Keys, list[RunRow]]] = []
    for alike in grouped(keyed, lambda x: frozenset(x[0].items())):
        own: list[tuple[Keys, list[RunRow]]] = []
        for keys, run in sorted(alike, key=lambda x: x[1].shown is None):
            # A run that stopped early may not have recorded all its sources.
            full = {**keys, **run.sources}
            same = (
                x for x in own if x[0] == full or (not run.shown and full.items() <= x[0].items())
            )
            if not (group := next(same, None)):
                own.append(group := (full, []))
            group[1].append(run)
        groups += own
    settings = [Setting(keys, _each_seed_once(members), threshold) for keys, members in groups]
    # Tuned settings go by what was declared, unless two of them differ only in what was chosen.
    declared = list(map(_as_declared, settings))
    counts = {
        id(x): len(y) for y in grouped(declared, lambda x: frozenset(x.keys.items())) for x in y
    }
    return [x if counts[id(x)] == 1 else y for x, y in zip(declared, settings, strict=True)]


def shaping_keys(run: RunRow) -> dict[str, Any]:
    """Returns the run's keys that shape its model, and its step if that is not the last."""
    idle = _BOOKKEEPING + _MEASURING * (not run["early_stop.enabled"])  # It stops when it measures.
    idle += ("validation.",) * (run["validation.mode"] == UNTUNED)
    keys = {key: x for key, x in run.keys.items() if not key.startswith(idle)}
    return keys | ({STEP: run.shown.step} if run.shown and run.shown.step != run.last_step else {})


def _as_declared(setting: Setting) -> Setting:
    """Returns the setting with the value `TUNED` in place of what was chosen."""
    if not setting.choice:
        return setting
    keys = {key: x for key, x in setting.keys.items() if key != "validation.mode"}
    return dataclasses.replace(setting, keys=keys | dict.fromkeys(setting.choice.values, TUNED))


def _each_seed_once(runs: Sequence[RunRow]) -> list[RunRow]:
    """Keeps one run of each seed: a finished one if there is any, with the most cells."""
    kept: dict[int, RunRow] = {}
    for run in sorted(
        runs,
        key=lambda x: (
            x.status not in (FINISHED, IMPORTED),
            not x.ended,
            x.status == PENDING,
            -len(x.cells),
        ),
    ):
        first = kept.setdefault(run.seed, run)
        if first is not run and run.status != PENDING:
            say(f"warning: {run.workdir} is left out: {first.workdir} has its seed.")
    return [kept[seed] for seed in sorted(kept)]


def grouped(items: Iterable[T], key: Callable[[T], Hashable]) -> list[list[T]]:
    """Groups the items that have the same key, in the order in which each key first occurs."""
    groups: dict[Hashable, list[T]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return list(groups.values())
