"""How far float32 can stray from exact arithmetic in one operation, and in attention's average.

These constants are all that the proofs assume about the hardware, beyond IEEE 754's rounding of
each sum and product. They count in units of one rounding, and tests measure XLA's functions against
them. No order of summation is assumed, and a fused multiply-add only rounds less.
"""

from typing import Any, NamedTuple

FLOAT32 = 2.0**-24 * 1.01
"""The relative error of one rounding. The extra hundredth covers the errors' products with one
another, in chains of up to 160,000 roundings."""
EXACT = 2.0**-48
"""The error that is allowed for one operation in the verdict in exact arithmetic. It is 32 times
the rounding of the proof's own float64."""

DIVISION, RSQRT, LOG1P, EXP = 5, 8, 8, 8
"""The largest relative error of each of these functions, in units of one rounding. The error of
exp(x) may be larger by 2|x| units."""
SINE = 4
"""The largest absolute error of a sine or a cosine."""
ACTIVATION = 8
"""The largest error of an activation function, relative to its argument."""

LARGEST = 1e17
"""`magnitudes.py` holds every weight and activation below this, so that no square overflows."""
_FLUSHED = 1e-12
"""A number below 1.2e-38 may be flushed to 0, and then multiplied by one of up to `LARGEST`. This
much more in an operation's size covers that loss."""
HIDDEN = -1e100
"""The score of a hidden key. It weighs 0 as -inf would, but makes no NaN in a product."""
_LONGEST_FALL = 88
"""The exponential of a number further below 0 is flushed, so its relative error does not matter."""


def error_of(roundings: Any, size: Any, unit: Any) -> Any:
    """Bounds the error that so many roundings make in a number of at most this size."""
    return roundings * unit * (size + _FLUSHED)


def error_of_sum(count: int, terms: Any, result: Any, unit: Any) -> Any:
    """Bounds the error of a sum of `count` rounded products, added in any order.

    `terms` is the sum of the products' sizes. No partial sum exceeds all the positive products
    together, or all the negative ones, and the larger of these two is (terms + |result|) / 2.
    """
    return error_of(1, terms, unit) + error_of(count, (terms + result) / 2, unit)


class Rounded(NamedTuple):
    """Holds numbers, with a bound on how far from each the model's own float32 number can lie."""

    value: Any
    error: Any

    @property
    def size(self) -> Any:
        """Returns the largest absolute value that the float32 number can have."""
        return abs(self.value) + self.error

    def at(self, index: Any) -> "Rounded":
        """Indexes the numbers and their errors alike."""
        return Rounded(self.value[index], self.error[index])

    def hidden_unless(self, visible: Any) -> "Rounded":
        """Gives each hidden key a score that weighs nothing."""
        xp = self.value.__array_namespace__()
        return Rounded(xp.where(visible, self.value, HIDDEN), xp.where(visible, self.error, 0))


def softmax_scores(scores: Rounded, unit: Any) -> Rounded:
    """Adds the error of subtracting the top score and of `exp`, as an error of each score."""
    return scores._replace(error=scores.error + (EXP + 3 * _LONGEST_FALL) * unit)


def softmax_values(values: Rounded, keys: int, unit: Any) -> Rounded:
    """Adds the error of the weighted sum and of its normalisation, as an error of each value."""
    roundings = 2 * keys + DIVISION + 1
    return values._replace(error=values.error + error_of(roundings, values.size, unit))


def merged(scores_KxH: Rounded, values_KxHxE: Rounded) -> tuple[Rounded, Rounded]:
    """Merges the keys of the first axis into one key, which attention cannot tell from them.

    Returns that key's score and value. Over all of a query's keys, the value is attention's output.
    The arrays may be NumPy's or JAX's, and may have more axes after K.
    """
    (scores, slack), (values, errors) = scores_KxH, values_KxHxE
    xp = scores.__array_namespace__()
    scores = scores - (top := scores.max(axis=0))
    total = xp.exp(scores).sum(axis=0)
    share, most, least = (
        xp.exp(scores + x)[..., None] / total[..., None] for x in (0, slack, -slack)
    )
    mean = (share * values).sum(axis=0)
    # A weight that errs pulls the mean towards its own value, so saturated attention hardly moves.
    pulled = ((most - share) * abs(values - mean) + most * errors).sum(axis=0)
    score = Rounded(top + xp.log(total), abs(xp.log(most.sum(axis=0)[..., 0])))
    return score, Rounded(mean, pulled / least.sum(axis=0))
