"""A label at each input token, as papers on state tracking train. The model reads no label."""

import dataclasses
import functools
import itertools

from ml_collections import ConfigDict

from arith_jax.envs.base import Environment
from arith_jax.envs.plain import Unlabelled
from arith_jax.errors import InputError
from arith_jax.formats.base import Format, Span, Writer
from arith_jax.positions.layout import Layout
from arith_jax.tasks.base import NO_LABEL, Problem, Symbols, Task


class Tagging(Format):
    """Renders the input as the prompt, and then its labels, of which the i-th is the i-th token's.

    Its layout has `tags`, so the model reads only the input, and gives each label at its token.
    """

    def __init__(self, task: Task, options: ConfigDict) -> None:
        super().__init__(task, options)
        has_labels = task.classifies or type(task).labels is not Task.labels
        if not has_labels or task.operand_count != 1:
            raise InputError(
                "The format tagging needs a task on one sequence that has a label for each symbol, "
                "such as parity or group. Your own task sets `classifies`, or defines `labels`."
            )
        if NO_LABEL in (*task.symbols, *task.answer_symbols):
            raise InputError(f"In tagging, {NO_LABEL} stands for no label. Rename that symbol.")

    @functools.cached_property
    def vocabulary(self) -> Symbols:
        return tuple(dict.fromkeys((*self.task.symbols, *self.task.answer_symbols, NO_LABEL)))

    def render(self, problem: Problem) -> list[Span]:
        (symbols,), labels = problem.operands, tuple(self.task.labels(problem))
        if len(labels) != len(symbols):
            raise InputError(f"The task gives {len(labels)} labels for {len(symbols)} symbols.")
        if not self.task.unlabelled:
            return [Span(Writer.PROMPT, symbols), Span(Writer.MODEL, labels)]
        spans, start = [Span(Writer.PROMPT, symbols)], 0
        for blank, run in itertools.groupby(symbols, self.task.unlabelled.__contains__):
            end = start + len(tuple(run))
            spans.append(Span(Writer.ENVIRONMENT if blank else Writer.MODEL, labels[start:end]))
            start = end
        return spans

    def true_answer(self, problem: Problem) -> Symbols:
        return tuple(self.task.labels(problem))

    def parse(self, output: Symbols) -> Symbols | None:
        return output if output and self.ids.keys() >= set(output) else None

    def token_hits(self, written: Symbols, wanted: Symbols) -> tuple[int, int]:
        hits = sum(x == y != NO_LABEL for x, y in zip(written, wanted, strict=False))
        return hits, len(wanted) - wanted.count(NO_LABEL)

    def budget(self, needed: int) -> int:
        return needed

    @property
    def environment(self) -> Environment:
        return Unlabelled(tuple(self.ids[x] for x in self.task.unlabelled), self.ids[NO_LABEL])

    @functools.cached_property
    def layout(self) -> Layout:
        return dataclasses.replace(super().layout, tags=True)

    def _measure(self, length: int) -> tuple[int, int]:
        return (max(length, self.task.length_drawn(length)),) * 2
