"""What the proofs take for granted: the accuracy of XLA's functions, and the config's keys."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import special

from arith_jax.certify import coverage, rounding
from arith_jax.config.keys import KEYS
from arith_jax.config.schema import make_config
from arith_jax.nn.layers import ACTIVATIONS
from tests.helpers import optimized

LINE = np.linspace(-40, 40, 400_000)
POSITIVE = 10 ** np.linspace(-20, 34, 400_000)
BOTH = np.concatenate([LINE, POSITIVE[:270_000], -POSITIVE[:270_000]])


def tanh_gelu(x):
    return x / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3)))


# The function, its truth in float64, its arguments, and the error allowed for x and the result y.
FUNCTIONS = {
    "exp": (jnp.exp, np.exp, -2 * abs(LINE), lambda x, y: (rounding.EXP + 2 * abs(x)) * y),
    "rsqrt": (jax.lax.rsqrt, lambda x: x**-0.5, POSITIVE, lambda x, y: rounding.RSQRT * y),
    "log1p": (jnp.log1p, np.log1p, POSITIVE, lambda x, y: rounding.LOG1P * y),
    "divide": (lambda x: x / 7, lambda x: x / 7, POSITIVE, lambda x, y: rounding.DIVISION * y),
    "sin": (jnp.sin, np.sin, 8 * LINE, lambda x, y: rounding.SINE),
    "cos": (jnp.cos, np.cos, LINE, lambda x, y: rounding.SINE),
} | {
    name: (ACTIVATIONS[name], truth, BOTH, lambda x, y: rounding.ACTIVATION * abs(x))
    for name, truth in [
        ("gelu", tanh_gelu),
        ("exact_gelu", lambda x: x * special.ndtr(x)),
        ("silu", lambda x: x * special.expit(x)),
    ]
}


@pytest.mark.parametrize("name", FUNCTIONS)
@optimized
def test_each_function_is_as_accurate_as_the_proofs_assume(name):
    function, truth, arguments, allowed = FUNCTIONS[name]
    x = arguments.astype(np.float32).astype(float)
    errors = abs(np.array(jax.jit(function)(np.float32(x)), float) - truth(x))
    assert (errors <= 2.0**-24 * allowed(x, truth(x))).all()


def test_no_order_of_summation_exceeds_the_bound_on_a_sum():
    """The last case is the worst that is known: each small term is lost beside the first."""
    rng = np.random.RandomState(0)
    terms = np.float32(rng.normal(size=(2_000, 40)) * 10 ** rng.uniform(-3, 3, (2_000, 40)))
    terms[-1] = 1, *[2.0**-24] * 39
    exact, sizes = terms.sum(axis=1, dtype=float), abs(terms).sum(axis=1, dtype=float)
    bounds = rounding.error_of_sum(39, sizes, abs(exact), rounding.FLOAT32)
    for ordered in (terms, np.sort(terms), np.sort(terms)[:, ::-1]):
        used = abs(np.cumsum(ordered, axis=1)[:, -1] - exact) / bounds
        assert used.max() <= 1
    assert used[-1] > 0.95


def test_every_config_key_is_listed_as_modelled_or_as_without_effect():
    """If this fails for a new key, list it in `certify/coverage.py`."""
    assert [key for key in KEYS if not coverage.is_listed(key)] == []
    assert not coverage.is_listed("model.new_kind_of_layer")
    assert not coverage.is_listed("format.new_sign")
    assert all(key in KEYS or key.startswith("options.") for key in coverage.MODELLED)


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"model.activation": "a_later_one"}, "its model.activation is a_later_one"),
        ({"options.long_share": 0.5}, "its key options.long_share"),
        ({"model.block": "mine:Block"}, "a user's code"),
    ],
)
def test_a_value_that_is_not_listed_is_refused(keys, cause):
    assert coverage.refusal_of_model(make_config()) is None
    assert cause in coverage.refusal_of_model(make_config(keys))
