import functools

import jax
import numpy as np
import pytest

from arith_jax.inference.inspection import forced_logits
from arith_jax.models import ARCHITECTURES
from tests.helpers import TINY, experiment_with, random_params

TOKENS = np.random.default_rng(0).integers(10, size=(13, 5), dtype=np.int32)


def full_pass(settings):
    """Gives a function from tokens, of which 7 are the prompt, to the logits."""
    experiment = experiment_with(settings)
    logits = jax.jit(functools.partial(forced_logits, experiment.model()))
    return lambda tokens: np.array(logits(random_params(experiment), tokens[:7], tokens[7:]))


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_a_token_moves_exactly_the_later_logits_of_its_own_example(architecture):
    logits = full_pass(TINY | {"model.architecture": architecture})
    for slot, first_moved in ((0, 0), (9, 3)):
        changed = TOKENS.copy()
        changed[slot, 2] = (changed[slot, 2] + 1) % 10
        moved = (logits(TOKENS) != logits(changed)).any(axis=0)
        assert np.argwhere(moved).tolist() == [[step, 2] for step in range(first_moved, 6)]


def test_an_encoder_without_positions_sees_its_prompt_as_a_bag():
    logits = full_pass(TINY | {"model.architecture": "encoder_decoder", "model.position": "none"})
    swapped = TOKENS[[5, 4, 3, 2, 1, 0, *range(6, 13)]]
    np.testing.assert_allclose(logits(swapped), logits(TOKENS), atol=1e-5)


def test_bfloat16_rounds_activations_but_stays_close():
    exact, rounded = (full_pass({"model.dtype": x})(TOKENS) for x in ("float32", "bfloat16"))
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
