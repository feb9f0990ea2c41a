"""CSV files in which text stays text."""

import codecs
import contextlib
import csv
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from arith_jax.storage import files
from arith_jax.types import PathLike

_FORMULA_STARTS = tuple("=+-@\t\r")


@contextlib.contextmanager
def writing_csv(path: PathLike, header: Iterable[str]) -> Iterator[Callable[[Iterable[Any]], Any]]:
    """Gives a function that writes one row."""
    with files.replacing(path) as file:
        writer = csv.writer(codecs.getwriter("utf-8")(file, "replace"))
        writer.writerow([*header, "format_version"])
        yield lambda row: writer.writerow([*_inert(row), files.FORMAT_VERSION])


def _inert(row: Iterable[Any]) -> list[Any]:
    """Keeps a spreadsheet from running a text that starts like a formula."""
    return [f"'{x}" if isinstance(x, str) and x.startswith(_FORMULA_STARTS) else x for x in row]
