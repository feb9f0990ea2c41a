"""The one exception that stands for a user's mistake."""

import difflib
import importlib.util
from collections.abc import Iterable, Mapping
from typing import TypeVar

T = TypeVar("T")


class InputError(ValueError):
    """Bad input. The message names the cause; the command line prints it without a traceback."""


def unknown(kind: str, name: str, known: Iterable[str]) -> InputError:
    """The error for a name that does not exist, suggesting the nearest one that does."""
    names = sorted(known)
    same_ending = [other for other in names if other.endswith(f".{name}")]
    nearest = same_ending or difflib.get_close_matches(name, names, n=1)
    hint = f"Did you mean {nearest[0]!r}?" if nearest else f"Choose from: {', '.join(names)}."
    return InputError(f"Unknown {kind} {name!r}. {hint}")


def look_up(kind: str, name: str, table: Mapping[str, T]) -> T:
    if name not in table:
        raise unknown(kind, name, table)
    return table[name]


def require_extra(extra: str, purpose: str, *modules: str) -> None:
    if missing := [name for name in modules if importlib.util.find_spec(name) is None]:
        raise InputError(f"{purpose} needs {missing[0]}: pip install 'arith_jax[{extra}]'.")


def printable(text: str) -> str:
    """A model's or a server's words may hold what a terminal would act on."""
    return (
        text
        if text.isprintable()
        else "".join(x if x.isprintable() else ascii(x)[1:-1] for x in text)
    )


def quoted(text: str, limit: int = 40) -> str:
    """A user's text, escaped and cut short enough for a one-line message."""
    return repr(text if len(text) <= limit else f"{text[:limit]}...")
