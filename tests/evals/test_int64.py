import operator

import jax
import numpy as np
import pytest

from arith_jax.evals.lattice.int64 import Int64

RNG = np.random.default_rng(0)
EDGES = [
    sign * (2**bits + step)
    for bits in (0, 16, 31, 32, 48, 62)
    for step in (-1, 0)
    for sign in (1, -1)
]
RANDOM = RNG.integers(-(2**62), 2**62, 40) >> RNG.integers(62, size=40)
X, Y = (side.ravel() for side in np.meshgrid(*[[*EDGES, *RANDOM]] * 2))


@pytest.mark.parametrize(
    "function",
    [operator.add, operator.sub, operator.mul, lambda x, y: (3 * x - 5) % 97 + y % 65_535],
)
def test_arithmetic_equals_numpys(function):
    found = jax.jit(function)(Int64.of(X), Int64.of(Y))
    np.testing.assert_array_equal(found.to_numpy(), function(X, Y))


def test_division_comparison_and_rounding():
    def results(size, x, y):
        return size.divide(10), x == y, x.to_float()

    (tens, units), same, rounded = jax.jit(results)(*map(Int64.of, (abs(X), X, Y)))
    np.testing.assert_array_equal([tens.to_numpy(), units, same], [*divmod(abs(X), 10), X == Y])
    np.testing.assert_allclose(rounded, X, rtol=3e-7)
