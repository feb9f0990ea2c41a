"""Long multiplication in the open tutor: a row for each digit of b, added into the output tape.

Each note follows from two values among the last six tokens, so a short window is enough.
"""

from collections.abc import Mapping

from arith_jax.envs.open_tutor import BLANK
from arith_jax.envs.row_tutor import ACTIONS, NOTES, RowTutor
from arith_jax.formats.base import END, Span, Writer
from arith_jax.formats.procedures.base import Procedure
from arith_jax.tasks.base import Problem, Symbols
from arith_jax.tasks.digits import zero_padded

_PAD = "."
_ROW_START = "carry=0", "lmov"


class Multiplication(Procedure):
    """For 7 times 8, a carry of 5 and a 9 on the tape, with the machine's part in brackets:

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


def _product(a: str, b: str, carry: int) -> tuple[Symbols, int, int]:
    """What the model writes on seeing two digits, their product's tens, and units plus carry."""
    tens, units = divmod(int(a) * int(b), 10)
    return (f"units={units}", f"tens={tens}", f"sum={units + carry}", "read"), tens, units + carry


def _added(kept: str, tens: int, total: int) -> tuple[Symbols, int]:
    """What the model writes on seeing the output's cell, and the next carry."""
    over, digit = divmod(total + (0 if kept == BLANK else int(kept)), 10)
    return (str(digit), f"over={over}", f"carry={tens + over}", "lmov"), tens + over
