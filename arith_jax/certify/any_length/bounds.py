"""A bound below the margins of many views at once, from ranges for the last block's attention."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from arith_jax.certify.affine import Affine, Box, Slopes
from arith_jax.certify.layers import Layers, Leads
from arith_jax.certify.rounding import Rounded


class Ranges(NamedTuple):
    """Holds each key's smallest and largest terms, over a set of views that share their query."""

    scores_2xKxH: Any
    values_2xKxHxE: Any
    """The least and greatest attention values of each key, measured along each head's principal
    axes (`Probe.axes_HxExE`) and not along the model's own features."""
    stream_2xD: Any
    """What enters the last block."""

    @property
    def heads(self) -> Rounded:
        """Encloses the heads' outputs."""
        (low, high), values = self.scores_2xKxH, self.values_2xKxHxE
        return _between(-_largest_mean(low, high, -values[0]), _largest_mean(low, high, values[1]))

    @property
    def stream(self) -> Rounded:
        return _between(*self.stream_2xD)


def margin_bound(
    layers: Layers, stream_D: Rounded, heads_HxE: Rounded, right: Any, axes_HxExE: Any = None
) -> jax.Array:
    """Bounds the margin from below, for any stream and heads' outputs within these ranges.

    If orthonormal axes are given, the heads' ranges lie along those axes.

    Each range is an unknown. Carrying a slope for each unknown through the MLP would be slow,
    so the ranges on the way come from boxes, and only the few leads get slopes, backwards.
    So `Slopes` here holds the linear part's value in its first row, and `jacrev` finds the slopes.
    Its second row is the same linear map of a spare copy of the unknowns, for `times_number`.
    """
    given = stream_D, Rounded(*(x.ravel() for x in heads_HxE))

    def linear_part(unknowns: Any) -> tuple[jax.Array, tuple[jax.Array, ...]]:
        *of_features, of_the_factor = unknowns
        stream, heads = (
            Affine(x.value, slopes=Slopes(x.error * own_2xF, reach=Box(x.error)))
            for x, own_2xF in zip(given, of_features, strict=True)
        )
        if axes_HxExE is not None:
            heads = heads.linear(jax.scipy.linalg.block_diag(*axes_HxExE))
        is_first = iter([True])

        def with_new_unknowns(slopes: Slopes, vector_F: jax.Array) -> Slopes:
            row_F = slopes.matrix_KxF[1] + vector_F * of_the_factor
            return Slopes(row_F[None], slopes.reach and slopes.reach + Box(abs(vector_F)))

        def times_factor(x: Affine, factor: Affine) -> Affine:
            # The spare unknowns can serve only one product, so a gate's product goes without.
            return (
                x.times_number(factor, with_new_unknowns) if next(is_first, False) else x * factor
            )

        tighter = layers._replace(times_factor=times_factor)
        undivided, divisor, _ = tighter.leads(stream, heads, right)
        assert undivided.slopes is not None
        lows_V = undivided.centre_F - undivided.remainder.radius_F
        return undivided.slopes.matrix_KxF[0], (lows_V, divisor.centre_F, divisor.radius_F)

    zeros = [*(jnp.zeros((2, len(x.value))) for x in given), jnp.zeros(1)]
    slopes, (lows_V, *divisor) = jax.jacrev(linear_part, has_aux=True)(zeros)
    lows_V -= sum(abs(x).reshape(len(x), -1).sum(axis=1) for x in slopes)
    return Leads(Affine(lows_V), Affine.around(*divisor), right).lows().min()


def _between(low: jax.Array, high: jax.Array) -> Rounded:
    return Rounded((high + low) / 2, abs(high - low) / 2)


def _largest_mean(low_KxH: jax.Array, high_KxH: jax.Array, values_KxHxE: jax.Array) -> jax.Array:
    """Bounds attention's output from above, for any scores between `low` and `high`."""
    least, most = (jnp.exp(x - high_KxH.max(axis=0))[..., None] for x in (low_KxH, high_KxH))
    weights = (least + most) / 2
    for _ in range(2):  # Any guess is safe below. A close one is tight.
        guess = (weights * values_KxHxE).sum(axis=0) / weights.sum(axis=0)
        weights = jnp.where(values_KxHxE > guess, most, least)
    excess = (weights * (values_KxHxE - guess)).sum(axis=0)
    bound = guess + jnp.maximum(excess, 0) / least.sum(axis=0)
    greatest = values_KxHxE.max(axis=0)
    # Where all weights may be near 0, float64 no longer holds their ratios.
    return jnp.where(least.sum(axis=0) > 1e-250, jnp.minimum(bound, greatest), greatest)
