"""Position schemes, one to a file."""

from arith_jax.positions.absolute import Absolute
from arith_jax.positions.base import PositionScheme

POSITIONS: dict[str, type[PositionScheme]] = {"absolute": Absolute}
