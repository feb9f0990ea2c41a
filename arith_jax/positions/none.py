"""No positions. A decoder still gets order from its causal mask; an encoder gets none."""

from arith_jax.positions.base import PositionScheme


class NoPositions(PositionScheme):
    """Overrides no hook."""

    pass
