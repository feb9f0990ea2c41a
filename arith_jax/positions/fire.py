"""FIRE (Li et al. 2023): the bias is MLP(ψ(i - j) / ψ(max(i, L))), with ψ(x) = log(|cx| + 1)."""

import jax
import jax.numpy as jnp
from flax import linen as nn

from arith_jax.nn.layers import Dense
from arith_jax.positions.base import Locator, PositionScheme, Site

_HIDDEN = 32
EPSILON = 1e-6
_FIRST_C = 0.1
FIRST_L = 32.0  # The authors' 512 suits text. Here no training sequence would reach it.


class Fire(PositionScheme):
    """Learns a bias from distance, with an MLP, c and L for each layer."""

    has_tables = True

    @nn.compact
    def score(self, site: Site, queries_HxExQxB: jax.Array, keys_HxExKxB: jax.Array) -> jax.Array:
        name = f"{site.kind}_{site.layer}"
        if site.kind == "encoder":  # It looks both ways, so i is the last position.
            i_1xB = site.key_ids_KxB.max(axis=0, keepdims=True)
            return self._bias(name, i_1xB[:, None], site.distances_QxK[..., None])
        if not self.keeps(name) or type(self.locator()) is not Locator:
            return self._bias(name, site.query_ids_QxB[:, None], site.distances_QxK[..., None])
        # Ids count the tokens, so one table by the query's id and the key's serves every example.
        ids = jnp.arange(keys_HxExKxB.shape[2])
        table = self.once(name, lambda: self._bias(name, ids[:, None], ids[:, None] - ids))

        def of_example(query_ids_Q: jax.Array, key_ids_K: jax.Array) -> jax.Array:
            return table[:, query_ids_Q].mT[:, key_ids_K]

        return jax.vmap(of_example, 1)(site.query_ids_QxB, site.key_ids_KxB).transpose(1, 3, 2, 0)

    @nn.nowrap
    def _bias(self, name: str, i: jax.Array, distances: jax.Array) -> jax.Array:
        """Returns each head's bias, along a new first axis. A distance keeps its sign."""
        c = self.param(f"{name}_c", nn.initializers.constant(_FIRST_C), ())
        threshold = abs(FIRST_L * self.param(f"{name}_l", nn.initializers.ones, ()))

        def psi(x: jax.Array) -> jax.Array:
            return jnp.log1p(abs(c * x))

        reach = psi(jnp.maximum(i.astype(jnp.float32), threshold)) + EPSILON
        inputs = jnp.sign(distances) * psi(distances.astype(jnp.float32)) / reach

        # At the usual small scale, an MLP of one input starts flat and stays so for long.
        up = self.param(f"{name}_up", nn.initializers.normal(1.0), (2, _HIDDEN))
        weights, biases = up.reshape(2, _HIDDEN, *[1] * inputs.ndim)
        down = Dense(self.shape.heads, _HIDDEN**-0.5, use_bias=False, name=f"{name}_down")
        return down(nn.relu(weights * inputs + biases))
