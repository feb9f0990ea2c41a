"""Reversing a list of nouns."""

from arith_jax.tasks.base import Problem, Symbols, Task

# Stored runs depend on these words and their order.
_NOUNS = """
apple bag ball bed bell bike bird boat book box bus cake car cat chair coat cow cup desk dog
door egg fish fox hat horse house key lamp map moon pen pig ring shoe star sun table train tree
"""


class Reverse(Task):
    """The answer is the list, last item first."""

    symbols = tuple(_NOUNS.split())
    instruction = "reverse the list:"
    separator = ","
    alignment = "mirrored"

    def solve(self, problem: Problem) -> Symbols:
        return problem.operands[0][::-1]
