import jax
import jax.numpy as jnp
import numpy as np
import pytest

from arith_jax.nn.layers import Dropout, Embedding


@pytest.mark.parametrize("entries", [10, 1_000])
def test_embedding_is_a_lookup_and_padding_is_zero(entries):
    table = np.random.default_rng(0).normal(size=(4, entries)).astype(np.float32)
    ids = jnp.array([[0, entries - 1], [3, -1]])
    vectors = Embedding(entries, 4, "float32").apply({"params": {"table": table}}, ids)
    np.testing.assert_array_equal(vectors, table[:, ids] * (np.array(ids) >= 0))


@pytest.mark.parametrize("rate", [0.1, 0.5])
def test_dropout_masks_are_independent_coin_flips(rate):
    dropout = Dropout(rate, jax.random.bits(jax.random.key(0), (64,), jnp.uint32))
    first, second = (np.array(dropout(site, jnp.ones((256, 16, 64)))) for site in ("a", "b"))
    np.testing.assert_allclose(np.unique(first), [0, 1 / (1 - rate)], rtol=1e-6)

    bound = 4 / np.sqrt(first.size)  # Four standard errors.
    assert abs((first == 0).mean() - rate) < bound * np.sqrt(rate * (1 - rate))
    for other in [second, *(np.roll(first, 1, axis) for axis in range(3))]:
        assert abs(np.corrcoef(first.ravel(), other.ravel())[0, 1]) < bound
