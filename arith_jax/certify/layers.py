"""The model's equations once more, on enclosures of what float32 can compute.

This file repeats `Block` and `Transformer.unembed` in affine arithmetic, and adds the worst
rounding error of each operation. Every proof first holds it to the model itself on a sample.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from arith_jax.certify import rounding
from arith_jax.certify.affine import TURNING_POINTS, Affine, Box
from arith_jax.certify.rounding import Rounded, error_of, error_of_sum
from arith_jax.nn.layers import ACTIVATIONS
from arith_jax.nn.shapes import ModelShape
from arith_jax.types import Params

_AFTER_THE_FACTOR = 3
"""The roundings that a norm makes once it has its factor: for that, its scale and its bias."""


class Leads(NamedTuple):
    """Holds the right token's logit less each token's, before the final norm's division.

    The divisor is positive, so a lead has the sign of its `undivided` form, which is nearly linear.
    """

    undivided: Affine
    divisor: Affine
    right: jax.Array

    def lows(self, undivided_V: jax.Array | None = None) -> jax.Array:
        """Returns a bound below each lead, and for the right token itself a huge number.

        `undivided_V` may give better bounds below `undivided` than its own.
        """
        if undivided_V is None:
            undivided_V = self.undivided.centre_F - self.undivided.radius_F
        divisor_V = self.divisor.centre_F + jnp.sign(undivided_V) * self.divisor.radius_F
        lows_V = undivided_V / jnp.maximum(divisor_V, 0)
        return jnp.where(jnp.arange(len(lows_V)) == self.right, 1e300, lows_V)


class Layers(NamedTuple):
    """Applies all of a model but its position scheme and its softmax."""

    shape: ModelShape
    params: Params
    unit: Any
    """The relative error of one rounding: `rounding.FLOAT32` or `rounding.EXACT`."""
    through: Callable[..., Affine] = Affine.through
    """How a function is applied. Only training may take the cheaper `Affine.on_tangent`."""
    times_factor: Callable[[Affine, Affine], Affine] = Affine.__mul__
    """How a linear layer's result is multiplied by the factor of the norm before that layer."""

    def block(self, depth: int) -> Params:
        """Returns the weights of the block that a token passes at this depth."""
        found: Params = self.params[f"block_{depth % self.shape.layers}"]
        return found

    def summed(self, x: Affine, y: Affine) -> Affine:
        """Adds two streams."""
        total = x + y
        return total.widened(error_of(1, total.size_F, self.unit))

    def projections(self, depth: int, x: Affine) -> tuple[Rounded, Rounded, Rounded]:
        """Returns the stream's queries, keys and values, before any rotation. Each ends in HxE."""
        block = self.block(depth)
        attention, norm = block["attention"], self._norm_before(block, "attention")
        found = []
        for name in ("query", "key", "value"):
            y = self._linear(x, attention[name], norm)
            heads = (
                z.reshape(*z.shape[:-1], self.shape.heads, -1) for z in (y.centre_F, y.radius_F)
            )
            y = Affine.around(*heads)
            if own_norm := attention.get(f"{name}_norm"):
                y = self._normed(y, own_norm, centres=False)
            found.append(Rounded(y.centre_F, y.radius_F))
        return found[0], found[1], found[2]

    def after_heads(self, depth: int, x: Affine, heads: Affine) -> Affine:
        """Returns the stream after a block, given that before it and the heads' joined outputs."""
        block, name = self.block(depth), self.shape.style.activation
        x = self._branch_added(x, heads, block["attention"]["output"], block, "attention")
        norm = self._norm_before(block, "mlp")
        raised = self._linear(x, block["mlp_up"], norm)
        hidden = self.through(raised, ACTIVATIONS[name], TURNING_POINTS[name])
        hidden = hidden.widened(error_of(rounding.ACTIVATION, raised.size_F, self.unit))
        if self.shape.style.gated:
            hidden *= self._linear(x, block["mlp_gate"], norm)
            hidden = hidden.widened(error_of(1, hidden.size_F, self.unit))
        return self._branch_added(x, hidden, block["mlp_down"], block, "mlp")

    def leads(self, x: Affine, heads: Affine, right: jax.Array) -> Leads:
        """Returns the right token's leads, given the last block's input and its heads' outputs."""
        params, style = self.params, self.shape.style
        x = self.after_heads(self.shape.depth - 1, x, heads)
        head_VxD = params["tokens"]["rows"] if style.tied_head else params["head"]["kernel"]
        lead_VxD, norm = head_VxD[right] - head_VxD, params.get("final_norm")
        if norm is None:
            scale_D, bias_D, divisor = 1.0, jnp.zeros(self.shape.width), Affine(jnp.ones(1))
            size_D = x.size_F
        else:
            x, scale_D = self._centred(x, style.norm == "layer"), norm["scale"]
            divisor, bias_D = self._of_size(x, jnp.sqrt), norm.get("bias", jnp.zeros_like(scale_D))
            size_D = self._normed_size(x, self._of_size(x, jax.lax.rsqrt), norm)
        roundings = self.shape.width + _AFTER_THE_FACTOR
        errors_V = error_of(roundings, abs(head_VxD) @ size_D, self.unit)
        shift_V = lead_VxD @ bias_D - errors_V - errors_V[right]
        return Leads(x.linear(lead_VxD * scale_D) + divisor.scaled(shift_V), divisor, right)

    def _norm_before(self, block: Params, branch: str) -> Params | None:
        return None if self.shape.style.norm_position == "after" else block.get(f"{branch}_norm")

    def _branch_added(
        self, x: Affine, inner: Affine, layer: Params, block: Params, branch: str
    ) -> Affine:
        """Adds a branch's last linear layer to the stream, and applies any norm that follows."""
        x = self._linear(inner, layer, residual=x)
        norm = norm_after_sum(block, branch, self.shape.style.norm_position)
        return self._normed(x, norm, self.shape.style.norm == "layer") if norm else x

    def _linear(
        self, x: Affine, layer: Params, norm: Params | None = None, residual: Affine | None = None
    ) -> Affine:
        """Applies a norm if one is given, and then a linear layer.

        A compiler may make the `residual` one more term of the layer's sum, so it counts as one.
        """
        kernel, bias = layer["kernel"], layer.get("bias", 0)
        if norm is None:
            y, size = x.linear(kernel), x.size_F
        else:
            x = self._centred(x, self.shape.style.norm == "layer")
            factor = self._of_size(x, jax.lax.rsqrt)
            # The factor is one number, so it can wait until terms have cancelled in the layer.
            y = self.times_factor(x.linear(kernel * norm["scale"]), factor)
            size = self._normed_size(x, factor, norm)
            y = y.shifted(kernel @ norm["bias"] if "bias" in norm else 0)
        y, terms = y.shifted(bias), size @ abs(kernel).T + abs(bias)
        if residual is not None:
            y, terms = y + residual, terms + residual.size_F
        count = kernel.shape[1] - 1 + ("bias" in layer) + (residual is not None)
        error = error_of_sum(count, terms, y.size_F, self.unit)
        return y.widened(error + error_of(_AFTER_THE_FACTOR * bool(norm), terms, self.unit))

    def _normed(self, x: Affine, norm: Params, centres: bool) -> Affine:
        """Applies a norm that no linear layer follows at once."""
        x = self._centred(x, centres)
        factor = self._of_size(x, jax.lax.rsqrt)
        y = (x.linear(jnp.diag(norm["scale"])) * factor).shifted(norm.get("bias", 0))
        return y.widened(error_of(_AFTER_THE_FACTOR, self._normed_size(x, factor, norm), self.unit))

    def _centred(self, x: Affine, centres: bool) -> Affine:
        """Subtracts the features' mean, if the norm `centres`. Its error moves all alike."""
        if not centres:
            return x
        width, mean_size = x.centre_F.shape[-1], x.size_F.mean(axis=-1, keepdims=True)
        drift = error_of(width + rounding.DIVISION, mean_size, self.unit), jnp.ones((1, width))
        y = x.linear(jnp.eye(width) - 1 / width) + Affine(jnp.zeros(width), Box(None, (drift,)))
        return y.widened(error_of(1, x.size_F + mean_size, self.unit))

    def _of_size(self, x: Affine, root: Callable[[Any], jax.Array]) -> Affine:
        """Returns a norm's factor if `root` is rsqrt, or that factor's inverse if it is sqrt."""
        (squares, floor), epsilon = x.mean_square(), self.shape.style.norm_epsilon
        y = self.through(squares, lambda z: root(z + epsilon), None, floor)
        roundings = (x.centre_F.shape[-1] + rounding.DIVISION + 2) / 2 + rounding.RSQRT
        return y.widened(roundings * self.unit * y.size_F)

    def _normed_size(self, x: Affine, factor: Affine, norm: Params) -> jax.Array:
        """Bounds the sizes of a norm's outputs. Before its scale, none exceeds √width."""
        unscaled = jnp.minimum(x.size_F * factor.size_F, 1.01 * math.sqrt(x.centre_F.shape[-1]))
        size: jax.Array = unscaled * abs(norm["scale"]) + abs(norm.get("bias", 0))
        return size


def norm_after_sum(block: Params, branch: str, norm_position: str) -> Params | None:
    """Returns the weights of the norm that follows this branch's residual sum, if one does."""
    names = {"after": f"{branch}_norm", "both": f"{branch}_post_norm"}
    found: Params | None = block.get(names.get(norm_position, ""))
    return found
