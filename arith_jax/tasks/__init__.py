"""What is asked."""

from arith_jax.tasks.add import Add
from arith_jax.tasks.base import Task

TASKS: dict[str, type[Task]] = {"add": Add}
