"""The model from its attention's output to the right token's leads, in affine arithmetic.

It repeats `Block` and `Transformer.unembed`. Each proof first holds it to the model on a sample.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from arith_jax.certify.affine import Affine
from arith_jax.certify.any_length.bounds import TURNING_POINTS
from arith_jax.nn.layers import ACTIVATIONS
from arith_jax.nn.shapes import ModelShape
from arith_jax.types import Params


class Tail(NamedTuple):
    """Applies all of a one-layer model that comes after its heads."""

    shape: ModelShape
    params: Params

    def output(self) -> jax.Array:
        """Returns the matrix that adds the heads' outputs to the stream, DxHxE."""
        kernel: jax.Array = self.params["block_0"]["attention"]["output"]["kernel"]
        return kernel.reshape(self.shape.width, self.shape.heads, -1)

    def leads(self, stream_D: jax.Array, heads: Affine, right: jax.Array) -> Affine:
        """Returns the right token's logit less each token's, given the heads' joined outputs."""
        params, block, style = self.params, self.params["block_0"], self.shape.style
        x = self._linear(heads, block["attention"]["output"]).shifted(stream_D)
        x = self._after_sum(x, "attention")
        norm = None if style.norm_position == "after" else block.get("mlp_norm")
        hidden = self._linear(x, block["mlp_up"], norm)
        hidden = hidden.through(ACTIVATIONS[style.activation], TURNING_POINTS[style.activation])
        if style.gated:
            hidden *= self._linear(x, block["mlp_gate"], norm)
        x = self._after_sum(x + self._linear(hidden, block["mlp_down"]), "mlp")
        head_VxD = params["tokens"]["rows"] if style.tied_head else params["head"]["kernel"]
        return self._linear(x, {"kernel": head_VxD[right] - head_VxD}, params.get("final_norm"))

    def margin(self, stream_D: jax.Array, heads_F: jax.Array, right: jax.Array) -> jax.Array:
        """Returns the right token's smallest lead, for one output of the heads."""
        point = Affine(heads_F, jnp.zeros((len(heads_F), 0)), jnp.zeros_like(heads_F))
        return self.leads(stream_D, point, right).centre_F.at[right].set(jnp.inf).min()

    def _after_sum(self, x: Affine, branch: str) -> Affine:
        """Applies the norm that follows this branch's residual sum, if one does."""
        names = {"after": f"{branch}_norm", "both": f"{branch}_post_norm"}
        norm = self.params["block_0"].get(names.get(self.shape.style.norm_position))
        return self._linear(x, {"kernel": jnp.eye(self.shape.width)}, norm) if norm else x

    def _linear(self, x: Affine, layer: Params, norm: Params | None = None) -> Affine:
        """Applies a norm, if one is given, and then a linear layer."""
        kernel, bias, width = layer["kernel"], layer.get("bias", 0), self.shape.width
        if norm is None:
            return x.linear(kernel).shifted(bias)
        centring = jnp.eye(width) - (self.shape.style.norm == "layer") / width
        factor = x.linear(centring).inverse_size(self.shape.style.norm_epsilon)
        # The factor is one number, so it can wait until terms have cancelled in the layer.
        y = x.linear(kernel * norm["scale"] @ centring) * factor
        return y.shifted(bias + kernel @ norm.get("bias", jnp.zeros(width)))
