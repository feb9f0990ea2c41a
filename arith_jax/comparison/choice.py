"""Chooses among a setting's candidates. It is given validation scores alone, so it sees no test."""

import math
import statistics
from collections.abc import Iterable, Sequence
from types import MappingProxyType
from typing import NamedTuple

from arith_jax.config.keys import TUNING
from arith_jax.config.schema import changed_keys, make_config
from arith_jax.storage.paths import Path
from arith_jax.storage.rundir import FAILED, FINISHED, RunDirectory
from arith_jax.storage.sweep_record import Keys, Tuning, trial_name

DIVERGED = "diverged"
"""The status of a tuning run whose loss or weights were not finite. It counts as ended."""


class Trial(NamedTuple):
    """Holds the outcome of one tuning run."""

    seed: int
    status: str
    """A run's status, or `DIVERGED`."""
    workdir: str = ""
    correct: int = 0
    scored: int = 0
    loss: float | None = None
    maybe_in_training: int = 0
    """The validation problems that first weights from elsewhere may have been trained on."""

    @property
    def accuracy(self) -> float | None:
        """Returns the exact match on the validation problems, if they have been scored."""
        return self.correct / self.scored if self.scored else None


def read_trial(run: RunDirectory) -> Trial:
    """Returns the outcome of a tuning run, which need not have begun."""
    status, stored = run.outcome()
    if status == FAILED and stored["diverged"]:
        status = DIVERGED
    score = stored["validation"] if status == FINISHED else {}
    counts = {key: score[key] for key in Trial._fields if key in score}
    return Trial(run.config.seed, status, str(run.path), **counts)


class Candidate(NamedTuple):
    """Holds one candidate's keys, and its outcome on each tuning seed."""

    keys: Keys
    trials: Sequence[Trial]
    config: Keys = MappingProxyType({})
    """Every key of its tuning runs that differs from its default."""

    @property
    def ended(self) -> bool:
        """Tells whether every tuning seed has been scored, or has diverged."""
        return all(trial.status in (FINISHED, DIVERGED) for trial in self.trials)

    @property
    def diverged(self) -> int:
        """Returns on how many seeds the candidate diverged."""
        return sum(trial.status == DIVERGED for trial in self.trials)

    @property
    def accuracy(self) -> float:
        """Returns the mean validation accuracy. A seed without a score counts as 0."""
        return round(statistics.fmean(trial.accuracy or 0 for trial in self.trials), 12)

    @property
    def loss(self) -> float:
        """Returns the mean validation loss, which is infinite if a seed has none."""
        return statistics.fmean(math.inf if x.loss is None else x.loss for x in self.trials)


def read_candidates(workdir: Path, folder: str, tuning: Tuning, setting: Keys) -> list[Candidate]:
    """Returns the candidates of the setting that has this folder in a sweep, and these keys."""
    candidates = []
    for keys in tuning.candidates:
        config = changed_keys(make_config(setting, keys, {"seed": 0, "validation.mode": TUNING}))
        runs = (
            RunDirectory(
                workdir / trial_name(folder, keys, seed), make_config(config, {"seed": seed})
            )
            for seed in tuning.seeds
        )
        candidates.append(Candidate(keys, list(map(read_trial, runs)), config))
    return candidates


def best_first(candidates: Iterable[Candidate]) -> list[Candidate]:
    """Ranks the candidates that have ended, and leaves out any that diverged on every seed.

    A candidate that diverged loses to every one that did not. Then the higher mean accuracy wins,
    then the lower mean loss, and then the candidate that was declared first.
    """
    usable = [x for x in candidates if x.ended and x.diverged < len(x.trials)]
    return sorted(usable, key=lambda x: (x.diverged, -x.accuracy, x.loss))


class Choice(NamedTuple):
    """Describes how a setting was tuned, and which candidate its reported seeds have."""

    candidates: Sequence[Candidate]
    chosen: Candidate | None
    """The candidate that won. It is None until all candidates have ended, and if every one
    diverged."""
    lengths: str = ""
    """The value of `validation.lengths`. It is empty if validation was in the training range."""

    @property
    def values(self) -> dict[str, list[object]]:
        """Returns each tuned key, with the values that the candidates give it."""
        keys = dict.fromkeys(key for x in self.candidates for key in x.keys)
        return {
            key: list(dict.fromkeys(x.keys[key] for x in self.candidates if key in x.keys))
            for key in keys
        }

    def best_by_value(self, key: str) -> dict[object, float]:
        """Returns for each value of a key the best accuracy among the ended candidates with it."""
        ended = sorted((x for x in self.candidates if x.ended), key=lambda x: x.accuracy)
        return {x.keys[key]: x.accuracy for x in ended if key in x.keys}

    @property
    def is_settled(self) -> bool:
        """Tells whether all candidates have ended, and the chosen one is the best of them."""
        best = next(iter(best_first(self.candidates)), None)
        return all(x.ended for x in self.candidates) and self.chosen == best

    @property
    def edges(self) -> dict[str, str]:
        """Returns the numeric keys whose chosen value is the "lowest" or "highest" that was tried.

        A better value may then lie outside the grid. A lowest value of 0 is no such edge.
        """
        found = {}
        for key, value in (self.chosen.keys if self.chosen else {}).items():
            tried = [x for x in self.values[key] if type(x) in (int, float)]
            if len(tried) > 1 and value == max(tried):  # type: ignore[type-var]
                found[key] = "highest"
            elif len(tried) > 1 and value == min(tried) != 0:  # type: ignore[type-var]
                found[key] = "lowest"
        return found
