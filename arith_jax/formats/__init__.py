"""How a problem is written."""

from arith_jax.formats.base import Format
from arith_jax.formats.padded import Padded

FORMATS: dict[str, type[Format]] = {"padded": Padded}
