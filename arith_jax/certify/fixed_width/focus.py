"""A round of `repair`'s training that makes a slow proof short, by narrowing the attention.

A digit of a sum follows from its own column and the column below, whose answer shows the carry. A
trained head often listens faintly to the other columns too. The prover must then cut its sets at
each of those columns, which multiplies its work. This training penalises that faint listening.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from arith_jax.certify.affine import Affine
from arith_jax.certify.fixed_width.tables import KeyTables, tables_of
from arith_jax.certify.fixed_width.text import FixedText, random_sums
from arith_jax.certify.layers import Layers
from arith_jax.certify.programs import Programs
from arith_jax.evals.loaded_model import LoadedModel
from arith_jax.inference.inspection import forced_logits
from arith_jax.types import Params

_STEPS, _SUMS_IN_A_STEP = 1_500, 64
_RATE = 0.01
"""Adam's highest learning rate, as a share of the typical weight in each array."""
_WANTED_LEAD = 8.0
_PENALTY = 10.0
"""The weight of the stray columns' pull in the loss, beside the leads that fall short."""
_NEEDED_COLUMNS = 2


def focused(loaded: LoadedModel, text: FixedText) -> Params:
    """Returns weights that are trained on hard sums, and to read only two columns at each place."""
    experiment, rng = loaded.experiment, np.random.RandomState(loaded.step)
    sums = random_sums(rng, text.base, text.columns, _STEPS * _SUMS_IN_A_STEP)
    tokens_SxLxB = text.tokens(sums).reshape(_STEPS, _SUMS_IN_A_STEP, -1).swapaxes(1, 2)

    def loss(params: Params, layers: Layers, tokens_LxB: jax.Array) -> jax.Array:
        prompts, targets = jnp.split(tokens_LxB, [text.prompt])
        narrow = optax.tree.cast(params, jnp.float32)
        logits_VxTxB = forced_logits(experiment.model(), narrow, prompts, targets)
        is_right = jax.nn.one_hot(targets, len(logits_VxTxB), dtype=bool, axis=0)
        leads_VxTxB = logits_VxTxB.sum(axis=0, where=is_right) - logits_VxTxB
        shortfall = jax.nn.softplus(_WANTED_LEAD - leads_VxTxB).sum(axis=0, where=~is_right).mean()
        layers = layers._replace(params=params, through=Affine.on_tangent)
        stray = _stray_pulls(layers, tables_of(layers, experiment, text))
        return shortfall + _PENALTY * jnp.log1p(stray).mean()

    def train(layers: Layers, tokens_SxLxB: jax.Array) -> Params:
        optimizer = optax.chain(
            optax.zero_nans(),
            optax.scale_by_adam(b2=0.99),
            optax.scale_by_param_block_rms(),
            optax.scale_by_learning_rate(optax.warmup_cosine_decay_schedule(0, _RATE, 30, _STEPS)),
        )

        def step(last: tuple[Params, Any], tokens_LxB: jax.Array) -> tuple[Any, None]:
            params, state = last
            gradient = jax.grad(loss)(params, layers, tokens_LxB)
            updates, state = optimizer.update(gradient, state, params)
            return (optax.apply_updates(params, updates), state), None

        first = layers.params, optimizer.init(layers.params)
        return jax.lax.scan(step, first, tokens_SxLxB)[0][0]

    return jax.tree.map(np.float32, Programs(loaded).run(train, 0.0, tokens_SxLxB))


def _stray_pulls(layers: Layers, tables: KeyTables) -> jax.Array:
    """Returns for each place and query digit how far the stray columns can move the stream.

    The stray columns are all but the two that move it most. The move is relative to the stream's
    size, since the norms that follow would undo any scaling.
    """
    output_DxF = layers.block(0)["attention"]["output"]["kernel"]

    def of_a_query(place: jax.Array, query: jax.Array) -> jax.Array:
        (scores_3xCxXxH, _), (values_3xCxXxHxE, _) = tables.keys(place, query)
        weights = jnp.exp(scores_3xCxXxH - jax.lax.stop_gradient(scores_3xCxXxH.max((0, 1, 2))))
        shares = weights / weights.sum(axis=(0, 1, 2))
        centre_HxE = (shares[..., None] * values_3xCxXxHxE).sum(axis=(0, 1, 2))
        pulls = weights[..., None] * (values_3xCxXxHxE - centre_HxE)
        pulls -= pulls.mean(axis=2, keepdims=True)
        output_DxHxE = output_DxF.reshape(-1, *centre_HxE.shape)
        gram_HxExE = jnp.einsum("dhe,dhf->hef", output_DxHxE, output_DxHxE)
        squares_3xCxH = jnp.einsum("ncxhe,hef,ncxhf->nch", pulls, gram_HxExE, pulls) / tables.base
        # The prover divides by a head's least total weight, so the same divisor counts here.
        least_H = weights.min(axis=2).sum(axis=(0, 1)) + 1e-6
        moves_C = (jnp.sqrt(squares_3xCxH + 1e-20) / least_H).sum(axis=(0, 2))
        stream_D = tables.stream(place, query).centre_F + output_DxF @ centre_HxE.ravel()
        return jnp.sort(moves_C)[:-_NEEDED_COLUMNS].sum() / jnp.linalg.norm(stream_D)

    return jax.vmap(of_a_query)(*np.indices(tables.stream_TxXxD.value.shape[:2]).reshape(2, -1))
