"""Reads a problem as a person types it."""

from arith_jax.data.encoding import require_within_limit
from arith_jax.errors import InputError
from arith_jax.tasks import TASKS
from arith_jax.tasks.base import Problem, Task


def read_problem(task: Task, text: str) -> Problem:
    """As the task reads it, but the error names any other task to which the text belongs."""
    try:
        problem = task.read_problem(text)
    except InputError as error:
        for name, other in TASKS.items():
            if name != _name(task) and other().reads(text):
                raise InputError(
                    f"{error} It reads as a problem of {name}, but the task here is {_name(task)}."
                ) from error
        raise
    require_within_limit(problem)
    return problem


def _name(task: Task) -> str:
    """As a config names it."""
    names = {f"{x.__module__}:{x.__name__}": name for name, x in TASKS.items()}
    own = f"{type(task).__module__}:{type(task).__name__}"
    return names.get(own, own)
