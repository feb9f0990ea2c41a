"""Collects the statements and tables that a name rests on, in the user's own modules."""

import ast
import contextlib
import functools
import hashlib
import inspect
import sys
import textwrap
from collections.abc import Iterator, Mapping
from types import ModuleType
from typing import Any

import numpy as np

from arith_jax.config.own_modules import (
    Definition,
    Import,
    imported_by,
    is_main_guard,
    is_own,
    load_if_own,
    own_home,
    statements_of,
)

EVERYTHING = "*"
"""Stands for all the names of a module."""
_LOOKUPS = {"globals", "exec", "eval", "__import__"}
_LOOKUP_ATTRIBUTES = {"import_module", "modules", "__subclasses__"}
"""Code that uses one of these, or of `_LOOKUPS`, finds things by names that it computes."""
_DEEPEST = 8


class Sources:
    """Follows names from module to module, and returns the source of what they stand for.

    Comments, layout and the rest of a file are left out. Each text is returned only once.
    `storage/legacy.py` subclasses this to check stored hashes, so its tests must still pass.
    """

    def __init__(self) -> None:
        self._seen = set[tuple[str, str]]()
        self.reached: dict[ast.stmt, ModuleType] = {}
        """The top-level statements that have been followed so far, each with its module."""

    def of(self, module: ModuleType, name: str) -> list[str]:
        """Returns the texts that a module's name rests on. The name may be `EVERYTHING`."""
        if (module.__name__, name) in self._seen:
            return []
        self._seen.add((module.__name__, name))
        parts: list[str] = []
        for statement in statements_of(module):
            if isinstance(statement, Import):
                parts += self.imported(module, statement, name)
            elif self.defines(statement, name):
                self.reached[statement] = module
                parts += [ast.unparse(statement), *self.used_by(module, statement)]
        return parts + self.table(module, name)

    def used_by(self, module: ModuleType, code: ast.AST) -> Iterator[str]:
        """Yields the texts that the names and the imports in this code rest on."""
        for node in ast.walk(code):
            if isinstance(node, ast.Name):
                yield from self.of(module, node.id)
            elif isinstance(node, Import):
                yield from self.imported(module, node, None)
            yield from self.looked_up(module, node)

    def defines(self, statement: ast.stmt, name: str) -> bool:
        """Tells whether a top-level statement may give this name its value."""
        if is_main_guard(statement) or _is_docstring(statement):
            return False
        return name == EVERYTHING or not {name, EVERYTHING}.isdisjoint(_bound(statement))

    def imported(self, module: ModuleType, statement: Import, name: str | None) -> Iterator[str]:
        """Yields the texts behind what a statement imports as `name`, or with None, behind all."""
        for one in imported_by(statement, module.__package__):
            if one.name != EVERYTHING and not self.asks_for(name, one.bound):
                continue
            if name is None:  # An import inside a function may not have run yet.
                load_if_own(one.dotted)
            whole = sys.modules.get(one.dotted)
            if (other := whole or sys.modules.get(one.origin)) and is_own(other):
                starred = (name or EVERYTHING) if one.name == EVERYTHING else one.name
                yield from self.of(other, EVERYTHING if whole else starred)
            else:
                yield from self.library(one.dotted, one.bound)

    def asks_for(self, name: str | None, bound: str) -> bool:
        """Tells whether a search for `name` follows an import that binds the name `bound`."""
        return name in (None, EVERYTHING, bound)

    def library(self, dotted: str, bound: str) -> list[str]:
        """Returns the text for an import from a library: what it names, without its source."""
        return [f"{dotted} as {bound}"]

    def looked_up(self, module: ModuleType, node: ast.AST) -> Iterator[str]:
        """Yields the whole file and all that it holds, if this node looks names up as it runs."""
        by_name = isinstance(node, ast.Name) and node.id in _LOOKUPS
        if by_name or (isinstance(node, ast.Attribute) and node.attr in _LOOKUP_ATTRIBUTES):
            yield from self.of(module, EVERYTHING)
            for _, value in sorted(vars(module).items()):
                if home := value if is_own(value) else own_home(value):
                    yield from self.of(home, EVERYTHING)

    def table(self, module: ModuleType, name: str) -> list[str]:
        """Returns the content of a table that the module fills on import, perhaps from a file."""
        value = vars(module).get(name)
        is_table = isinstance(value, dict | list | set | np.ndarray)
        filled = is_table and name in _used_at_import(module, name)
        return [repr(self._content(value, 0))] if filled else []

    def _content(self, value: Any, depth: int) -> Any:
        """Returns a value in a form whose `repr` is the same in every process."""
        inner = functools.partial(self._content, depth=depth + 1)
        if isinstance(value, int | float | str | bytes | np.generic | None):
            return repr(value)
        if depth > _DEEPEST:
            return ""
        if isinstance(value, np.ndarray) and value.dtype != object:
            return value.shape, hashlib.sha256(value.tobytes()).hexdigest()
        if isinstance(value, Mapping):  # Its order may be that of a set, which varies.
            return sorted(repr((inner(key), inner(x))) for key, x in value.items())
        if isinstance(value, set | frozenset):
            return sorted(repr(inner(x)) for x in value)
        if isinstance(value, list | tuple):
            return list(map(inner, value))
        if inspect.isfunction(value) or inspect.isclass(value):
            if not (home := own_home(value)):
                return value.__qualname__
            with contextlib.suppress(OSError, TypeError):
                texts = [inspect.getsource(value), *self.of(home, value.__name__)]
                return list(map(without_docstrings, texts))
        return type(value).__qualname__


def members_of(piece: Any) -> list[str]:
    """Returns the source of a piece's methods, and its plain attributes.

    That is all that can be known of a piece which no file defines, as in a notebook.
    """

    def text(value: Any) -> str:
        with contextlib.suppress(OSError, TypeError):
            return inspect.getsource(value)
        return repr(value) if isinstance(value, int | float | str | tuple) else ""

    members = getattr(piece, "__dict__", {}).items()
    return [text(piece), *(text(x) for key, x in members if key[:2] != "__")]


def hashed(parts: list[str]) -> str:
    """Returns a short hash of these texts."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def without_docstrings(source: str) -> str:
    """Returns Python source without its docstrings and comments. Other text stays as it is."""
    try:
        tree = ast.parse(textwrap.dedent(source))
    except (SyntaxError, ValueError):
        return source
    for node in ast.walk(tree):
        if isinstance(node, Definition):
            node.body = [x for x in node.body if not _is_docstring(x)] or [ast.Pass()]
    return ast.unparse(tree)


def assigned(statement: ast.stmt) -> set[str]:
    """Returns the name that a definition makes, or the names in a statement's assignments."""
    if isinstance(statement, Definition):
        return {statement.name}
    targets = (x for x in ast.walk(statement) if isinstance(getattr(x, "ctx", None), ast.Store))
    return {x.id for target in targets for x in ast.walk(target) if isinstance(x, ast.Name)}


@functools.cache
def _bound(statement: ast.stmt) -> set[str]:
    """Returns the module's names that a statement may bind, also under `try`, `if` or `with`."""
    names = assigned(statement)
    for node in ast.walk(statement):
        if isinstance(node, ast.Global):
            names.update(node.names)
        elif isinstance(statement, Definition):  # Its other names are its own.
            continue
        elif isinstance(node, Definition):
            names.add(node.name)
        elif isinstance(node, Import):
            names.update(x.bound for x in imported_by(node, None))
    return names


def _is_docstring(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)


def _used_at_import(module: ModuleType, table: str) -> set[str]:
    """Returns the names that the module's top level uses, beside where it assigns the table.

    A table that is not among them is as its assignment left it, or is a cache that grows later.
    """
    statements = statements_of(module)
    defined = {x.name: x for x in statements if isinstance(x, Definition)}
    pending: list[ast.AST] = []
    for statement in statements:
        if isinstance(statement, Definition):
            pending += statement.decorator_list
        elif not (is_main_guard(statement) or table in assigned(statement)):
            pending.append(statement)
    used: set[str] = set()
    while pending:
        names = {x.id for x in ast.walk(pending.pop()) if isinstance(x, ast.Name)} - used
        pending += [x for name in names if isinstance(x := defined.get(name), ast.FunctionDef)]
        used |= names
    return used
