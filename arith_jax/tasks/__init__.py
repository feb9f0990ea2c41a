"""What is asked."""

from arith_jax.tasks.add import Add, AddMany, Modular, Subtract
from arith_jax.tasks.base import Task
from arith_jax.tasks.bits import Majority, Parity
from arith_jax.tasks.flip_flop import FlipFlop
from arith_jax.tasks.group import Group
from arith_jax.tasks.lists import Copy, Reverse, Sort, UniqueCopy
from arith_jax.tasks.multiply import Multiply
from arith_jax.tasks.regular import Cycle, EvenPairs, ModularExpression

TASKS: dict[str, type[Task]] = {
    "add": Add,
    "copy": Copy,
    "reverse": Reverse,
    "multiply": Multiply,
    "subtract": Subtract,
    "modular": Modular,
    "add_many": AddMany,
    "parity": Parity,
    "majority": Majority,
    "sort": Sort,
    "unique_copy": UniqueCopy,
    "even_pairs": EvenPairs,
    "cycle": Cycle,
    "modular_expression": ModularExpression,
    "group": Group,
    "flip_flop": FlipFlop,
}
