"""A lower bound on the margin of many views at once, from ranges for the last block's attention.

Each step can only widen a range. `x` is a value at the ranges' centre, and `x_radius` bounds how
far it can lie from there. M counts the MLP's hidden units.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from arith_jax.nn.layers import ACTIVATIONS
from arith_jax.nn.shapes import ModelShape, Style
from arith_jax.types import Params

TURNING_POINTS = {"gelu": 1.4185040, "exact_gelu": 2**0.5, "relu": 1.0, "silu": 2.3993573}
"""An activation's slope is monotonic, except that it may turn here and at the negative of this."""


class Ranges(NamedTuple):
    """Holds each key's smallest and largest terms, over a set of views that share their query."""

    scores_2xKxHxB: Any
    values_2xKxHxExB: Any
    stream_DxB: Any
    """What enters the last block."""


def has_bounds(style: Style) -> bool:
    normed = style.norm != "none" and style.norm_position == "before"
    return normed and not style.gated and style.activation in TURNING_POINTS


def margin_bounds(shape: ModelShape, params: Params, ranges: Ranges, right: jax.Array) -> jax.Array:
    """Returns a lower bound on each set's margins.

    `right` is the token that all of the batch must write.
    """
    style, block = shape.style, params[f"block_{shape.layers - 1}"]
    (low, high), values = ranges.scores_2xKxHxB, ranges.values_2xKxHxExB
    least, most = -_largest_mean(low, high, -values[0]), _largest_mean(low, high, values[1])
    heads, heads_radius = (x.reshape(shape.width, -1) / 2 for x in (most + least, most - least))

    # Both norms ignore the stream's mean, so it is taken from all that is added to the stream.
    def centred(x: jax.Array) -> jax.Array:
        return x - x.mean(axis=0) * (style.norm == "layer")

    def size(squares: jax.Array) -> jax.Array:
        return jnp.sqrt(jnp.maximum(squares, 0) / shape.width + style.norm_epsilon)

    output, output_bias = map(centred, _linear(block["attention"]["output"]))
    x = centred(ranges.stream_DxB) + output @ heads + output_bias
    x_reach = jnp.linalg.norm(abs(output) @ heads_radius, axis=0)
    squares, change = (x * x).sum(axis=0), 2 * (abs(output.T @ x) * heads_radius).sum(axis=0)
    # The norm multiplies by `gain`, one number for each view.
    max_gain, min_gain = 1 / size(squares - change), 1 / size(squares + change + x_reach**2)
    gain, gain_radius = (max_gain + min_gain) / 2, (max_gain - min_gain) / 2

    up, up_bias = _after_norm(block["mlp_norm"], *_linear(block["mlp_up"]))
    raised, up_from_heads = up @ x, up @ output
    hidden = gain * raised + up_bias
    hidden_radius = max_gain * (abs(up_from_heads) @ heads_radius) + gain_radius * abs(raised)
    slope, slope_radius = _slopes(style.activation, hidden, hidden_radius)
    down, down_bias = map(centred, _linear(block["mlp_down"]))
    z = x + down @ ACTIVATIONS[style.activation](hidden) + down_bias

    head = params["tokens"]["rows"] if style.tied_head else params["head"]["kernel"]
    lead, lead_bias = _after_norm(params["final_norm"], head[right] - head, 0)
    lead_VxM = lead @ down
    # How each lead moves with the heads' output. The terms are added before their signs are
    # dropped, so that those which cancel do.
    through_mlp = (lead_VxM[:, None] * up_from_heads.T).reshape(-1, len(up)) @ slope
    through_mlp = through_mlp.reshape(len(lead), shape.width, -1)
    moves = abs((lead @ output)[..., None] + gain * through_mlp) + gain_radius * abs(through_mlp)
    min_leads = (
        lead @ z
        - (moves * heads_radius).sum(axis=1)
        - gain_radius * abs(lead_VxM @ (slope * raised))
        - abs(lead_VxM) @ (slope_radius * hidden_radius)
    )

    z_radius = abs(down) @ ((abs(slope) + slope_radius) * hidden_radius)
    longest = jnp.linalg.norm(z, axis=0) + x_reach + jnp.linalg.norm(z_radius, axis=0)
    margins = jnp.where(min_leads > 0, min_leads / size(longest**2) + lead_bias, -jnp.inf)
    return jnp.where(jnp.arange(len(lead))[:, None] == right, jnp.inf, margins).min(axis=0)


def _largest_mean(low: jax.Array, high: jax.Array, values_KxHxExB: jax.Array) -> jax.Array:
    """Bounds attention's output from above, for any scores between `low` and `high` (KxHxB)."""
    least, most = (jnp.exp(x - high.max(axis=0))[:, :, None] for x in (low, high))
    weights = (least + most) / 2
    for _ in range(2):  # Any guess is safe below. A close one is tight.
        guess = (weights * values_KxHxExB).sum(axis=0) / weights.sum(axis=0)
        weights = jnp.where(values_KxHxExB > guess, most, least)
    excess = (weights * (values_KxHxExB - guess)).sum(axis=0)
    bound = guess + jnp.maximum(excess, 0) / least.sum(axis=0)
    greatest = values_KxHxExB.max(axis=0)
    # Where all weights may be near 0, float32 no longer holds their ratios.
    return jnp.where(least.sum(axis=0) > 1e-20, jnp.minimum(bound, greatest), greatest)


def _slopes(name: str, x: jax.Array, radius: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Returns the centre and radius of an activation's slope, within `radius` of `x`."""
    low, high, turn = x - radius, x + radius, TURNING_POINTS[name]

    def slope(at: jax.Array) -> jax.Array:
        return jax.jvp(ACTIVATIONS[name], (at,), (jnp.ones_like(at),))[1]

    # The slope is least at -turn and greatest at +turn.
    ends = slope(low), slope(high)
    least, most = jnp.minimum(*ends), jnp.maximum(*ends)
    least = jnp.where((low < -turn) & (-turn < high), slope(jnp.float32(-turn)), least)
    most = jnp.where((low < turn) & (turn < high), slope(jnp.float32(turn)), most)
    return (most + least) / 2, (most - least) / 2


def _linear(layer: Params) -> tuple[jax.Array, jax.Array]:
    kernel = layer["kernel"]
    return kernel, layer.get("bias", jnp.zeros(len(kernel)))[:, None]


def _after_norm(norm: Params, kernel: jax.Array, bias: Any) -> tuple[jax.Array, jax.Array]:
    """Returns a linear layer that includes the scale and bias of the norm before it."""
    shift = norm.get("bias", jnp.zeros_like(norm["scale"]))
    return kernel * norm["scale"], bias + kernel @ shift[:, None]
