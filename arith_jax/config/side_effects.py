"""Finds the statements that may change a piece while its modules are imported.

A piece does not name such a statement. Examples are `set_slope(3)`, a decorator that registers a
helper in a table, and `jax.config.update(...)`. In doubt, a statement counts.
"""

import ast
import inspect
from collections.abc import Iterator
from types import ModuleType

from arith_jax.config.own_modules import (
    Definition,
    Import,
    is_main_guard,
    is_own,
    own_home,
    statements_of,
    with_own_imports,
)
from arith_jax.config.sources import Sources, assigned

_HARMLESS = "arith_jax", "sys", "print"
"""A script's calls to these change no piece."""
_SETTERS = "setattr", "delattr", "exec"


def side_effects(sources: Sources, module: ModuleType) -> list[str]:
    """Returns the texts of the statements that may change what `sources` has reached.

    It searches the module, and the user's modules that it imports. What such a statement rests on
    is returned too, and may bring in further statements.
    """
    statements = {
        statement: home
        for home in with_own_imports(module)
        for statement in statements_of(home)
        if not (isinstance(statement, Import) or is_main_guard(statement))
    }
    parts: list[str] = []
    while found := [
        (statement, home)
        for statement, home in statements.items()
        if statement not in sources.reached and _may_change(statement, home, sources)
    ]:
        for statement, home in found:
            sources.reached[statement] = home
            parts += [ast.unparse(statement), *sources.used_by(home, statement)]
    return parts


def _may_change(statement: ast.stmt, module: ModuleType, sources: Sources) -> bool:
    """Tells whether a statement sets a library's state, or writes and names what was reached."""
    executed, called = list(_executed(statement, module)), Sources()
    if module in sources.reached.values() and any(_sets_library(x, module) for x in executed):
        return True
    for code in executed:
        list(called.used_by(module, code))
    if called.reached.keys().isdisjoint(sources.reached):
        return False
    writers = [*((x, module) for x in executed), *called.reached.items()]
    return any(_writes(code, home) for code, home in writers)


def _executed(statement: ast.stmt, module: ModuleType) -> Iterator[ast.AST]:
    """Yields the parts of a statement that run on import. A function's body does not."""
    if not isinstance(statement, Definition):
        yield statement
        return
    for decorator in statement.decorator_list:
        yield ast.Call(decorator, [], [])
    if isinstance(statement, ast.ClassDef):
        yield from (x for inner in statement.body for x in _executed(inner, module))
        made = vars(module).get(statement.name)
        bases = getattr(made, "__mro__", ())[1:]
        if own_home(type(made)) or any(
            own_home(x) and "__init_subclass__" in vars(x) for x in bases
        ):
            yield from (*statement.bases, *statement.keywords)  # They may register the class.


def _writes(code: ast.AST, module: ModuleType) -> bool:
    """Tells whether code may change an object that it did not make, or rebind a global."""
    local = set[str]()
    if isinstance(code, Definition):
        names = (x for x in ast.walk(code) if isinstance(x, ast.Name))
        local = {x.id for x in names if isinstance(x.ctx, ast.Store)} - assigned(code)
    elif any(isinstance(x, ast.Expr) and isinstance(x.value, ast.Call) for x in ast.walk(code)):
        return not all(_is_harmless(x, module) for x in _targets(code))
    for node in ast.walk(code):
        if isinstance(node, ast.Global) or getattr(node, "id", None) in _SETTERS:
            return True
        method = node.func if isinstance(node, ast.Call) else None
        if isinstance(method, ast.Attribute) and (root := _root(method)):
            if root not in local and not inspect.ismodule(vars(module).get(root)):
                return True
        elif _is_store(node) and _root(node) not in local:
            return True
    return False


def _sets_library(code: ast.AST, module: ModuleType) -> bool:
    """Tells whether code calls a library for its effect alone, or assigns to a part of one."""
    own = {name for statement in statements_of(module) for name in assigned(statement)}
    for name in _targets(code):
        value = vars(module).get(name)
        if not (name in own or is_own(value) or own_home(value) or _is_harmless(name, module)):
            return True
    return False


def _targets(code: ast.AST) -> Iterator[str]:
    """Yields the first name in each call whose result is dropped, and in each store to a part."""
    if isinstance(code, ast.Expr) and isinstance(code.value, ast.Call):
        yield _root(code.value)
    elif _is_store(code):
        yield _root(code)
    elif not isinstance(code, Definition):
        yield from (x for child in ast.iter_child_nodes(code) for x in _targets(child))


def _is_harmless(name: str, module: ModuleType) -> bool:
    value = vars(module).get(name)
    home = value.__name__ if inspect.ismodule(value) else getattr(value, "__module__", name)
    return str(home).partition(".")[0] in _HARMLESS


def _is_store(node: ast.AST) -> bool:
    return isinstance(node, ast.Attribute | ast.Subscript) and not isinstance(node.ctx, ast.Load)


def _root(node: ast.AST) -> str:
    """Returns the name with which an expression starts, such as `a` in `a.b[0].c()`, if any."""
    while isinstance(node, ast.Attribute | ast.Subscript | ast.Call):
        node = node.func if isinstance(node, ast.Call) else node.value
    return node.id if isinstance(node, ast.Name) else ""
