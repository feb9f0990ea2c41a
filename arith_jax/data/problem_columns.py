"""Which column of a table, or key of a JSON object, holds what."""

import re
from collections.abc import Sequence

from arith_jax.errors import InputError, quoted
from arith_jax.tasks.base import NO_LABEL, Task

_NAMES = {
    "a": "a x num1 number1 operand1 operanda first left",
    "b": "b y num2 number2 operand2 operandb second right",
    "sign": "op operator operation sign",
    "problem": "problem question context prompt input expression",
    "answer": "answer result completion sum product output target",
}
# These count only where no column above gives the same thing.
_SECOND_NAMES = {"problem": "query", "answer": "continuation response solution"}
_FIELDS, _SECOND_FIELDS = (
    {name: field for field, names in table.items() for name in names.split()}
    for table in (_NAMES, _SECOND_NAMES)
)
_OF_ONE_OPERAND = {k: x for k, x in _FIELDS.items() if x in ("problem", "answer")}
_OF_ONE_OPERAND |= {"x": "problem", "y": "answer"}
_LABELS = "gold", "label"
"""These hold the answer if they hold the task's symbols. Otherwise they name a category."""
_IGNORED = "ignore"
_OPERAND = re.compile(r"(?:num|number|operand|term|addend|x)([0-9]+)|c|z|third|operandc")
_TOTAL = re.compile(r"(?:sub-? ?|grand )?totals?:?", re.IGNORECASE)
_SETTINGS = {"base": "base", "radix": "base", "mod": "modulus", "modulus": "modulus"}
_SIGNS = {*"+-*/%^\N{MULTIPLICATION SIGN}\N{DIVISION SIGN}\N{MINUS SIGN}"}
_SIGNS |= {"plus", "minus", "times", "add", "sub", "mul", "div", "subtract", "multiply", "divide"}


class ColumnSorter:
    """Sorts a row's cells by their meaning, and remembers which columns it has used."""

    def __init__(self, task: Task, chosen: str, option: str) -> None:
        """Reads the user's choice of columns.

        `chosen` is such as `a=lhs,b=rhs,ignore=note`, and `option` how the user gives it.
        """
        self._task, self._option = task, option
        pairs = [part.partition("=")[::2] for part in chosen.split(",") if chosen]
        if any(field not in (*_NAMES, _IGNORED) or not name for field, name in pairs):
            raise InputError(
                f"{option} takes pairs such as a=lhs,b=rhs,ignore=note, of: "
                f"{', '.join([*_NAMES, _IGNORED])}. It is {quoted(chosen)}."
            )
        self._chosen = {_plain(name): field for field, name in pairs}
        self._of_answers = set[str]()
        self.used: dict[str, str] = {}
        """For each column's name, what it holds."""
        self.ignored: dict[str, None] = {}
        self.filled: dict[str, bool] = {}
        """For each column that no name gave a meaning, whether it has had no empty cell."""

    def make_a_problem(self, names: Sequence[str]) -> bool:
        fields = set(self._fields(names))
        return "problem" in fields or {"a", "b"} <= fields

    def require_all_found(self) -> None:
        seen = set(map(_plain, [*self.used, *self.ignored]))
        if lacking := [name for name in self._chosen if name not in seen]:
            raise InputError(
                f"{self._option} names {quoted(lacking[0])}, and it has no such column."
            )

    def sort(self, row: Sequence[tuple[str, str]]) -> list[tuple[str, str]]:
        """Returns the cells that are not empty, each with its field.

        Further operands are `more`.
        """
        found = []
        fields = self._fields([name for name, _ in row])
        for (name, cell), field in zip(row, fields, strict=True):
            if field is None and cell:
                field = self._unnamed(name, cell, "problem" in fields, "answer" in fields)
            if field is None and name:
                self.filled[name] = self.filled.get(name, True) and bool(cell)
            if field in (None, _IGNORED):
                self.ignored |= dict.fromkeys([name] if name else [])
            else:
                self.used[name] = str(field)
                found += [(str(field), cell)] * bool(cell)
        return found

    def way_out(self) -> str:
        operands = f"{self._option}=a=NAME,b=NAME or " * (self._task.operand_count > 1)
        return f"Name the columns with {operands}{self._option}=problem=NAME."

    def _fields(self, names: Sequence[str]) -> list[str | None]:
        fields: list[str | None] = [None] * len(names)
        usual = _FIELDS if self._task.operand_count > 1 else _OF_ONE_OPERAND
        for table in (self._chosen, usual, _SECOND_FIELDS):
            taken = set(fields) | ({"problem"} if {"a", "b"} <= set(fields) else set())
            guesses = (table.get(_plain(name)) for name in names)
            fields = [
                x or (None if y in taken else y) for x, y in zip(fields, guesses, strict=True)
            ]
        return fields

    def _unnamed(self, name: str, cell: str, has_problem: bool, has_answer: bool) -> str | None:
        """Refuses a column that would change the problem."""
        task, plain = self._task, _plain(name)
        if _TOTAL.fullmatch(cell):
            raise InputError(
                f"Its cell {quoted(cell)} marks a row of totals, which is no problem. Remove the "
                f"row, or to read it pass {self._option}={_IGNORED}={quoted(name)}."
            )
        if plain in _SETTINGS:
            changes = cell != str(getattr(task, _SETTINGS[plain], cell))
        elif plain in _LABELS and not has_answer and self._holds_answers(name, cell):
            return "answer"
        elif has_problem or not task.writes_numbers:
            changes = False
        elif _OPERAND.fullmatch(plain):
            if task.operand_count > 2:
                return "more"
            if plain in ("c", "z") and not has_answer:
                return "answer"  # It is checked, as any answer is.
            changes = True
        else:
            own = task.sign, *getattr(task, "other_signs", ()), type(task).__name__.lower()
            changes = cell.casefold() in _SIGNS and cell.casefold() not in own
        if changes:
            raise InputError(
                f"Its column {quoted(name)} holds {quoted(cell)}, which would change the problem. "
                f"If it does not, pass {self._option}={_IGNORED}={quoted(name)}."
            )
        return None

    def _holds_answers(self, name: str, cell: str) -> bool:
        """Tells whether a column of labels has answers and not categories, by any cell."""
        symbols = *self._task.symbols, *self._task.answer_symbols, NO_LABEL
        if cell.lstrip("-").startswith(symbols):
            self._of_answers.add(name)
        return name in self._of_answers


def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())
