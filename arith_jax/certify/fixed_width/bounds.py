"""Bounds the margins in one set of views from below, and chooses where to cut the set in two.

A head's output is Σ w·v / Σ w, which lies Σ w·(v - centre) / Σ w from any centre. Each term of
these sums belongs to one column, so their extremes are found exactly, over the carries.
Arrays whose name ends in `_by_choice` begin with a set's axes, Cx2x2xK.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from arith_jax.certify.affine import Affine
from arith_jax.certify.fixed_width.sets import Sets, choices_of
from arith_jax.certify.fixed_width.tables import KeyTables
from arith_jax.certify.fixed_width.tail import Tail

_RIVALS = 3
"""How many wrong tokens get a bound from the set itself. The others' comes from a box round it."""
_UNDERFLOW = 1e-250
"""An upper bound on Σ w·(v - centre) over the attention weights w that float64 rounds to 0."""


class Bound(NamedTuple):
    """Holds what was found out about one set, or with a first axis more, about several."""

    margin: jax.Array
    """No view in the set has a smaller one. It may be NaN, which proves nothing."""
    suspect_3xC: jax.Array
    """The digits of the sum that has the smallest margin, if the model is linear on the set."""
    column: jax.Array
    """The column at which to cut the set: the one that moves the heads' outputs most."""
    half_2x2xK: jax.Array
    """True for that column's choices that go into one half when the set is cut in two."""


def bound(tail: Tail, tables: KeyTables, one: Sets) -> Bound:
    """Bounds one set, whose arrays lack the first axis."""
    allowed, place, query, right = map(jnp.asarray, one)
    centre_HxE, weights_by_choice, pulls_by_choice = _terms(tables, allowed, place, query)
    axes_HxExE = _principal_axes(pulls_by_choice, allowed)
    pulls_by_choice = jnp.einsum("...he,hea->...ha", pulls_by_choice, axes_HxExE)
    terms_by_choice = jnp.concatenate([pulls_by_choice, weights_by_choice[..., None]], axis=-1)
    highs, lows = _best(terms_by_choice, allowed), _best(-terms_by_choice, allowed)
    high, low = _largest_sum(highs), _largest_sum(lows)
    max_weight_Hx1, min_weight_Hx1 = high[:, -1:], -low[:, -1:]

    def largest_move(largest_pull: jax.Array) -> jax.Array:
        # Where all of a sum's weights underflow, its pull reads 0 though its head may be anywhere.
        # With this slack the move is then infinite, and the set is cut.
        largest_pull += _UNDERFLOW
        return largest_pull / jnp.where(largest_pull > 0, min_weight_Hx1, max_weight_Hx1)

    # A box along the axes holds the heads' outputs. Its coordinates are the unknowns.
    up_HxE, down_HxE = largest_move(high[:, :-1]), largest_move(low[:, :-1])
    middle_HxE, radius_HxE = (up_HxE - down_HxE) / 2, (up_HxE + down_HxE) / 2 + 1e-12
    heads_F = (centre_HxE + jnp.einsum("hea,ha->he", axes_HxExE, middle_HxE)).reshape(-1)
    edges_FxF = jax.scipy.linalg.block_diag(*(axes_HxExE * radius_HxE[:, None]))
    box = Affine(heads_F, edges_FxF, jnp.zeros_like(heads_F))
    leads = tail.leads(tables.stream_TxXxD[place, query], box, right)
    in_box_V = (leads.centre_F - leads.radius_F).at[right].set(jnp.inf)

    # The set fills few of the box's corners, so the linear part of a lead is bounded on the set.
    rivals_R = jnp.argsort(in_box_V)[: min(_RIVALS, len(in_box_V) - 1)]
    slopes_RxHxE = leads.slopes_FxK[rivals_R].reshape(-1, *radius_HxE.shape) / radius_HxE
    harms_by_choice = -jnp.einsum("...he,rhe->...hr", pulls_by_choice, slopes_RxHxE)
    harm_R = largest_move(_largest_sum(_best(harms_by_choice, allowed))).sum(axis=0)
    at_centre_R = leads.centre_F[rivals_R] - (slopes_RxHxE * middle_HxE).sum(axis=(1, 2))
    on_set_R = at_centre_R - harm_R - leads.remainder_F[rivals_R]
    worst_by_choice = (harms_by_choice[..., on_set_R.argmin()] / max_weight_Hx1[:, 0]).sum(axis=-1)

    # A column's spread is how far it moves the stream: by its pulls, or by changing the weight.
    gains_HxE = jnp.linalg.norm(jnp.einsum("dhe,hea->dha", tail.output(), axes_HxExE), axis=0)
    reach_Hx1 = (gains_HxE * jnp.maximum(abs(up_HxE), abs(down_HxE))).sum(axis=1, keepdims=True)
    gains = jnp.concatenate([gains_HxE, jnp.nan_to_num(reach_Hx1, nan=1e100, posinf=1e100)], axis=1)
    return Bound(
        in_box_V.at[rivals_R].max(on_set_R).min(),
        _best_sum(worst_by_choice, allowed, tables.base),
        *_cut(terms_by_choice, allowed, highs, lows, gains / max_weight_Hx1),
    )


def _terms(
    tables: KeyTables, allowed: jax.Array, place: jax.Array, query: jax.Array
) -> tuple[jax.Array, jax.Array, jax.Array]:
    """Returns a typical output of each head, and for each choice Σ w and Σ w·(v - that output)."""
    digits_2x2xKx3 = choices_of(tables.base)[0]
    scores, values = tables.keys(place, query)
    has_digit = digits_2x2xKx3[..., None] == np.arange(tables.base)
    shares_3xCxXx1 = jnp.einsum("ciok,ioknx->ncx", _shares(allowed), has_digit * 1.0)[..., None]
    scores = jnp.where(shares_3xCxXx1 > 0, scores, -jnp.inf)
    weights = jnp.exp(scores - scores.max(axis=(0, 1, 2)))
    typical = (shares_3xCxXx1 * weights)[..., None]
    centre_HxE = (typical * values).sum(axis=(0, 1, 2)) / typical.sum(axis=(0, 1, 2))

    def by_choice(x_3xCxX: jax.Array) -> jax.Array:
        a, b, answer = (x_3xCxX[n][:, digits_2x2xKx3[..., n]] for n in range(3))
        return a + b + answer

    return centre_HxE, by_choice(weights), by_choice(weights[..., None] * (values - centre_HxE))


def _shares(allowed: jax.Array) -> jax.Array:
    return allowed / allowed.sum(axis=(1, 2, 3), keepdims=True)


def _principal_axes(pulls_by_choice: jax.Array, allowed: jax.Array) -> jax.Array:
    """Returns orthonormal axes for each head. Any would be safe, and these make a small box."""
    shares = _shares(allowed)[..., None, None]
    offsets = pulls_by_choice - (shares * pulls_by_choice).sum(axis=(1, 2, 3), keepdims=True)
    return jnp.linalg.eigh(jnp.einsum("ciokhe,ciokhf->hef", shares * offsets, offsets))[1]


def _best(terms_by_choice: jax.Array, allowed: jax.Array) -> jax.Array:
    """Returns the largest allowed term of each column, by carry in and out."""
    return terms_by_choice.max(axis=3, where=allowed[..., None, None], initial=-jnp.inf)


def _largest_sum(best_Cx2x2: jax.Array) -> jax.Array:
    """Returns the largest sum of one term from each column, among those whose carries fit."""

    def with_column(by_carry: jax.Array, column: jax.Array) -> tuple[jax.Array, None]:
        return (by_carry[:, None] + column).max(axis=0), None

    return jax.lax.scan(with_column, best_Cx2x2[0, 0], best_Cx2x2[1:])[0][0]


def _best_sum(terms_by_choice: jax.Array, allowed: jax.Array, base: int) -> jax.Array:
    """Returns the digits (3xC) of the sum whose terms add up to most."""
    terms = jnp.where(allowed, jnp.clip(jnp.nan_to_num(terms_by_choice), -1e100, 1e100), -jnp.inf)

    def downwards(above_2: jax.Array, column_2x2: jax.Array) -> tuple[jax.Array, jax.Array]:
        return (column_2x2 + above_2).max(axis=1), (column_2x2 + above_2).argmax(axis=1)

    def upwards(carry: jax.Array, column: tuple[jax.Array, ...]) -> tuple[jax.Array, jax.Array]:
        out = column[0][carry]
        return out, jnp.asarray(choices_of(base)[0])[carry, out, column[1][carry, out]]

    _, outs_Cx2 = jax.lax.scan(downwards, jnp.zeros(2), terms.max(axis=3), reverse=True)
    return jax.lax.scan(upwards, jnp.zeros((), int), (outs_Cx2, terms.argmax(axis=3)))[1].T


def _cut(
    terms_by_choice: jax.Array,
    allowed: jax.Array,
    highs: jax.Array,
    lows: jax.Array,
    gains: jax.Array,
) -> tuple[jax.Array, jax.Array]:
    """Returns the column of widest spread, and its choices above the middle of its widest term."""
    high, low = highs.max(axis=(1, 2)), -lows.max(axis=(1, 2))
    spreads_CxF = ((high - low) * gains).reshape(len(high), -1)
    column = jnp.where(allowed.sum(axis=(1, 2, 3)) > 1, spreads_CxF.sum(axis=1), -1).argmax()
    above = terms_by_choice[column] > (high[column] + low[column]) / 2
    return column, above.reshape(*allowed.shape[1:], -1)[..., spreads_CxF[column].argmax()]
