"""The public names for writing your own task, format, scheme or block: docs/extending.md."""

from arith_jax.conformance import check_conformance
from arith_jax.formats.base import END, Format, Span, Writer
from arith_jax.models.context import Context
from arith_jax.models.transformer import Block
from arith_jax.positions.base import Locator, PositionScheme, Site
from arith_jax.positions.layout import Role
from arith_jax.tasks.base import Problem, Task
from arith_jax.tasks.numeric import NumericTask

__all__ = [
    "END",
    "Block",
    "Context",
    "Format",
    "Locator",
    "NumericTask",
    "PositionScheme",
    "Problem",
    "Role",
    "Site",
    "Span",
    "Task",
    "Writer",
    "check_conformance",
]
