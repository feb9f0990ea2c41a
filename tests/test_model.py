import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from arith_jax.envs.base import NO_TOKEN
from arith_jax.models.kernels import Lanes, Matmul
from arith_jax.positions import POSITIONS
from arith_jax.positions.base import PositionScheme
from tests.helpers import experiment_with, random_params


class RotateAndScore(PositionScheme):
    """Uses the hooks that `absolute` leaves out."""

    def setup(self):
        self.slopes = self.param("slopes", jax.nn.initializers.ones, (self.shape.layers,))

    def rotate(self, x, positions):
        return x * jnp.cos(0.1 * positions)

    def score(self, layer, queries, keys, query_positions, key_positions):
        distance = query_positions[:, None] - key_positions
        return self.slopes[layer] * distance + keys.mean(axis=1)[:, None]


TOKENS = np.random.default_rng(0).integers(10, size=(12, 5), dtype=np.int32)
every_scheme = pytest.mark.parametrize("scheme", [*POSITIONS.values(), RotateAndScore])
every_kernel = pytest.mark.parametrize("kernel", [Lanes(), Matmul()], ids=["lanes", "matmul"])


def build(scheme, kernel, **overrides):
    experiment = experiment_with({"model.layers": 2, **overrides})
    experiment = dataclasses.replace(experiment, scheme=scheme)
    return experiment.model.clone(kernel=kernel), {"params": random_params(experiment)}


def locate(model, tokens):
    locator = model.locator()
    return jax.vmap(lambda x: locator.locate(locator.begin(x, None), x)[1], 1, 1)(tokens)


def full_pass(model, variables, tokens, last=None):
    def logits(variables, tokens):
        return model.apply(variables, tokens, locate(model, tokens), last or len(tokens))

    return np.array(jax.jit(logits)(variables, tokens))


@every_scheme
def test_the_fast_kernel_equals_the_plain_one(scheme):
    fast, plain = (full_pass(*build(scheme, kernel), TOKENS) for kernel in (Lanes(), Matmul()))
    np.testing.assert_allclose(fast, plain, atol=1e-5)


@every_scheme
@every_kernel
def test_the_cache_equals_the_full_pass(scheme, kernel):
    model, variables = build(scheme, kernel)
    expected, positions = full_pass(model, variables, TOKENS), locate(model, TOKENS)
    extend = jax.jit(lambda *args: model.apply(variables, *args, method="extend"))
    cache = model.apply(variables, TOKENS[:4], positions[:4], 12, method="start")
    for slot in range(4, 12):
        logits, cache = extend(cache, TOKENS[slot][None], positions[slot][None])
        np.testing.assert_allclose(logits[:, 0], expected[:, slot], atol=1e-5)
    logits, _ = extend(cache.rewind(jnp.int32(6)), TOKENS[6][None], positions[6][None])
    np.testing.assert_allclose(logits[:, 0], expected[:, 6], atol=1e-5)


@every_scheme
def test_no_token_sees_a_later_one_or_another_example(scheme):
    model, variables = build(scheme, Lanes())
    changed = TOKENS.copy()
    changed[7, 2] = (changed[7, 2] + 1) % 10
    moved = full_pass(model, variables, TOKENS) != full_pass(model, variables, changed)
    assert np.argwhere(moved.any(axis=0)).tolist() == [[slot, 2] for slot in range(7, 12)]


@every_scheme
def test_padding_and_skipping_early_logits_change_nothing(scheme):
    model, variables = build(scheme, Lanes())
    padded = np.pad(TOKENS, ((3, 0), (0, 0)), constant_values=NO_TOKEN)
    expected = full_pass(model, variables, TOKENS)[:, -4:]
    np.testing.assert_allclose(full_pass(model, variables, padded, last=4), expected, atol=1e-5)


def test_bfloat16_rounds_activations_but_stays_close():
    exact, rounded = (
        full_pass(*build(POSITIONS["absolute"], Lanes(), **{"model.dtype": dtype}), TOKENS)
        for dtype in ("float32", "bfloat16")
    )
    assert rounded.dtype == np.float32
    assert 1e-4 < np.abs(exact - rounded).max() < 0.1 * np.abs(exact).max()


@pytest.mark.parametrize(
    ("size", "layers", "heads", "width"),
    [("nano", 3, 3, 48), ("micro", 4, 4, 128), ("mini", 6, 6, 192)],
)
def test_sizes_have_gpt2s_parameter_count(size, layers, heads, width):
    experiment = experiment_with({"model.size": size})
    count = sum(leaf.size for leaf in jax.tree.leaves(experiment.abstract_params()))
    assert count == layers * (12 * width**2 + 13 * width) + (10 + 15 + 2 + 10) * width
    assert experiment.shape.heads == heads


def test_initial_weights_follow_the_paper():
    params = jax.jit(experiment_with().initial_params)(jax.random.key(0))
    block = params["block_1"]
    for weights in (block["mlp_up"]["kernel"], params["positions"]["embedding"]["table"]):
        assert weights.std() == pytest.approx(0.02, rel=0.1)
    for weights in (block["mlp_down"]["kernel"], block["attention"]["output"]["kernel"]):
        assert weights.std() == pytest.approx(0.02 / np.sqrt(6), rel=0.1)
