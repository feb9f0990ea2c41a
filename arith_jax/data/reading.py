"""Reads a problem or an answer as a person types it."""

import math
import re

from arith_jax.data.encoding import require_within_limit
from arith_jax.errors import InputError
from arith_jax.tasks import TASKS
from arith_jax.tasks.base import NotationError, Problem, Symbols, Task
from arith_jax.tasks.digits import MINUS
from arith_jax.tasks.numeric import as_numeric

_SPACED_DIGITS = re.compile(r"(?<![\d,.])(?<!\de)\d(?: \d)+(?![\d,.])")


def read_problem(task: Task, text: str) -> Problem:
    """Reads a problem as the task does. An error names any other task that the text fits."""
    try:
        problem = task.read_problem(text)
    except NotationError:
        raise
    except InputError as error:
        for name, other in TASKS.items():
            if name != _name(task) and other().reads(text):
                raise InputError(
                    f"{error} It reads as a problem of {name}, but the task here is {_name(task)}."
                ) from error
        raise
    require_within_limit(problem)
    return problem


def read_answer(task: Task, text: str) -> Symbols | None:
    """Returns an answer's symbols, or None if the task writes numbers and this is none."""
    if not task.writes_numbers:
        if not any("." in symbol for symbol in task.symbols):  # A spreadsheet writes 1 as 1.0.
            text = re.sub(r"(?<=\d)\.00?\b", "", text)
        return tuple(task.split_symbols(text))
    text = re.sub(r"\.00?$", "", text.strip().replace("\N{MINUS SIGN}", MINUS))
    digits = as_numeric(task, "").read_operand(unspaced(text.removeprefix(MINUS).strip(), task))
    return digits and (MINUS,) * text.startswith(MINUS) + digits


def unspaced(text: str, task: Task) -> str:
    """Joins the digits of each number that is written with spaces between them."""
    if getattr(task, "base", math.inf) > 10:
        return text
    return _SPACED_DIGITS.sub(lambda digits: digits[0].replace(" ", ""), text)


def _name(task: Task) -> str:
    """Returns the task's name, as a config gives it."""
    names = {f"{x.__module__}:{x.__name__}": name for name, x in TASKS.items()}
    own = f"{type(task).__module__}:{type(task).__name__}"
    return names.get(own, own)
