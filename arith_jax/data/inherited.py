"""What the run in `init_from` has seen, and the test problems that follow from that."""

import math
from collections.abc import Callable, Iterable, Mapping, Set
from typing import Any

from arith_jax.data.seen import Seen, Unrecorded
from arith_jax.data.space import Space
from arith_jax.data.splits import Splits
from arith_jax.tasks.base import Problem, Task


def record_of(
    seen: Seen, splits: Splits | None, task: Task, name: str, earlier: Mapping[str, Any] | None
) -> dict[str, Any]:
    """Writes down what a run has seen and held out, for a run that starts from its weights.

    Args:
        seen: What the run has seen of its own task.
        splits: Its splits, if it was trained here and still has them.
        task: Its task.
        name: That task's name in its config.
        earlier: Its own such record, which may hold problems of other tasks.
    """

    def texts(problems: Iterable[Problem]) -> list[str]:
        return sorted(map(task.write_problem, problems))

    unrecorded = [
        {"task": name, "longest": x.longest, "held_out": texts(x.held_out)}
        if math.isfinite(x.longest)
        else {"task": None}
        for x in seen.unrecorded
    ]
    before = earlier or {}
    unrecorded += [x for x in before.get("unrecorded", []) if x["task"] not in (name, None)]
    return {
        "known": not seen.unrecorded,
        "problems": sorted({*texts(seen.problems), *before.get("problems", [])}),
        "unrecorded": unrecorded,
        "held_out": [task.write_problem(x) for x in splits.test + splits.ood] if splits else [],
    }


def seen_in(record: Mapping[str, Any], task: Task, name: str) -> Seen:
    """Reads what the earlier runs have seen of this task."""
    problems = frozenset(_read(record["problems"], task))
    unrecorded = []
    for source in record["unrecorded"]:
        if source["task"] not in (name, None) and ":" not in source["task"] + name:
            continue  # Two built-in tasks. A user's task may be any other under a new name.
        held_out = frozenset(_read(source.get("held_out", []), task))
        comparable = source["task"] == name or held_out
        unrecorded.append(Unrecorded(source["longest"], held_out) if comparable else Unrecorded())
    return Seen(problems, tuple(unrecorded))


def unseen_splits(
    drawn: Splits, seen: Seen, record: Mapping[str, Any], space: Space, withheld: Set[Problem]
) -> Splits:
    """Takes from the test and OOD splits what the earlier runs had, or may have had.

    What the source held out takes its place, if it trained on fresh data or over half is gone.
    The `withheld` problems never do.
    """
    options, trained = space.options, set(drawn.train)
    held_out = [] if space.narrowed else _read(record.get("held_out", []), space.task)
    # Imported weights may have seen anything, so there is nothing better to test them on.
    avoidable = all(math.isfinite(x.longest) for x in seen.unrecorded)

    def unseen(own: list[Problem], fits: Callable[[int], bool], chosen: bool) -> list[Problem]:
        strict = avoidable and not chosen
        kept = [x for x in own if (found := seen.has(x)) is False or (found is None and not strict)]
        if chosen or not (seen.unrecorded or 2 * len(kept) < len(own)):
            return kept
        taken = {*trained, *drawn.test, *drawn.ood, *withheld}
        spare = [x for x in held_out if fits(x.length) and x not in taken and seen.has(x) is False]
        return kept + spare[: len(own) - len(kept)]

    return Splits(
        drawn.train,
        unseen(drawn.test, lambda length: length <= options.digits, bool(options.test_file)),
        unseen(
            drawn.ood, lambda length: length == space.task.length_drawn(options.ood_digits), False
        ),
    )


def _read(texts: Iterable[str], task: Task) -> list[Problem]:
    """Reads the texts that are problems of this task."""
    return [task.read_problem(text) for text in texts if task.reads(text)]
