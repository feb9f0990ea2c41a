"""One round of `repair`'s training: L-BFGS on the leads that remain after the worst rounding."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from scipy import optimize

from arith_jax.certify.affine import Affine
from arith_jax.certify.fixed_width.checker import leads_in
from arith_jax.certify.fixed_width.tables import tables_of
from arith_jax.certify.fixed_width.text import FixedText
from arith_jax.certify.layers import Layers
from arith_jax.certify.programs import Programs
from arith_jax.certify.rounding import FLOAT32
from arith_jax.evals.loaded_model import LoadedModel
from arith_jax.types import Params

_VIEWS = 3_072
"""How many of the pool's first views a round trains on."""
_EVALUATIONS = 50
_WANTED_LEAD = 1.0
"""The loss ignores views that lead by more. Pushing those too would move the weights further than
needed, and break sums that were right."""


def improved(loaded: LoadedModel, text: FixedText, pool_NxS: np.ndarray) -> Params:
    """Returns weights with wider margins on the first views of a pool.

    The loss is of the proof's own bound. So it can fall by a larger lead, or by less rounding.
    """
    programs, views = Programs(loaded), pool_NxS[np.arange(_VIEWS) % len(pool_NxS)]

    def loss(layers: Layers, moves_W: jax.Array, views_NxS: jax.Array) -> jax.Array:
        layers = layers._replace(params=_moved(layers.params, moves_W), through=Affine.on_tangent)
        tables = tables_of(layers, loaded.experiment, text)
        leads_NxV = jax.vmap(lambda view: leads_in(layers, tables, text, view).lows())(views_NxS)
        return jnp.log1p((jax.nn.relu(_WANTED_LEAD - leads_NxV) ** 2).sum())

    def with_gradient(*given: Any) -> Any:
        return jax.value_and_grad(loss, argnums=1)(*given)

    def objective(moves_W: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = programs.run(with_gradient, FLOAT32, moves_W, views.astype(np.int32))
        # A step so long that the bound is lost must look bad, and not end the search.
        return min(np.nan_to_num(value, nan=np.inf), 1e3), np.nan_to_num(
            gradient, posinf=0, neginf=0
        )

    start_W = np.zeros(sum(x.size for x in jax.tree.leaves(loaded.params)))
    limits = {"maxfun": _EVALUATIONS, "maxcor": 30}
    found = optimize.minimize(objective, start_W, jac=True, method="L-BFGS-B", options=limits)
    return jax.tree.map(np.float32, _moved(jax.tree.map(np.asarray, loaded.params), found.x))


def _moved(params: Params, moves_W: Any) -> Params:
    """Moves each weight in proportion to its size, since a tiny adder's weights differ widely."""
    leaves, form = jax.tree.flatten(params)
    ends = np.cumsum([x.size for x in leaves])
    moved = (
        x + moves_W[end - x.size : end].reshape(x.shape) * (abs(x) + abs(x).mean() / 10) / 100
        for x, end in zip(leaves, ends, strict=True)
    )
    return jax.tree.unflatten(form, moved)
