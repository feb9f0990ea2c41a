"""Addition in the open tutor: `carry=0 lmov 5 7 2 carry=1 lmov _ _ 1 <end>`."""

import itertools
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from arith_jax.envs.open_tutor import BLANK, NOTES, WORDS, OpenTutor
from arith_jax.formats.automaton import Edge, Step
from arith_jax.formats.base import END, Span, Writer
from arith_jax.formats.procedures.base import Procedure
from arith_jax.formats.procedures.heads import Ending, number_shown, shown
from arith_jax.formats.worked import columns_of
from arith_jax.tasks.base import Problem


class Addition(Procedure):
    """The machine writes `5 7` and `_ _`. The model does each sum and notes the carry."""

    words = WORDS

    def machine(self, ids: Mapping[str, int]) -> OpenTutor:
        return OpenTutor(ids, len(self.task.symbols), ids[self.task.sign], 1, False)

    def actions(self, problem: Problem) -> list[Span]:
        shown = itertools.zip_longest(*(x[::-1] for x in problem.operands), fillvalue=BLANK)
        spans, carry = [Span(Writer.MODEL, (NOTES[0], "lmov"))], 0
        for pair, column in zip(shown, columns_of(problem), strict=True):
            carry = int(column.carry_out)
            spans.append(Span(Writer.ENVIRONMENT, pair))
            spans.append(Span(Writer.MODEL, (column.digit, NOTES[carry], "lmov")))
        last = Span(Writer.MODEL, ("1", END) if carry else (END,))
        return [*spans, Span(Writer.ENVIRONMENT, (BLANK, BLANK)), last]

    def length(self, problem: Problem, stored: int) -> int:
        return 4 * problem.length + stored + 5

    def first_state(self, endings: tuple[Ending, ...]) -> Hashable:
        return None, *endings

    def turns(self, state: Any) -> Iterator[Edge]:
        carry, *ahead = state
        if carry is None:
            yield Step(written=(NOTES[0], "lmov")), (0, *ahead)
            return
        for (x, x_ahead), (y, y_ahead) in itertools.product(*map(shown, ahead)):
            if x == y == BLANK:
                yield Step((x, y), ("1",) * carry + (END,)), None
                continue
            out, digit = divmod(carry + sum(int(z) for z in (x, y) if z != BLANK), 10)
            yield Step((x, y), (str(digit), NOTES[out], "lmov")), (out, x_ahead, y_ahead)

    def problems(
        self, asked: Problem, turns: Sequence[Step], rng: np.random.RandomState
    ) -> Iterator[Problem]:
        pairs = (step.given for step in turns[1:])
        yield Problem(tuple(map(number_shown, zip(*pairs, strict=True))))
