"""FIRE (Li et al. 2023): the bias is MLP(ψ(i - j) / ψ(max(i, L))), with ψ(x) = log(|cx| + 1)."""

import jax
import jax.numpy as jnp
from flax import linen as nn

from arith_jax.nn.layers import Dense
from arith_jax.positions.base import PositionScheme, Site

_HIDDEN = 32
_FIRST_C = 0.1
_FIRST_L = 32.0  # The authors' 512 suits text. Here no training sequence would reach it.


class Fire(PositionScheme):
    """Learns a bias from distance, with an MLP, c and L for each layer."""

    @nn.compact
    def score(self, site: Site, queries_HxExQxB: jax.Array, keys_HxExKxB: jax.Array) -> jax.Array:
        name = f"{site.kind}_{site.layer}"
        c = self.param(f"{name}_c", nn.initializers.constant(_FIRST_C), ())
        threshold = abs(_FIRST_L * self.param(f"{name}_l", nn.initializers.ones, ()))

        def psi(x: jax.Array) -> jax.Array:
            return jnp.log1p(abs(c * x))

        # An encoder looks both ways: the distance keeps its sign, and i is the last position.
        encoder = site.kind == "encoder"
        i = site.key_ids_KxB.max(axis=0, keepdims=True) if encoder else site.query_ids_QxB
        distances = site.distances_QxK[..., None].astype(jnp.float32)
        reach = psi(jnp.maximum(i.astype(jnp.float32), threshold))[:, None] + 1e-6
        inputs_QxKxB = jnp.sign(distances) * psi(distances) / reach

        # At the usual small scale, an MLP of one input starts flat and stays so for long.
        weights, biases = self.param(f"{name}_up", nn.initializers.normal(1.0), (2, _HIDDEN))
        hidden = nn.relu(weights[:, None, None, None] * inputs_QxKxB + biases[:, None, None, None])
        down = Dense(self.shape.heads, _HIDDEN**-0.5, use_bias=False, name=f"{name}_down")
        return down(hidden)
