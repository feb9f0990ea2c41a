"""The public names for writing pieces of your own: see docs/extending.md."""

from arith_jax.conformance.checks import check_conformance
from arith_jax.envs.base import Environment, Reply
from arith_jax.formats.base import END, Format, Span, Writer
from arith_jax.models.context import Context
from arith_jax.models.transformer import Block
from arith_jax.positions.base import Locator, PositionScheme, Site
from arith_jax.positions.layout import Columns, Role
from arith_jax.tasks.base import Problem, Task
from arith_jax.tasks.numeric import NumericTask
from arith_jax.types import NO_TOKEN

__all__ = [
    "END",
    "NO_TOKEN",
    "Block",
    "Columns",
    "Context",
    "Environment",
    "Format",
    "Locator",
    "NumericTask",
    "PositionScheme",
    "Problem",
    "Reply",
    "Role",
    "Site",
    "Span",
    "Task",
    "Writer",
    "check_conformance",
]
