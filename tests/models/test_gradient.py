"""The training gradient equals plain autodiff, however the batch is cut."""

import jax
import numpy as np
import pytest

from arith_jax.models.attention import attend
from arith_jax.models.loss import cross_entropy
from arith_jax.nn.layers import Dropout
from arith_jax.runtime import tuning
from arith_jax.training.step import DeviceBatch, loss_and_gradient, microbatch_count
from tests.helpers import TINY, experiment_with, random_params


def assert_close(found, wanted):
    largest = max(abs(x).max() for x in jax.tree.leaves(wanted))
    jax.tree.map(lambda x, y: np.testing.assert_allclose(x, y, atol=2e-5 * largest), found, wanted)


@pytest.mark.parametrize(("position", "rate"), [("randomized", 0.0), ("t5", 0.2)])
def test_uneven_microbatches_give_the_gradient_of_the_whole_batch(monkeypatch, position, rate):
    monkeypatch.setattr(tuning, "MICROBATCH_TOKENS", 300)
    experiment = experiment_with(TINY | {"model.position": position, "format.name": "plain"})
    rng, params = np.random.RandomState(0), random_params(experiment)
    problems = [experiment.task.draw(rng, [n, 21], 0.1) for n in range(15, 22)]
    prompts, targets, mask = experiment.codec.encode(problems)
    seeds, shares = np.arange(7, dtype=np.uint32), np.float32(mask / mask.sum())
    tokens = np.hstack([prompts, targets[:, :-1]]).T
    assert microbatch_count(experiment, len(problems), len(tokens)) == 2

    def whole(params):
        model = experiment.model().clone(kernel=attend)
        text = tokens, model.position_ids(prompts.T, tokens, seeds), targets.shape[1]
        logits = model.apply({"params": params}, *text, Dropout(rate, seeds))
        return (cross_entropy(logits, targets.T) * shares.T).sum()

    def in_parts(params, batch):
        return loss_and_gradient(experiment, params, batch, Dropout(rate))

    found = jax.jit(in_parts)(params, DeviceBatch(prompts, targets, shares, seeds))
    wanted = jax.jit(jax.value_and_grad(whole))(params)
    assert_close(found[0], wanted[0])
    assert_close(found[1], wanted[1])
