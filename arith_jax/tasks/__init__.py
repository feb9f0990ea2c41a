"""What is asked."""

from arith_jax.tasks.add import Add
from arith_jax.tasks.base import Task
from arith_jax.tasks.copy import Copy
from arith_jax.tasks.multiply import Multiply
from arith_jax.tasks.reverse import Reverse

TASKS: dict[str, type[Task]] = {"add": Add, "copy": Copy, "reverse": Reverse, "multiply": Multiply}
