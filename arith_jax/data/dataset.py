"""A run's problems: from the built-in sampler, from TFDS, or from a user's files."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from arith_jax.config.keys import TUNING, UNTUNED
from arith_jax.config.model_source import source_of
from arith_jax.data import inherited, own_splits
from arith_jax.data.curriculum import Curriculum
from arith_jax.data.labels import labelled, labels_of
from arith_jax.data.rounds import Rounds
from arith_jax.data.rules import OperandRule, Rule
from arith_jax.data.seen import Seen, Unrecorded
from arith_jax.data.space import Rng, Space
from arith_jax.data.splits import Splits, distinct, draw_splits
from arith_jax.data.validation import draw_validation
from arith_jax.errors import InputError
from arith_jax.runtime import hosts
from arith_jax.storage import files, legacy, paths
from arith_jax.storage.rundir import RunDirectory
from arith_jax.storage.scores import Exposure
from arith_jax.tasks.base import Problem, Task
from arith_jax.tasks.numeric import as_numeric

_STORED_NAMES = "d1", "d2", "d3"
_MIN_SHARE_TESTED, _ENOUGH_TESTED = 0.1, 100
_LOST = (
    "This run has lost its problems.json or init_from.json, so its problems are not known. Restore "
    "that file or its problem files, or choose another work directory."
)

_Loaded = tuple[Splits, dict[str, Any] | None]
"""Splits, with what reading their files found."""


class Dataset:
    """Gives a run's splits. Nothing is drawn or read until it is needed, and then only once."""

    def __init__(
        self,
        task: Task,
        config: ConfigDict,
        run: RunDirectory | None = None,
        earlier: dict[str, Any] | None = None,
        in_memory: Sequence[Problem] = (),
    ) -> None:
        """Takes the problems of files, and the `earlier` record, from a stored `run` if given."""
        self._task, self._config, self._run, self._earlier = task, config, run, earlier
        self._in_memory = in_memory
        """Labelled problems that stand in for `data.train_file`."""
        self.curriculum = Curriculum(config.data)
        self.rounds = Rounds(config)
        self._of_round: dict[int, list[Problem]] = {}
        self._copy = run.problems if run else None
        self._files = list(filter(None, (config.data.train_file, config.data.test_file)))
        self._loaded: _Loaded | None = None

    def after(self, earlier: dict[str, Any]) -> "Dataset":
        """Returns the data of a run that starts from the weights which this record describes."""
        return Dataset(self._task, self._config, self._run, earlier, self._in_memory)

    @functools.cached_property
    def space(self) -> Space:
        return Space.checked(self._task, self._config.data)

    @property
    def splits(self) -> Splits:
        """Returns the splits. Those for testing avoid what the run in `init_from` trained on."""
        return self._unseen if self.earlier else self._load()[0]

    @functools.cached_property
    def _unseen(self) -> Splits:
        return inherited.unseen_splits(
            self._load()[0], self._inherited, self.earlier or {}, self.space, self.withheld
        )

    @property
    def tested(self) -> tuple[list[Problem], list[Problem]]:
        """Returns the test and OOD problems that the run is scored on. A tuning run has none."""
        if self._config.validation.mode == TUNING:
            return [], []
        return self.splits.test, self.splits.ood

    @functools.cached_property
    def validation(self) -> list[Problem]:
        """Returns the problems on which candidates are compared. An untuned run has none."""
        if self._config.validation.mode == UNTUNED:
            return []
        if self._run and (stored := files.read_if_whole(self._run.validation)):
            return list(map(self._task.read_problem, stored["problems"]))
        given = (*self._given.train, *self._given.test) if self._files else ()
        return draw_validation(self.space, self._config, self._inherited.problems.union(given))

    @functools.cached_property
    def withheld(self) -> frozenset[Problem]:
        """Returns the validation problems as a set. Neither training nor a test may draw them."""
        return frozenset(self.validation)

    @functools.cached_property
    def held_out(self) -> frozenset[Problem]:
        """Returns all that training must avoid: the test, OOD and validation problems."""
        return self.withheld.union(self.splits.test, self.splits.ood)

    def require_enough_tests(self) -> None:
        """Refuses a new run whose test split has all but vanished, since training has the rest."""
        report, left = self._load()[1] or {}, len(self.splits.test)
        asked = len(self._load()[0].test) + report.get("overlap", 0)
        if left < min(_MIN_SHARE_TESTED * asked, _ENOUGH_TESTED):
            raise InputError(
                f"Only {left:,} of {asked:,} test problems are sure to be unseen by this run's "
                f"training{' and that of init_from' * bool(self.earlier)}. Name others with "
                "data.test_file, or raise data.digits."
            )

    @functools.cached_property
    def priming(self) -> list[Problem]:
        """Returns the few longer problems that are mixed into training."""
        options, rng = self._config.data, Rng((self._config.seed, 6))
        if not options.priming_size:
            return []
        length, tested = options.priming_digits or options.ood_digits, self.held_out
        draw = functools.partial(self.space.of_length, rng, length)
        return distinct(draw, options.priming_size, tested.__contains__)

    def of_round(self, number: int) -> list[Problem]:
        """Returns the problems that are labelled in a round. None of them is held out."""
        if number not in self._of_round:
            self._of_round[number] = self.rounds.draw(self.space, number, self.held_out)
        return self._of_round[number]

    def longest_by(self, step: int) -> int:
        """Returns the length of the longest problems that the first `step` steps could draw."""
        options = self._config.data
        reached = int(self.curriculum.lengths_at(np.array(max(step - 1, 0))))
        return reached if reached < options.digits else max(self.space.widths)

    def exposure(self, step: int) -> Exposure:
        """Returns the lengths that the weights of this step have met, by any road."""
        options, drawn, lost = self._config.data, self._task.length_drawn, self.lost
        lengths = [drawn(self.longest_by(step))]
        if options.train_file and not lost:
            lengths = [x.length for x in self.trained_by(step)]
        if options.priming_size:
            lengths.append(drawn(options.priming_digits or options.ood_digits))
        if begun := self.rounds.begun_by(step):
            lengths.append(drawn(self.rounds.frontier(begun)))
        elsewhere = not source_of(self._config).reads_symbols or (
            lost and bool(self._config.init_from)
        )
        if not lost and (earlier := self.earlier):
            lengths.append(earlier["longest_trained"])
            elsewhere |= earlier["trained_elsewhere"]
        return Exposure(drawn(max(self.space.widths)), max(lengths, default=0), elsewhere)

    def trained_by(self, step: int) -> list[Problem]:
        """Returns the train split's problems that the first `step` steps could draw."""
        longest, train = self.longest_by(step), [] if self._config.data.fresh else self.splits.train
        return [x for x in train if x.length <= longest] if self._config.data.curriculum else train

    def seen_by(self, step: int) -> Seen:
        """Returns what training had by this step, in this run or one that it started from."""
        problems, unrecorded = self._inherited
        if self._config.data.fresh:
            unrecorded = *unrecorded, Unrecorded(self.longest_by(step), self.held_out)
        labelled = map(self.of_round, range(1, self.rounds.begun_by(step) + 1))
        return Seen(problems.union(self.trained_by(step), self.priming, *labelled), unrecorded)

    @property
    def inherits_longer(self) -> bool:
        """Tells whether the first weights may have seen problems beyond the labelled lengths."""
        problems, unrecorded = self._inherited
        lengths = [*(x.length for x in problems), *(x.longest for x in unrecorded)]
        return max(lengths, default=0) > self.rounds.labelled_length

    @functools.cached_property
    def earlier(self) -> dict[str, Any] | None:
        """Returns what `init_from` recorded: the weights' source, and the problems they saw."""
        if self._earlier or not (self._config.init_from and self._run):
            return self._earlier
        if not self._run.earlier.exists():
            raise InputError(f"This run started from another, and has lost {self._run.earlier}.")
        return legacy.init_record(files.read_json(self._run.earlier), self._task)

    @functools.cached_property
    def _inherited(self) -> Seen:
        record = self.earlier
        return inherited.seen_in(record, self._task, self._config.task) if record else Seen()

    @property
    def changes_to_tests(self) -> dict[str, int]:
        """Counts the test and OOD problems that `init_from` takes out, and those it puts in."""
        drawn, used = (x.test + x.ood for x in (self._load()[0], self.splits))
        left_out = len(drawn) - sum(map(set(used).__contains__, drawn))
        return {"left_out": left_out, "taken_over": len(used) - len(drawn) + left_out}

    @property
    def report(self) -> dict[str, Any] | None:
        """Returns what reading the user's files found, if there are any."""
        found = self._load()[1] if self._files else None
        return found and found | {"tested": len(self.splits.test)}

    @property
    def digests(self) -> dict[str, str]:
        """Returns a hash of the problems in each of the user's files."""
        return _digests(self._load()[1]) if self._files and not self.lost else {}

    @functools.cached_property
    def lost(self) -> bool:
        """Tells whether a stored run can no longer say which problems it had."""
        run = self._run
        if run is None or not (run.metrics.exists() or run.result.exists()):
            return False
        if self._config.init_from and not run.earlier.exists():
            return True
        if not self._files or self._stored:
            return False
        try:
            return not _digests(self._given.report).items() <= run.identity.items()
        except InputError:
            return True

    def shots(self) -> list[Problem]:
        """Returns the worked problems of every few-shot prompt."""
        if not self._config.few_shot:
            return []
        return (self._stored or self._from_files)[0].train if self._files else self.splits.train

    def rule(self, step: int = 0) -> Rule:
        """Returns the rule that Xu et al. predict for a model that has had this many steps."""
        need = f"There is a rule only for tasks on two numbers, not {self._config.task}"
        task = as_numeric(self._task, need, operands=2)
        if self._config.rounds.growth and (begun := self.rounds.begun_by(step)):
            # The rounds have shown every digit up to their frontier.
            return Rule(task, *[OperandRule(self.rounds.frontier(begun), {}, task.base)] * 2)
        if self._config.data.train_file and not (self.lost or self._config.few_shot):
            return self._rule_of_the_file
        return self.space.rule(task)

    @functools.cached_property
    def _rule_of_the_file(self) -> Rule:
        """Returns the rule for a file's operands, which may be shorter than `data.digits`."""
        task, train = as_numeric(self._task, ""), self._load()[0].train
        sides = zip(*(problem.operands for problem in train), strict=True)
        return Rule(task, *(OperandRule.of_operands(set(side), task.base) for side in sides))

    def read_for_training(self) -> None:
        """Reads TFDS or the user's files. A run whose files have gone resumes from its copy."""
        if self._config.data.tfds_dir:
            from arith_jax.data import tfds  # Slow to import.

            self._loaded = tfds.read_splits(self._task, self._config, self.withheld), None
            return
        self.read_files()

    def read_files(self) -> None:
        if self.lost:
            raise InputError(_LOST)
        gone = not all(paths.path_of(x).exists() for x in self._files[bool(self._in_memory) :])
        if not self._files or (gone and self._stored):
            return
        splits, report = self._loaded = self._from_files
        labels = functools.partial(labels_of, self._task)
        if (old := self._stored and self._stored[0]) and (old, labels(old.train)) != (
            splits,
            labels(splits.train),
        ):
            assert self._copy is not None
            raise InputError(
                f"The problems in {' and '.join(self._files)} have changed since the run in "
                f"{self._copy.parent} began. Restore them, or choose another work directory."
            )
        hosts.require_same("problem files", report)

    def store(self, run: RunDirectory) -> None:
        """Keeps the validation problems in the run, and what came from files, which may change."""
        if self.validation:
            problems = list(map(self._task.write_problem, self.validation))
            files.write_json(run.validation, {"problems": problems})
        if self.report:
            texts = ([*map(self._task.write_problem, problems)] for problems in self._load()[0])
            named = dict(zip(_STORED_NAMES, texts, strict=True))
            if labels := labels_of(self._task, self._load()[0].train):
                named["labels"] = labels
            files.write_json(run.problems, {"report": self.report, **named})

    def _load(self) -> _Loaded:
        if self._loaded is None and not self._files:
            config = self._config
            self._loaded = draw_splits(self._task, config.data, config.seed, self.withheld), None
        elif self._loaded is None:
            if self.lost and not self._stored:
                raise InputError(_LOST)
            self._loaded = self._stored or self._from_files
        return self._loaded

    @functools.cached_property
    def _from_files(self) -> tuple[Splits, dict[str, Any]]:
        return own_splits.complete_splits(self.space, self._config.seed, self._given, self.withheld)

    @functools.cached_property
    def _given(self) -> own_splits.Given:
        return own_splits.read_given(self.space, self._in_memory)

    @functools.cached_property
    def _stored(self) -> _Loaded | None:
        if not (self._copy and (stored := files.read_if_whole(self._copy))):
            return None
        train, test, ood = ([*map(self._task.read_problem, stored[x])] for x in _STORED_NAMES)
        if "labels" in stored:
            train = [labelled(self._task, *x) for x in zip(train, stored["labels"], strict=True)]
        return Splits(train, test, ood), stored["report"]


def _digests(report: dict[str, Any] | None) -> dict[str, str]:
    read = {key: (report or {}).get(key) or {} for key in ("train_file", "test_file")}
    return {f"data.{key}": x["sha256"][:16] for key, x in read.items() if "sha256" in x}
