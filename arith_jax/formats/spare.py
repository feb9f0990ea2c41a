"""Tokens that a model has and its format never writes, such as `<pad>`."""

import functools
from typing import Any

from arith_jax.formats.base import Format
from arith_jax.tasks.base import Symbols


@functools.cache
def with_spare_tokens(writer: Any) -> type[Format]:
    """Returns the format's class, with `format.spare_tokens` at the end of its vocabulary."""

    class WithSpareTokens(writer):
        @functools.cached_property
        def vocabulary(self) -> Symbols:
            return tuple(dict.fromkeys((*super().vocabulary, *self.options.spare_tokens.split())))

    return WithSpareTokens
