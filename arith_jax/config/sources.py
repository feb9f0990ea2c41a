"""Collects the statements and tables that a name rests on, in the user's own modules."""

import ast
import contextlib
import functools
import hashlib
import importlib
import importlib.util
import inspect
import sys
import sysconfig
import textwrap
from collections.abc import Iterator, Mapping
from pathlib import PurePath
from types import ModuleType
from typing import Any

import numpy as np

_LIBRARIES = tuple(sysconfig.get_path(x) for x in ("stdlib", "purelib", "platlib"))
_PACKAGE_FOLDERS = {"site-packages", "dist-packages"}
"""Libraries also come from `pip install --user`, the system's Python or a cluster's modules."""
_Import = ast.Import | ast.ImportFrom
_Definition = ast.ClassDef | ast.FunctionDef
_DEEPEST = 8


class Sources:
    """Follows names from module to module. Comments, layout and the rest of a file are left out."""

    def __init__(self, whole: bool) -> None:
        """Starts an empty hash.

        With `whole`, it also follows imports inside functions, and tables filled at import.
        """
        self._whole, self._seen = whole, set[tuple[str, str]]()

    def of(self, module: ModuleType, name: str) -> list[str]:
        """Returns the texts that the name rests on. The name "*" stands for all of the module."""
        if (module.__name__, name) in self._seen:
            return []
        self._seen.add((module.__name__, name))
        parts: list[str] = []
        for statement in _statements(module):
            if isinstance(statement, _Import):
                parts += self._imported(module, statement, name)
            elif name == "*" or name in _bound(statement):
                parts.append(ast.unparse(statement))
                for node in ast.walk(statement):
                    if isinstance(node, ast.Name):
                        parts += self.of(module, node.id)
                    elif self._whole and isinstance(node, _Import):
                        parts += self._imported(module, node, None)
        value = vars(module).get(name)
        if self._whole and _is_table(value) and name in _used_at_import(module, name):
            parts.append(repr(self._content(value, 0)))
        return parts

    def _imported(self, module: ModuleType, statement: _Import, name: str | None) -> Iterator[str]:
        """Yields what the statement takes from the user's modules as `name`, or with None, all."""
        origin = ""
        if isinstance(statement, ast.ImportFrom):
            relative = "." * statement.level + (statement.module or "")
            origin = importlib.util.resolve_name(relative, module.__package__)
        for alias in statement.names:
            bound = alias.asname or alias.name.partition(".")[0]
            if alias.name != "*" and name not in (None, bound):
                continue
            full = f"{origin}.{alias.name}".lstrip(".")
            if name is None:  # An import inside a function may not have run yet.
                _load_if_own(full)
            whole = sys.modules.get(full)
            other = whole or sys.modules.get(origin)
            if other and _is_own(other.__name__, getattr(other, "__file__", None)):
                inner = "*" if whole else name or "*" if alias.name == "*" else alias.name
                yield from self.of(other, inner)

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
            home = sys.modules.get(value.__module__)
            if not (home and _is_own(home.__name__, getattr(home, "__file__", None))):
                return value.__qualname__
            with contextlib.suppress(OSError, TypeError):
                texts = [inspect.getsource(value), *self.of(home, value.__name__)]
                return list(map(without_docstrings, texts))
        return type(value).__qualname__


def without_docstrings(source: str) -> str:
    """Returns Python source without its docstrings and comments. Other text stays as it is."""
    try:
        tree = ast.parse(textwrap.dedent(source))
    except (SyntaxError, ValueError):
        return source
    for node in ast.walk(tree):
        if isinstance(node, _Definition):
            node.body = [x for x in node.body if not _is_docstring(x)] or [ast.Pass()]
    return ast.unparse(tree)


def _is_docstring(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)


def _is_table(value: Any) -> bool:
    return isinstance(value, dict | list | set | np.ndarray)


def _used_at_import(module: ModuleType, table: str) -> set[str]:
    """Returns the names that the module's top level uses, beside where it assigns the table.

    A table that is not among them is as its assignment left it, or is a cache that grows later.
    """
    statements = _statements(module)
    defined = {x.name: x for x in statements if isinstance(x, _Definition)}
    pending: list[ast.AST] = []
    for statement in statements:
        if isinstance(statement, _Definition):
            pending += statement.decorator_list
        elif not (_is_main_guard(statement) or table in _bound(statement)):
            pending.append(statement)
    used: set[str] = set()
    while pending:
        names = {x.id for x in ast.walk(pending.pop()) if isinstance(x, ast.Name)} - used
        pending += [x for name in names if isinstance(x := defined.get(name), ast.FunctionDef)]
        used |= names
    return used


def _statements(module: ModuleType) -> list[ast.stmt]:
    try:
        return _parse(inspect.getsource(module))
    except (OSError, TypeError, SyntaxError):
        return []


@functools.lru_cache(32)
def _parse(source: str) -> list[ast.stmt]:
    return ast.parse(source).body


def _is_main_guard(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.If) and "__main__" in ast.unparse(statement.test)


def _bound(statement: ast.stmt) -> set[str]:
    if isinstance(statement, _Definition):
        return {statement.name}
    if _is_main_guard(statement):
        return set()
    targets = (x for x in ast.walk(statement) if isinstance(getattr(x, "ctx", None), ast.Store))
    return {x.id for target in targets for x in ast.walk(target) if isinstance(x, ast.Name)}


def _load_if_own(name: str) -> None:
    """Imports as much of a dotted name as is a module, if its package is the user's."""
    parts = name.split(".")
    with contextlib.suppress(Exception):  # The user's code may raise anything, as it will in use.
        spec = importlib.util.find_spec(parts[0])
        places = [spec.origin, *(spec.submodule_search_locations or ())] if spec else []
        if any(_is_own(parts[0], x) for x in places if x not in ("built-in", "frozen")):
            for count in range(1, len(parts) + 1):
                importlib.import_module(".".join(parts[:count]))


def _is_own(module: str, file: str | None) -> bool:
    """Tells whether a module is the user's, and neither ours nor an installed library."""
    if not file or module.partition(".")[0] == "arith_jax":
        return False
    return not file.startswith(_LIBRARIES) and _PACKAGE_FOLDERS.isdisjoint(PurePath(file).parts)
