import shutil

import jax
import numpy as np
import optax
import pytest

import arith_jax
from arith_jax.config.schema import make_config
from arith_jax.runtime import tuning
from arith_jax.training.optimizer import schedule
from arith_jax.training.state import Optimizer
from tests.helpers import SMALL, TINY, experiment_with, random_params, slow, train_words

SHORT = SMALL | {"steps": 20, "checkpoint_every": 10, "data.train_size": 200}


def noisy(learning_rate):
    """Its state has a random key, three counts, and an infinite best loss."""
    return optax.chain(
        optax.add_noise(1e-4, 0.5, jax.random.key(0)),
        optax.adam(learning_rate),
        optax.contrib.reduce_on_plateau(patience=2, accumulation_size=8),
    )


def no_transformation(learning_rate):
    return "adam"


@pytest.mark.parametrize(
    "name", ["muon", f"{__name__}:noisy", pytest.param("optax:adafactor", marks=slow)]
)
def test_resuming_is_bit_identical_with_any_optimizer(tmp_path, name):
    def train():
        result = arith_jax.train_run("equivalence_add", tmp_path, SHORT | {"optimizer.name": name})
        return result, arith_jax.load_run(tmp_path)._loaded.params

    whole, whole_params = train()
    (tmp_path / "result.json").unlink()
    shutil.rmtree(tmp_path / "checkpoints" / "20")
    resumed, params = train()
    assert (resumed["resumed_from"], resumed["loss"]) == (10, whole["loss"])
    jax.tree.map(np.testing.assert_array_equal, params, whole_params)


def after_steps(name, count):
    """Returns the first weights, and the unpacked state after `count` random gradients."""
    experiment = experiment_with(TINY | {"optimizer.name": name})
    optimizer, params = Optimizer(experiment), random_params(experiment)

    def steps(params, gradients):
        state = optimizer.initial(params)
        for step, gradient in enumerate(gradients):
            state = optimizer.pack(optimizer.unpack(state))
            state = optimizer.update(state, optimizer.packing.pack(gradient), state.loss, step)
        return optimizer.unpack(state)

    return params, jax.jit(steps)(
        params, [random_params(experiment, seed) for seed in range(1, count + 1)]
    )


def test_our_adamw_is_that_of_optax_given_the_configs_keys():
    ours, theirs = (after_steps(name, 2)[1].params for name in ("adamw", "optax:adamw"))
    jax.tree.map(lambda x, y: np.testing.assert_allclose(x, y, atol=1e-7), ours, theirs)


@pytest.mark.parametrize("name", ["adamw", "muon"])
def test_packed_weights_give_the_state_that_unpacked_ones_do(monkeypatch, name):
    _, packed = after_steps(name, 2)
    monkeypatch.setattr(tuning, "MAX_PACKED_WEIGHTS", 0)
    _, plain = after_steps(name, 2)
    jax.tree.map(lambda x, y: np.testing.assert_allclose(x, y, atol=1e-6), packed, plain)


def test_muon_orthogonalises_the_updates_of_the_blocks_and_not_of_the_head():
    first, state = after_steps("muon", 1)
    moves = jax.tree.map(np.subtract, first, state.params)
    hidden = np.linalg.cond(moves["block_0"]["mlp_up"]["kernel"])
    assert hidden < 1.9 < np.linalg.cond(moves["head"]["kernel"])


@pytest.mark.parametrize(("kind", "at_a_quarter"), [("cosine", 1 + 0.5**0.5), ("linear", 1.5)])
def test_a_schedule_warms_up_and_decays(kind, at_a_quarter):
    options = {"learning_rate": 2.0, "schedule": kind, "warmup_steps": 10}
    rate = schedule(make_config({"optimizer": options}).optimizer, 100_000)
    rates = [float(rate(step)) for step in (0, 9, 25_000, 100_000)]
    assert rates == pytest.approx([0.2, 2, at_a_quarter, 0], abs=1e-3)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("adam", "adamw"),
        (f"{__name__}:no_transformation", "must return an optax.GradientTransformation, not str"),
        ("math:pi", "cannot make a step"),
        ("optax:lbfgs", "cannot make a step"),
        ("optax:absent", "Cannot load the optimizer"),
    ],
)
def test_what_is_no_optimizer_is_refused(refused, tmp_path, name, cause):
    assert cause in refused(*train_words(tmp_path / "run", SHORT | {"optimizer.name": name}))
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("kind", ["cosine", "linear"])
def test_a_schedule_ends_at_its_final_share(kind):
    keys = {
        "optimizer.schedule": kind,
        "optimizer.final_share": 0.1,
        "optimizer.learning_rate": 2.0,
    }
    rate = schedule(make_config(keys).optimizer, 100)
    assert [float(rate(step)) for step in (0, 50, 100)] == pytest.approx([2, 1.1, 0.2])
