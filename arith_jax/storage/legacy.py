"""Reads what earlier releases stored, and gives it the form that is written today.

No function here writes: a stored file stays as it is. All other code knows only today's form.
"""

import ast
from collections.abc import Iterator
from types import ModuleType
from typing import Any

from arith_jax.config.own_modules import Import
from arith_jax.config.sources import (
    EVERYTHING,
    Sources,
    assigned,
    hashed,
    members_of,
    without_docstrings,
)


class _SecondMethod(Sources):
    """Follows names, but not into `try`, `if` or `with`, and not to what changes them on import."""

    def defines(self, statement: ast.stmt, name: str) -> bool:
        guard = isinstance(statement, ast.If) and "__main__" in ast.unparse(statement.test)
        return name == EVERYTHING or (not guard and name in assigned(statement))

    def asks_for(self, name: str | None, bound: str) -> bool:
        return name in (None, bound)

    def library(self, dotted: str, bound: str) -> list[str]:
        return []

    def looked_up(self, module: ModuleType, node: ast.AST) -> Iterator[str]:
        return iter(())


class _FirstMethod(_SecondMethod):
    """Also leaves out imports inside functions, and the content of tables."""

    def imported(self, module: ModuleType, statement: Import, name: str | None) -> Iterator[str]:
        return super().imported(module, statement, name) if name else iter(())

    def table(self, module: ModuleType, name: str) -> list[str]:
        return []


def code_hashes(piece: Any, module: ModuleType, name: str) -> list[str]:
    """Returns a piece's hashes by the two earlier methods. The first one counts docstrings."""
    first = _FirstMethod().of(module, name) or members_of(piece)
    second = _SecondMethod().of(module, name) or first
    return [hashed(first), hashed(["second way", *map(without_docstrings, second)])]
