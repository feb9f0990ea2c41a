"""Filters, which choose among a model's own outputs those that it will train on."""

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from ml_collections import ConfigDict

from arith_jax.config.lookup import import_named
from arith_jax.config.options import taken_by
from arith_jax.errors import InputError, look_up
from arith_jax.formats.base import Format
from arith_jax.inference.sampling import majority
from arith_jax.tasks.base import Problem, Symbols


class Sample(NamedTuple):
    """Holds one output of a model, as a self-training filter sees it.

    A filter is a function that takes a round's samples, and returns those to train on, unchanged.
    Name yours in `rounds.filter`. A sample holds nothing of the true answer.

    Attributes:
        problem: The `Problem` that the model was asked.
        output: The symbols that followed the prompt, without `END`.
        answer: The answer's symbols, as the format parsed them from the output. It is None if the
            output is malformed, or did not end by itself.

    Example:
        >>> def long_enough(samples):
        ...     return [x for x in samples if x.answer and len(x.answer) >= x.problem.length]
        >>> problem = extend.Problem((("1", "2"), ("7",)))
        >>> whole = extend.Sample(problem, output=("1", "9"), answer=("1", "9"))
        >>> cut_off = extend.Sample(problem, output=("1", "9", "9", "9"), answer=None)
        >>> kept = long_enough([whole, cut_off])  # Only `whole` is kept.
    """

    problem: Problem
    output: Symbols
    answer: Symbols | None


Filter = Callable[[Sequence[Sample]], Iterable[Sample]]
"""The type of a filter, which takes all the samples of a round and returns those to train on."""


def filter_of(config: ConfigDict, text_format: Format) -> Filter:
    """Returns the filter that `rounds.filter` names."""
    options = config.rounds
    if ":" in options.filter:
        function = import_named("filter", options.filter)
        if not callable(function):
            raise InputError(f"The filter {options.filter} must be a function of the samples.")
        own = functools.partial(function, **taken_by(function, config.options.to_dict()))
        return functools.partial(_users, options.filter, own)
    if options.filter == "vote" and options.samples < 2:
        raise InputError("The filter vote needs rounds.samples of 2 or more.")
    built_in: dict[str, Filter] = {
        "none": list,
        "length": _of_the_commonest_length,
        "vote": functools.partial(_agreed_on, options.agreement),
        "correct": functools.partial(_correct, text_format),
    }
    return look_up("filter", options.filter, built_in)


def _of_the_commonest_length(samples: Sequence[Sample]) -> Iterable[Sample]:
    """Keeps the samples whose output has the commonest length, among problems of one length.

    Samples without an answer are neither counted nor kept.
    """
    for group in _grouped(samples, lambda x: x.problem.length):
        answered = [x for x in group if x.answer is not None]
        commonest, _ = majority([len(x.output) for x in answered])
        yield from (x for x in answered if len(x.output) == commonest)


def _agreed_on(share: float, samples: Sequence[Sample]) -> Iterable[Sample]:
    """Keeps one sample with each problem's commonest answer, if enough of its samples agree.

    At least the fraction `share` of the problem's samples must give that answer.
    """
    for group in _grouped(samples, lambda x: x.problem):
        answer, votes = majority([x.answer for x in group if x.answer is not None])
        if votes and votes / len(group) >= share:
            yield next(x for x in group if x.answer == answer)


def _correct(text_format: Format, samples: Sequence[Sample]) -> Iterable[Sample]:
    """Keeps the samples that end in the true answer, which makes the rounds expert iteration."""
    return (x for x in samples if x.answer == text_format.true_answer(x.problem))


def _users(name: str, function: Filter, samples: Sequence[Sample]) -> Iterable[Sample]:
    try:
        kept = list(function(list(samples)))
    except Exception as error:  # It is the user's code, which may raise anything.
        cause = f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"
        raise InputError(f"The filter {name} failed: {cause}") from error
    given = set(map(id, samples))
    if not all(id(x) in given for x in kept):
        raise InputError(f"The filter {name} must return some of its samples, unchanged.")
    return kept


def _grouped(samples: Sequence[Sample], key: Callable[[Sample], object]) -> Iterable[list[Sample]]:
    groups: dict[object, list[Sample]] = {}
    for sample in samples:
        groups.setdefault(key(sample), []).append(sample)
    return groups.values()
