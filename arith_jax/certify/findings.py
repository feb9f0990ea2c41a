"""What a search has found in the views that it has settled."""

import json
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from arith_jax.certify.rounding import EXACT, FLOAT32

View = tuple[int, ...]
"""A view, as the row of integers that its kind of proof gives it."""
Margins = Callable[[np.ndarray, float], np.ndarray]
"""A function that takes views and the error of one rounding, and bounds each margin from below."""

_KEPT_VIEWS = 64
_WANTED_BOUND = 0.5


class Closest(NamedTuple):
    """Describes the view that is nearest to failing, among those that were run one by one."""

    bound: float = math.inf
    """The view's margin, less the most that float32's rounding can take from that margin."""
    margin: float = math.inf
    view: View = ()


class Findings(NamedTuple):
    """Holds the counts, margins and doubts that were found in some views."""

    views: int = 0
    run: int = 0
    """How many of the views were run one by one, and not settled in bulk."""
    least_margin: float = math.inf
    """The smallest margin that was seen in exact arithmetic."""
    least_bound: float = math.inf
    """No view that is settled has a smaller margin."""
    rounded: bool = True
    """Whether every view was shown to be right in float32, and not only in exact arithmetic."""
    closest: Closest = Closest()
    close_calls: tuple[View, ...] = ()
    """Some views that are right in exact arithmetic, but that rounding might overturn."""
    doubts: tuple[View, ...] = ()
    """Some views in which the right token does not lead, even in exact arithmetic."""

    @property
    def unit(self) -> float:
        """Returns the rounding under which the search goes on. After a close call, that is none."""
        return FLOAT32 if self.rounded else EXACT

    @property
    def enough(self) -> float:
        """Returns the bound that settles a set. Any above 0 would do, but would say little."""
        least = self.closest.bound if self.rounded else self.least_margin
        return float(np.clip(least / 2, 0, _WANTED_BOUND))

    def joined(self, other: "Findings") -> "Findings":
        return Findings(
            self.views + other.views,
            self.run + other.run,
            min(self.least_margin, other.least_margin),
            min(self.least_bound, other.least_bound),
            self.rounded and other.rounded,
            min(self.closest, other.closest),
            (self.close_calls + other.close_calls)[:_KEPT_VIEWS],
            (self.doubts + other.doubts)[:_KEPT_VIEWS],
        )

    @classmethod
    def from_json(cls, text: str) -> "Findings":
        """Reads what `json.dumps` made of findings."""
        *numbers, (bound, margin, view), close_calls, doubts = json.loads(text)
        return cls(*numbers)._replace(
            closest=Closest(bound, margin, tuple(view)),
            close_calls=tuple(map(tuple, close_calls)),
            doubts=tuple(map(tuple, doubts)),
        )


def in_bulk(views: int, bounds_N: np.ndarray, unit: float) -> Findings:
    """Returns the findings for so many views, which these bounds have settled."""
    least = float(bounds_N.min(initial=math.inf))
    return Findings(views, least_bound=least, rounded=unit == FLOAT32)


def one_by_one(margins: Margins, views_NxS: np.ndarray, unit: float) -> Findings:
    """Bounds each view's margin, and looks again without rounding at those nearest to failing."""
    if not len(views_NxS):
        return Findings()
    bounds_N = margins(views_NxS, unit)
    order = np.argsort(bounds_N)
    near = order[: max((bounds_N <= 0).sum(), _KEPT_VIEWS)]
    views, bounds = views_NxS[near], bounds_N[near]
    exact = margins(views, EXACT) if unit == FLOAT32 else bounds
    bounds_N[near] = np.where(bounds > 0, bounds, exact)

    def some(chosen: np.ndarray) -> tuple[View, ...]:
        spread = views[chosen][:: max(chosen.sum() // _KEPT_VIEWS, 1)]
        return tuple(map(tuple, spread[:_KEPT_VIEWS].tolist()))

    closest = Closest(float(bounds[0]), float(exact[0]), tuple(views[0].tolist()))
    return Findings(
        len(views_NxS),
        len(views_NxS),
        float(exact.min()),
        float(bounds_N.min()),
        unit == FLOAT32 and bool(bounds[0] > 0),
        closest if unit == FLOAT32 else Closest(),
        some((bounds <= 0) & (exact > 0)),
        some(exact <= 0),
    )


def margins_of(logits: jax.Array, right: jax.Array) -> jax.Array:
    """Returns the right token's logit less the largest other, or -inf if any is not finite."""
    is_right = jax.nn.one_hot(right, len(logits), dtype=bool, axis=0)
    others = jnp.where(is_right, -jnp.inf, logits).max(axis=0)
    margins = jnp.where(is_right, logits, 0).sum(axis=0) - others
    return jnp.where(jnp.isfinite(logits).all(axis=0), margins, -jnp.inf)


def finite_or_lowest(margins: Any) -> Any:
    """Replaces each bound that overflowed or is NaN by -inf, which proves nothing."""
    return np.where(np.isfinite(margins), margins, -np.inf)
