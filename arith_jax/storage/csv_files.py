"""CSV files in which text stays text."""

import codecs
import contextlib
import csv
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from arith_jax.storage import files
from arith_jax.types import PathLike


@contextlib.contextmanager
def writing_csv(path: PathLike, header: Iterable[str]) -> Iterator[Callable[[Iterable[Any]], Any]]:
    """Gives a function that writes one row."""
    with files.replacing(path) as file:
        writer = csv.writer(codecs.getwriter("utf-8")(file, "replace"))
        writer.writerow([*header, "format_version"])
        yield lambda row: writer.writerow([*map(_inert, row), files.FORMAT_VERSION])


def _inert(value: Any) -> Any:
    """Keeps a spreadsheet from running a text that starts like a formula."""
    return f"'{value}" if isinstance(value, str) and value.startswith(tuple("=+-@\t\r")) else value
