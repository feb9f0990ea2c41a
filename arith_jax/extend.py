"""The public names for writing pieces of your own: see docs/extending.md."""

from collections.abc import Mapping
from typing import Any

from ml_collections import ConfigDict

from arith_jax.envs.base import Environment, Reply
from arith_jax.formats.base import END, Format, Span, Writer
from arith_jax.inference.filters import Sample
from arith_jax.models.attention import Attention
from arith_jax.models.context import Context
from arith_jax.models.mixer import Convolution, Mixer
from arith_jax.models.transformer import Block
from arith_jax.nn.chunked import chunked_recurrence
from arith_jax.nn.layers import (
    Dense,
    Embedding,
    LayerNorm,
    RmsNorm,
    sum_over_later_keys,
    unit_length,
)
from arith_jax.positions.base import Locator, PositionScheme, Site
from arith_jax.positions.layout import Columns, Role
from arith_jax.tasks.base import Problem, Task
from arith_jax.tasks.numeric import NumericTask
from arith_jax.types import NO_TOKEN, PathLike

__all__ = [
    "END",
    "NO_TOKEN",
    "Attention",
    "Block",
    "Columns",
    "Context",
    "Convolution",
    "Dense",
    "Embedding",
    "Environment",
    "Format",
    "LayerNorm",
    "Locator",
    "Mixer",
    "NumericTask",
    "PositionScheme",
    "Problem",
    "Reply",
    "RmsNorm",
    "Role",
    "Sample",
    "Site",
    "Span",
    "Task",
    "Writer",
    "check_conformance",
    "chunked_recurrence",
    "sum_over_later_keys",
    "unit_length",
]


def check_conformance(
    config: PathLike | ConfigDict, overrides: Mapping[str, Any] | None = None
) -> list[str]:
    """Tests that a config's task, format, position scheme, block, mixer and loss fit the library.

    The test needs no training, since the model gets random weights. It checks that problems read
    back as they are written, that worked texts parse to their answers, and that no token sees a
    later token or another example. It also checks that padding changes nothing, that cached
    decoding equals the full pass, and that the weights of your pieces get gradients. The config of
    a pretrained or served model is refused.

    Args:
        config: A preset's name, the path of a config file, or a `ConfigDict`.
        overrides: Config keys to change, with their new values, as in `{"model.layers": 1}`.

    Returns:
        A short description of each check that passed, such as "no look-ahead".

    Raises:
        AssertionError: At the first check that fails. The message gives the cause.

    Example:
        >>> passed = extend.check_conformance("quickstart", {"model.layers": 1})
        >>> assert "no look-ahead" in passed
    """
    # The checks build models, some of whose schemes are written on this module.
    from arith_jax.conformance.checks import check_config

    return check_config(config, overrides)
