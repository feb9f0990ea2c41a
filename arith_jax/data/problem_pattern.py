"""Reads problems in the user's own wording, such as `{a}+{b} _{answer}`."""

import re

from arith_jax.errors import InputError, quoted
from arith_jax.tasks.base import Task
from arith_jax.tasks.digits import NUMBER

NEXT_LINE = r"\n"
"""What a user types in a pattern for a line break: a backslash and the letter n."""
_FIELD = re.compile(r"\{(\w*)\}")
_OPERANDS = "a", "b", "c", "d", "e", "f"
_DECIMAL = rf"(?<![0-9])(?:{NUMBER}|[0-9](?: [0-9])+)(?![0-9])"
_WORDS = r"[^0-9]*?"
"""What `{}` stands for. It can pass over no number, so it hides no operand."""


class Pattern:
    """Matches a whole line. Spaces, in the pattern or round a field, may be there or not."""

    def __init__(self, text: str, task: Task, option: str) -> None:
        """Compiles the pattern. `option` is how the user gives the pattern, for messages."""
        self._text, self._task, self._option = text, task, option
        self.lines = 1 + text.count(NEXT_LINE)
        """How many lines of a file one problem takes."""
        self._decimal = getattr(task, "base", None) in range(2, 11)
        self._operands = _OPERANDS[: task.operand_count]
        fields = sorted(name for name in _FIELD.findall(text) if name)
        allowed = ({"problem"}, set(self._operands))
        if len(set(fields)) < len(fields) or set(fields) - {"answer"} not in allowed:
            operands = ", ".join(f"{{{name}}}" for name in self._operands)
            raise InputError(
                f"{option} takes either {{problem}} or {operands}, and perhaps {{answer}}, each "
                f"once. {{}} stands for any words. It is {quoted(text)}."
            )
        parts = (
            [self._expression(part)]
            if index % 2
            else [
                "\n" if word == NEXT_LINE else re.escape(word)
                for word in part.replace(NEXT_LINE, f" {NEXT_LINE} ").split()
            ]
            for index, part in enumerate(_FIELD.split(text))
        )
        self._whole = re.compile(" ?".join(x for part in parts for x in part))

    def read(self, line: str) -> tuple[str, str]:
        """Returns the problem's text, and its answer's or an empty one."""
        found = self._whole.fullmatch(
            "\n".join(" ".join(x.split()) for x in line.split("\n", self.lines - 1))
        )
        if found is None:
            raise InputError(f"{quoted(line)} does not fit {self._option}={quoted(self._text)}.")
        fields = {
            name: text.replace(" ", "") if self._decimal else text
            for name, text in found.groupdict().items()
        }
        problem = fields.get("problem") or self._task.sign.join(fields[x] for x in self._operands)
        return problem, fields.get("answer", "").strip()

    def _expression(self, name: str) -> str:
        if not name:
            return _WORDS
        sign = "-?" if name == "answer" else ""
        is_number = self._decimal and name != "problem"
        return f"(?P<{name}>{sign}{_DECIMAL})" if is_number else f"(?P<{name}>.+?)"
