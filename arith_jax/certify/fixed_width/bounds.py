"""Bounds the margins in one set of views from below, and chooses where to cut the set in two.

A head's output is Σ w·v / Σ w, which lies Σ w·(v - centre) / Σ w from any centre. Each term of
these sums belongs to one column, so their extremes are found exactly, over the carries.
Arrays whose name ends in `_by_choice` begin with a set's axes, Cx2x2xK.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from arith_jax.certify.affine import Affine, Slopes
from arith_jax.certify.fixed_width.sets import Sets, choices_of
from arith_jax.certify.fixed_width.tables import KeyTables
from arith_jax.certify.layers import Layers, Leads
from arith_jax.certify.rounding import Rounded
from arith_jax.runtime.backend import cpu_barrier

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


def bound(layers: Layers, tables: KeyTables, one: Sets) -> Bound:
    """Bounds one set, whose arrays lack the first axis."""
    allowed, place, query, right = map(jnp.asarray, one)
    keys = _keys(tables, allowed, place, query)
    axes_HxExE = keys.principal_axes()
    pulls, slack = keys.along(axes_HxExE)
    rising = jnp.concatenate([pulls + slack, keys.most_weights], axis=-1)
    falling = jnp.concatenate([slack - pulls, -keys.least_weights], axis=-1)
    highs, lows = jnp.split(_best(jnp.concatenate([rising, falling], axis=-1), allowed), 2, axis=-1)
    high, low = _largest_sum(highs), _largest_sum(lows)
    max_weight_Hx1, min_weight_Hx1 = high[:, -1:], -low[:, -1:]

    def largest_move(largest_pull: jax.Array) -> jax.Array:
        # Where all of a sum's weights underflow, its pull reads 0 though its head may be anywhere.
        # With this slack the move is then infinite, and the set is cut.
        largest_pull += _UNDERFLOW
        return largest_pull / jnp.where(largest_pull > 0, abs(min_weight_Hx1), max_weight_Hx1)

    # A box along the axes holds the heads' outputs. Its coordinates are the unknowns.
    up_HxE, down_HxE = largest_move(high[:, :-1]), largest_move(low[:, :-1])
    middle_HxE, radius_HxE = (up_HxE - down_HxE) / 2, abs(up_HxE + down_HxE) / 2 + 1e-100
    heads_F = (keys.centre_HxE + jnp.einsum("hea,ha->he", axes_HxExE, middle_HxE)).reshape(-1)
    edges_FxK = jax.scipy.linalg.block_diag(*(axes_HxExE * radius_HxE[:, None]))
    leads = _leads_in_box(layers, tables.stream(place, query), heads_F, edges_FxK.T, right)
    count = len(heads_F)
    lead = leads.undivided
    in_box_V = (lead.centre_F - lead.radius_F).at[right].set(jnp.inf)

    # The set fills few of the box's corners, so the linear part of a lead is bounded on the set.
    assert lead.slopes is not None
    rivals_R = jnp.argsort(in_box_V)[: min(_RIVALS, len(in_box_V) - 1)]
    slopes_RxHxE = (
        lead.slopes.matrix_KxF[:count].T[rivals_R].reshape(-1, *radius_HxE.shape) / radius_HxE
    )
    harms = jnp.add(*keys.along(-jnp.einsum("hea,rha->her", axes_HxExE, slopes_RxHxE)))
    harm_R = largest_move(_largest_sum(_best(harms, allowed))).sum(axis=0)
    at_centre_R = lead.centre_F[rivals_R] - (slopes_RxHxE * middle_HxE).sum(axis=(1, 2))
    rest_V = lead.remainder.radius_F + abs(lead.slopes.matrix_KxF[count:]).sum(axis=0)
    on_set_R = at_centre_R - harm_R - rest_V[rivals_R]
    worst_3xCxX = (harms[..., on_set_R.argmin()] / max_weight_Hx1[:, 0]).sum(axis=-1)

    # A column's spread is how far it moves the stream: by its pulls, or by changing the weight.
    output_DxHxE = layers.block(0)["attention"]["output"]["kernel"].reshape(-1, *radius_HxE.shape)
    gains_HxE = jnp.linalg.norm(jnp.einsum("dhe,hea->dha", output_DxHxE, axes_HxExE), axis=0)
    reach_Hx1 = (gains_HxE * jnp.maximum(abs(up_HxE), abs(down_HxE))).sum(axis=1, keepdims=True)
    gains = jnp.concatenate([gains_HxE, jnp.nan_to_num(reach_Hx1, nan=1e100, posinf=1e100)], axis=1)
    return Bound(
        leads.lows(in_box_V.at[rivals_R].max(on_set_R)).min(),
        _best_sum(_by_choice(worst_3xCxX), allowed, tables.base),
        *_cut(rising, allowed, highs, lows, gains / max_weight_Hx1),
    )


def _leads_in_box(
    layers: Layers, stream: Affine, heads_F: jax.Array, edges_KxF: jax.Array, right: jax.Array
) -> Leads:
    """Returns the leads over a box of the heads' outputs, whose edges are the first K unknowns.

    Each of the MLP's two first layers gets K + 1 more unknowns, for its product with the norm.
    """
    count = len(edges_KxF)
    firsts = iter([count, 2 * count + 1])

    def with_new_unknowns(slopes: Slopes, vector_F: jax.Array) -> Slopes:
        rows, first = jnp.vstack([slopes.matrix_KxF[:count], vector_F]), next(firsts)
        return Slopes(jnp.zeros_like(slopes.matrix_KxF).at[first : first + count + 1].set(rows))

    box = Affine(heads_F, slopes=Slopes(jnp.pad(edges_KxF, ((0, 2 * count + 2), (0, 0)))))
    layers = layers._replace(times_factor=lambda x, y: x.times_number(y, with_new_unknowns))
    return layers.leads(stream, box, right)


class _Keys(NamedTuple):
    """Holds one query's terms for each key. Each array but the first begins with 3xCxXxH."""

    centre_HxE: jax.Array
    """A typical output of each head in the set."""
    shares: jax.Array
    """The share of its column's allowed choices in which each digit occurs."""
    weights: jax.Array
    most_weights: jax.Array
    least_weights: jax.Array
    """The ends of the range within which rounding can put a weight."""
    offsets: Rounded
    """Each value less the centre."""

    def principal_axes(self) -> jax.Array:
        """Returns orthonormal axes for each head. Any would be safe, and these make a small box."""
        pulls = self.weights * self.offsets.value
        spread = pulls - (self.shares * pulls).sum(axis=2, keepdims=True)
        return jnp.linalg.eigh(jnp.einsum("ncxhe,ncxhf->hef", self.shares * spread, spread))[1]

    def along(self, directions_HxExR: jax.Array) -> tuple[jax.Array, jax.Array]:
        """Returns each key's pull along R directions, and the most that rounding adds to it."""
        offsets = jnp.einsum("...he,her->...hr", self.offsets.value, directions_HxExR)
        errors = jnp.einsum("...he,her->...hr", self.offsets.error, abs(directions_HxExR))
        slack = (self.most_weights - self.weights) * abs(offsets) + self.most_weights * errors
        return self.weights * offsets, slack


def _keys(tables: KeyTables, allowed: jax.Array, place: jax.Array, query: jax.Array) -> _Keys:
    """Returns the terms of the keys that occur in a set. The others weigh 0."""
    (scores, slack), values = tables.keys(place, query)
    has_digit = choices_of(tables.base)[0][..., None] == np.arange(tables.base)
    of_choices = allowed / allowed.sum(axis=(1, 2, 3), keepdims=True)
    shares_3xCxXx1 = jnp.einsum("ciok,ioknx->ncx", of_choices, has_digit * 1.0)[..., None]
    scores = jnp.where(shares_3xCxXx1 > 0, scores, -jnp.inf)
    scores -= scores.max(axis=(0, 1, 2))
    weights, most, least = (jnp.exp(scores + x)[..., None] for x in (0, slack, -slack))
    typical = shares_3xCxXx1[..., None] * weights
    centre_HxE = (typical * values.value).sum(axis=(0, 1, 2)) / typical.sum(axis=(0, 1, 2))
    offsets = Rounded(values.value - centre_HxE, values.error)
    return _Keys(centre_HxE, shares_3xCxXx1[..., None], weights, most, least, offsets)


def _by_choice(x_3xCxX: jax.Array) -> jax.Array:
    """Adds up the terms of each choice's three digits."""
    x_3xCxX, digits_2x2xKx3 = cpu_barrier(x_3xCxX), choices_of(x_3xCxX.shape[2])[0]
    a, b, answer = (x_3xCxX[n][:, digits_2x2xKx3[..., n]] for n in range(3))
    return a + b + answer


def _best(terms_3xCxX: jax.Array, allowed: jax.Array) -> jax.Array:
    """Returns the largest sum of a choice's terms in each column, by carry in and out."""
    # With the last axes as one, the maxima run in vector registers.
    terms_by_choice = _by_choice(terms_3xCxX.reshape(*terms_3xCxX.shape[:3], -1))
    best = terms_by_choice.max(axis=3, where=allowed[..., None], initial=-jnp.inf)
    return cpu_barrier(best).reshape(*best.shape[:3], *terms_3xCxX.shape[3:])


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
    terms_3xCxX: jax.Array,
    allowed: jax.Array,
    highs: jax.Array,
    lows: jax.Array,
    gains: jax.Array,
) -> tuple[jax.Array, jax.Array]:
    """Returns the column of widest spread, and its choices above the middle of its widest term."""
    high, low = highs.max(axis=(1, 2)), -lows.max(axis=(1, 2))
    spreads_CxF = ((high - low) * gains).reshape(len(high), -1)
    column = jnp.where(allowed.sum(axis=(1, 2, 3)) > 1, spreads_CxF.sum(axis=1), -1).argmax()
    above = _by_choice(terms_3xCxX[:, column, None])[0] > (high[column] + low[column]) / 2
    return column, above.reshape(*allowed.shape[1:], -1)[..., spreads_CxF[column].argmax()]
