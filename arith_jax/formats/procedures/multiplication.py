"""Long multiplication in the open tutor: a row for each digit of b, added into the output tape.

Each note follows from two values among the last six tokens, so a short window is enough.
"""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from arith_jax.envs.open_tutor import BLANK
from arith_jax.envs.row_tutor import ACTIONS, NOTES, RowTutor
from arith_jax.formats.automaton import Edge, Step
from arith_jax.formats.base import END, Span, Writer
from arith_jax.formats.procedures.base import Procedure
from arith_jax.formats.procedures.heads import Ahead, number_shown, shown
from arith_jax.tasks.base import DIGITS, Problem, Symbols
from arith_jax.tasks.digits import number, zero_padded

_PAD = "."
_ROW_START = "carry=0", "lmov"


class _Row(NamedTuple):
    """The automaton's state within a row. It forgets the tape, on which any digit may stand."""

    b: str
    b_ahead: Ahead
    first: bool
    carry: int = 0
    a_ahead: Ahead = Ahead.UNITS


class Multiplication(Procedure):
    """Multiplies by rows. Here is 7 times 8, with a carry of 5, a 9 on the tape, and [the machine]:

    `carry=5 lmov [7 8] units=6 tens=5 sum=11 read [9] 0 over=2 carry=7`
    """

    words = (*ACTIONS, BLANK, _PAD, *NOTES)
    padding = (_PAD,) * 8
    longest = 200

    def machine(self, ids: Mapping[str, int]) -> RowTutor:
        return RowTutor(ids, ids[self.task.sign])

    def actions(self, problem: Problem) -> list[Span]:
        first, second = (x[::-1] for x in problem.operands)
        tape = [BLANK] * (len(first) + len(second))
        turns: list[Symbols] = [("row",)]
        for row, b in enumerate(second):
            carry = 0
            turns += [(b,), _ROW_START]
            for cell, a in enumerate(first, row):
                notes, tens, total = _product(a, b, carry)
                written, carry = _added(tape[cell], tens, total)
                turns += [(a, b), notes, (tape[cell],), written]
                tape[cell] = written[0]
            tape[row + len(first)] = str(carry)
            turns += [(BLANK, b), (str(carry), "row")]
        turns += [(BLANK,), (END,)]
        return [Span(Writer.ENVIRONMENT if n % 2 else Writer.MODEL, x) for n, x in enumerate(turns)]

    def length(self, problem: Problem, stored: int) -> int:
        first, second = map(len, problem.operands)
        return second * (11 * first + 7) + 3

    def tape(self, problem: Problem) -> Symbols:
        return zero_padded(self.task.solve(problem), sum(map(len, problem.operands)))[::-1]

    def turns(self, state: Any) -> Iterator[Edge]:
        if state == "first":
            yield Step(written=("row",)), Ahead.UNITS
        elif isinstance(state, Ahead):
            for b, ahead in shown(state):
                row = Step((b,), _ROW_START), _Row(b, ahead, state is Ahead.UNITS)
                yield (Step((b,), (END,)), None) if b == BLANK else row
        elif isinstance(state, _Row):
            for a, ahead in shown(state.a_ahead):
                if a == BLANK:
                    yield Step((a, state.b), (str(state.carry), "row")), state.b_ahead
                else:
                    notes, *sums = _product(a, state.b, state.carry)
                    yield Step((a, state.b), notes), (state._replace(a_ahead=ahead), *sums)
        else:
            row, tens, total = state
            for kept in (BLANK,) if row.first else DIGITS:
                written, carry = _added(kept, tens, total)
                yield Step((kept,), written), row._replace(carry=carry)

    def problems(
        self, asked: Problem, turns: Sequence[Step], rng: np.random.RandomState
    ) -> Iterator[Problem]:
        """Yields problems with each row's digits, and then with random ones above a and below b.

        The rows before it then leave all kinds of digits on the tape.
        """
        rows: list[list[Symbols]] = []
        for step in turns:
            if step.written == _ROW_START:
                rows.append([])
            elif len(step.given) == 2:
                rows[-1].append(step.given)
        b = number_shown(row[0][1] for row in rows)
        firsts = [number_shown(a for a, _ in row) for row in rows]
        yield from (Problem((a, b)) for a in firsts)
        for a in itertools.cycle(firsts):
            above, below = (tuple(str(rng.randint(10 ** rng.randint(1, 3)))) for _ in range(2))
            kept = b[: max(1, len(b) - rng.randint(2))]
            yield Problem((number(above * rng.randint(2) + a), number(kept + below)))


def _product(a: str, b: str, carry: int) -> tuple[Symbols, int, int]:
    """Returns the model's notes on two digits, their product's tens, and units plus carry."""
    tens, units = divmod(int(a) * int(b), 10)
    return (f"units={units}", f"tens={tens}", f"sum={units + carry}", "read"), tens, units + carry


def _added(kept: str, tens: int, total: int) -> tuple[Symbols, int]:
    """Returns what the model writes on seeing the output's cell, and the next carry."""
    over, digit = divmod(total + (0 if kept == BLANK else int(kept)), 10)
    return (str(digit), f"over={over}", f"carry={tens + over}", "lmov"), tens + over
