"""Sizes texts beyond the labelled lengths without solving a problem there.

A true answer's length would give away part of it. So each size follows the parabola through three
labelled lengths, which is exact for texts that grow linearly or quadratically.
"""

import dataclasses
import functools
import math
from collections.abc import Callable

import numpy as np

from arith_jax.errors import InputError
from arith_jax.formats.base import Format, Outline
from arith_jax.positions.layout import Layout
from arith_jax.tasks.base import Problem, Task

_PROBES = 32
_NO_OUTPUT = ("",)
"""Stands for the wanted output, and equals none."""

Sizes = Callable[[int], tuple[int, int]]


def _extrapolated(measure: Sizes, task: Task, known: int) -> Sizes:
    """Returns `measure` up to the known length, and its continuation beyond."""
    low, middle, high = points = [task.length_drawn(x) for x in (1, (known + 1) // 2, known)]
    if not low < middle < high:
        raise InputError("Rounds size their texts from three labelled lengths. Raise data.digits.")
    measure = functools.cache(measure)

    def continued(length: int, first: int, second: int, last: int) -> int:
        early, late = (second - first) / (middle - low), (last - second) / (high - middle)
        slope = max(late, 0) + (length - middle) * max(late - early, 0) / (high - low)
        return math.ceil(last + (length - high) * slope - 1e-6)

    def sizes(length: int) -> tuple[int, int]:
        if length <= known:
            return measure(length)
        one, other = zip(*map(measure, points), strict=True)
        return continued(length, *one), continued(length, *other)

    return sizes


def blind_layout(text_format: Format, known: int) -> Layout:
    """Returns a layout whose tables of positions are sized from the known lengths alone."""
    measure = _extrapolated(text_format.layout.measure, text_format.task, known)
    return dataclasses.replace(text_format.layout, measure=measure)


class BlindOutlines:
    """Poses problems to a model with token budgets that depend on their lengths alone."""

    def __init__(self, text_format: Format, known: int) -> None:
        self._format = text_format
        self.sizes = _extrapolated(self._longest, text_format.task, known)
        """Returns the tokens of the longest prompt and of the longest worked text at a length."""

    def outline(self, problem: Problem) -> Outline:
        """Returns the problem's prompt, with nothing of its answer."""
        prompt = self._format.outline(problem).prompt
        return Outline(prompt, self.sizes(problem.length)[1], _NO_OUTPUT)

    def _longest(self, length: int) -> tuple[int, int]:
        task, rng = self._format.task, np.random.RandomState(0)
        drawn = [task.draw(rng, [length] * task.operand_count, 0.1) for _ in range(_PROBES)]
        outlines = list(map(self._format.outline, drawn + task.worst_cases(length)))
        return max(len(x.prompt) for x in outlines), max(x.length for x in outlines)
