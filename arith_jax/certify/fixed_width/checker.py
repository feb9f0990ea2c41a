"""Bounds the margins of single views and of sets of views, for one adder."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from arith_jax.certify.findings import finite_or_lowest
from arith_jax.certify.fixed_width.bounds import Bound, bound
from arith_jax.certify.fixed_width.sets import Sets
from arith_jax.certify.fixed_width.tables import KeyTables, tables_of
from arith_jax.certify.fixed_width.text import CONSTANT, FixedText
from arith_jax.certify.layers import Layers, Leads
from arith_jax.certify.programs import Programs
from arith_jax.inference.answerer import Model
from arith_jax.runtime import tuning


class Checker:
    """Computes bounds from any thread. In each method, one rounding errs by up to `unit`."""

    def __init__(self, model: Model, text: FixedText) -> None:
        self._experiment, self._text, self._programs = model.experiment, text, Programs(model)
        self._tables = functools.cache(functools.partial(self._programs.run, self._tabulate))
        shape = model.experiment.shape
        numbers = 2 * text.base**2 * text.columns * shape.heads * (shape.head_width + 1)
        self._sets_at_once = int(np.clip(tuning.NUMBERS_IN_SETS // numbers, 1, tuning.SETS_AT_ONCE))

    def margins(self, views_NxS: np.ndarray, unit: float) -> np.ndarray:
        """Returns a bound below each view's margin."""
        given = unit, self._tables(unit), tuning.SUMS_AT_ONCE, views_NxS.astype(np.int32)
        return finite_or_lowest(self._programs.map(self._margin, *given))

    def bounds(self, sets: Sets, unit: float) -> Bound:
        """Returns each set's `Bound`."""
        given = unit, self._tables(unit), self._sets_at_once, *sets
        found: Bound = self._programs.map(self._bound, *given)
        return found._replace(margin=finite_or_lowest(found.margin))

    def _tabulate(self, layers: Layers) -> KeyTables:
        return tables_of(layers, self._experiment, self._text)

    def _margin(self, layers: Layers, tables: KeyTables, view_S: jax.Array) -> jax.Array:
        return leads_in(layers, tables, self._text, view_S).lows().min()

    def _bound(self, layers: Layers, tables: KeyTables, *one: Any) -> Bound:
        return bound(layers, tables, Sets(*one))


def leads_in(layers: Layers, tables: KeyTables, text: FixedText, view_S: jax.Array) -> Leads:
    """Returns the right token's leads in one view."""
    place, digits_S = view_S[0], view_S[1:]
    read, written = (jnp.asarray(text.sources_L)[text.prompt + place + x] for x in (-1, 0))
    query = jnp.where(read == CONSTANT, 0, digits_S[read])
    constant = jnp.asarray(text.constants_L)[text.prompt + place]
    right = jnp.where(written == CONSTANT, constant, jnp.asarray(text.ids_X)[digits_S[written]])
    heads = tables.heads(place, query, digits_S.reshape(3, -1))
    return layers.leads(tables.stream(place, query), heads, right)
