"""Finds the user's own modules, as opposed to ours and to installed libraries, and parses them."""

import ast
import contextlib
import functools
import importlib
import importlib.util
import inspect
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from pathlib import PurePath
from types import ModuleType
from typing import Any, NamedTuple

_LIBRARIES = tuple(sysconfig.get_path(x) for x in ("stdlib", "purelib", "platlib"))
_PACKAGE_FOLDERS = {"site-packages", "dist-packages"}
"""Libraries also come from `pip install --user`, the system's Python or a cluster's modules."""

Import = ast.Import | ast.ImportFrom
Definition = ast.ClassDef | ast.FunctionDef


class Imported(NamedTuple):
    """Describes one name in an import statement, such as `from a.b import c as d`."""

    origin: str
    """The module after `from`, here `a.b`. It is empty in a plain `import`."""
    name: str
    """What is imported, here `c`."""
    bound: str
    """The name that it gets in the importing module, here `d`."""

    @property
    def dotted(self) -> str:
        """Returns the full name of what is imported, here `a.b.c`."""
        return f"{self.origin}.{self.name}".lstrip(".")


def imported_by(statement: Import, package: str | None) -> Iterator[Imported]:
    """Yields the names that a statement imports. A relative import starts from `package`."""
    origin = ""
    if isinstance(statement, ast.ImportFrom):
        origin = statement.module or ""
        with contextlib.suppress(ImportError):  # A `try` may guard an import that cannot work.
            origin = importlib.util.resolve_name("." * statement.level + origin, package)
    for alias in statement.names:
        yield Imported(origin, alias.name, alias.asname or alias.name.partition(".")[0])


def own_imports(statements: Iterable[ast.stmt], package: str | None = None) -> list[ModuleType]:
    """Returns the user's modules that these statements import, directly or through one another."""
    found: dict[str, ModuleType] = {}

    def visit(body: Iterable[ast.stmt], home: str | None) -> None:
        nodes = (x for y in body if not is_main_guard(y) for x in ast.walk(y))
        for imported in (y for x in nodes if isinstance(x, Import) for y in imported_by(x, home)):
            load_if_own(imported.dotted)
            parts = imported.dotted.split(".")
            for name in (".".join(parts[: count + 1]) for count in range(len(parts))):
                if name not in found and is_own(module := sys.modules.get(name)):
                    assert module is not None
                    found[name] = module
                    visit(statements_of(module), module.__package__)

    visit(statements, package)
    return list(found.values())


def with_own_imports(module: ModuleType) -> list[ModuleType]:
    """Returns a module, followed by the user's modules that it imports."""
    return list(dict.fromkeys([module, *own_imports(statements_of(module), module.__package__)]))


def statements_of(module: ModuleType) -> list[ast.stmt]:
    """Returns a module's top-level statements, or none if it has no file, as in a notebook."""
    try:
        return _parse(inspect.getsource(module))
    except (OSError, TypeError, SyntaxError):
        return []


@functools.cache  # Callers tell statements apart by their identity, so none may be parsed twice.
def _parse(source: str) -> list[ast.stmt]:
    return ast.parse(source).body


def is_main_guard(statement: ast.stmt) -> bool:
    """Tells whether a statement is `if __name__ == "__main__":`, which no import runs."""
    guards = "__name__ == '__main__'", "'__main__' == __name__"
    return (
        isinstance(statement, ast.If)
        and ast.unparse(statement.test) in guards
        and not statement.orelse
    )


def load_if_own(name: str) -> None:
    """Imports as much of a dotted name as is a module, if its package is the user's."""
    parts = name.split(".")
    with contextlib.suppress(Exception):  # The user's code may raise anything, as it will in use.
        spec = importlib.util.find_spec(parts[0])
        places = [spec.origin, *(spec.submodule_search_locations or ())] if spec else []
        if any(_is_own_file(parts[0], x) for x in places if x not in ("built-in", "frozen")):
            for count in range(1, len(parts) + 1):
                importlib.import_module(".".join(parts[:count]))


def is_own(value: Any) -> bool:
    """Tells whether a value is one of the user's modules."""
    return inspect.ismodule(value) and _is_own_file(value.__name__, vars(value).get("__file__"))


def own_home(value: Any) -> ModuleType | None:
    """Returns the user's module that defines a function or class, or None for any other value."""
    if not (inspect.isfunction(value) or inspect.isclass(value)):
        return None
    return home if is_own(home := sys.modules.get(value.__module__)) else None


def _is_own_file(module: str, file: str | None) -> bool:
    if not file or module.partition(".")[0] == "arith_jax":
        return False
    return not file.startswith(_LIBRARIES) and _PACKAGE_FOLDERS.isdisjoint(PurePath(file).parts)
