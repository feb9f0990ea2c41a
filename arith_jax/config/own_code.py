"""A hash of the source of a user's own pieces, so that a change to one shows."""

import ast
import contextlib
import functools
import hashlib
import importlib.util
import inspect
import sys
import sysconfig
from collections.abc import Iterator
from types import ModuleType
from typing import Any

from ml_collections import ConfigDict

from arith_jax.config.lookup import import_named

_PIECES = {"task": "task", "format.name": "format", "model.position": "position scheme"}
_PIECES |= {"model.block": "block", "optimizer.name": "optimizer"}
_LIBRARIES = tuple(sysconfig.get_path(x) for x in ("stdlib", "purelib", "platlib"))
_digests: dict[int, tuple[Any, str]] = {}


def own_code(config: ConfigDict) -> dict[str, str]:
    """For each key that names a user's piece."""
    named = {key: config[key] for key in _PIECES if ":" in config[key]}
    return {
        key: _digest(import_named(_PIECES[key], name), *name.split(":"))
        for key, name in named.items()
    }


def _digest(piece: Any, module: str, name: str) -> str:
    """It is kept with the piece, so it stays that of the code that was loaded."""
    if id(piece) not in _digests:
        parts = list(_definitions(sys.modules[module], name, set()))
        if not parts:  # A notebook's cells are no file.
            members = getattr(piece, "__dict__", {}).items()
            parts = [_member(piece), *(_member(x) for key, x in members if key[:2] != "__")]
        _digests[id(piece)] = piece, hashlib.sha256(repr(parts).encode()).hexdigest()[:16]
    return _digests[id(piece)][1]


def _member(value: Any) -> str:
    with contextlib.suppress(OSError, TypeError):
        return inspect.getsource(value)
    return repr(value) if isinstance(value, int | float | str | tuple) else ""


def _definitions(module: ModuleType, name: str, seen: set[tuple[str, str]]) -> Iterator[str]:
    """The statements that a name rests on, in its module and in others of the user's.

    Comments, layout and the rest of the file are left out.
    """
    if (module.__name__, name) in seen:
        return
    seen.add((module.__name__, name))
    for statement in _statements(module):
        if isinstance(statement, ast.Import | ast.ImportFrom):
            for other, inner in _imported(module, statement, name):
                yield from _definitions(other, inner, seen)
        elif name == "*" or name in _bound(statement):
            yield ast.unparse(statement)
            for node in ast.walk(statement):
                if isinstance(node, ast.Name):
                    yield from _definitions(module, node.id, seen)


def _statements(module: ModuleType) -> list[ast.stmt]:
    try:
        return _parse(inspect.getsource(module))
    except (OSError, TypeError, SyntaxError):
        return []


@functools.lru_cache(32)
def _parse(source: str) -> list[ast.stmt]:
    return ast.parse(source).body


def _bound(statement: ast.stmt) -> set[str]:
    if isinstance(statement, ast.ClassDef | ast.FunctionDef):
        return {statement.name}
    if isinstance(statement, ast.If) and "__main__" in ast.unparse(statement.test):
        return set()
    targets = (x for x in ast.walk(statement) if isinstance(getattr(x, "ctx", None), ast.Store))
    return {x.id for target in targets for x in ast.walk(target) if isinstance(x, ast.Name)}


def _imported(
    module: ModuleType, statement: ast.Import | ast.ImportFrom, name: str
) -> Iterator[tuple[ModuleType, str]]:
    """Where the statement takes the name from, unless that is a library. "*" is all of a module."""
    origin = ""
    if isinstance(statement, ast.ImportFrom):
        relative = "." * statement.level + (statement.module or "")
        origin = importlib.util.resolve_name(relative, module.__package__)
    for alias in statement.names:
        if alias.name != "*" and name != (alias.asname or alias.name.partition(".")[0]):
            continue
        whole = sys.modules.get(f"{origin}.{alias.name}".lstrip("."))
        other = whole or sys.modules.get(origin)
        file = getattr(other, "__file__", None)
        if other and file and not file.startswith(_LIBRARIES) and not _is_ours(other):
            yield other, "*" if whole else name if alias.name == "*" else alias.name


def _is_ours(module: ModuleType) -> bool:
    return module.__name__.partition(".")[0] == "arith_jax"
