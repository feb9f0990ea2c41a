"""`Run.apply` under a user's own transformations, and a user's loss in the trainer."""

import json
import os
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import arith_jax
from arith_jax import InputError
from arith_jax.config.schema import make_config
from tests.helpers import COPY, ROOT, TINY, example, optimized, slow, stored_run

SHORT = {"steps": 0, "data.train_size": 100, "data.test_size": 20, "eval_examples": 20}


def mean_loss(run, params, batch):
    logits = run.apply(params, batch)
    losses = optax.softmax_cross_entropy_with_integer_labels(logits, batch.targets)
    return losses.mean(where=batch.loss_mask)


def test_logits_and_gradients_equal_pytorchs(authors, torch, tmp_path):
    from benchmarks.torch_peer import Peer

    path = authors / "model_s2.pt"
    run, peer = arith_jax.import_model(path, tmp_path), Peer.load_nano(path).eval()
    batch = run.encode("349+705", "1349+2705")
    assert batch.targets.tolist() == [[4, 5, 0, 1, 0, 0], [4, 5, 0, 4, 0, 0]]
    logits = peer(torch.tensor(np.hstack(batch[:2])[:, :-1]).long(), last=6)
    np.testing.assert_allclose(run.apply(run.params, batch), logits.detach(), atol=1e-3)
    torch.nn.functional.cross_entropy(logits.mT, torch.tensor(batch.targets).long()).backward()
    gradient = jax.jit(jax.grad(lambda x: mean_loss(run, x, batch)))(run.params)
    theirs = dict(peer.named_parameters())["transformer.h.1.mlp.c_fc.weight"].grad.numpy()
    ours = gradient["block_1"]["mlp_up"]["kernel"]
    np.testing.assert_allclose(ours, theirs, atol=1e-3 * abs(theirs).max())


@pytest.mark.parametrize("architecture", [pytest.param("decoder", marks=slow), "encoder_decoder"])
def test_vmap_jvp_and_padding_agree_with_the_whole_batch(tmp_path, architecture):
    run = stored_run(tmp_path, COPY | {"model.architecture": architecture})
    params, batch = run.params, run.encode("1 2 3 4", "5")
    assert batch.loss_mask.sum(axis=1).tolist() == [5, 2]
    whole = run.apply(params, batch)
    np.testing.assert_allclose(jax.vmap(run.apply, (None, 0))(params, batch), whole, atol=1e-4)
    np.testing.assert_allclose(run.apply(params, run.encode("5"))[0], whole[1, :2], atol=1e-4)

    def loss(params):
        return mean_loss(run, params, batch)

    slope = float(optax.tree.vdot(jax.grad(loss)(params), params))
    assert jax.jvp(loss, (params,), (params,))[1] == pytest.approx(slope, rel=1e-3)
    with pytest.raises(InputError, match="runs out of positions"):
        run.encode("1 2 3 4 5 " * 4)
    with pytest.raises(InputError, match="that `encode` returned"):
        run.apply(params, "1 2")


LARGE = """
import sys
import jax, numpy as np
import arith_jax

run = arith_jax.load_run(sys.argv[1])
params, batch = run.params, run.encode(*(f"{n}+{n * n % 9973}" for n in range(10_016)))
parts = [jax.tree.map(lambda x: x[n : n + 32], batch) for n in range(0, 10_016, 32)]
small = np.concatenate([run.apply(params, part) for part in parts])
for function in (run.apply, jax.vmap(run.apply, (None, 0))):
    print(abs(jax.jit(function)(params, batch) - small).max())
"""


@slow
@optimized
def test_a_large_batch_is_right_under_xlas_default_options(tmp_path):
    arith_jax.train_run(make_config(SHORT, {"model.layers": 1, "model.init_std": 0.3}), tmp_path)
    command, plain = [sys.executable, "-c", LARGE, tmp_path], os.environ | {"XLA_FLAGS": ""}
    errors = subprocess.check_output(command, cwd=ROOT, env=plain, text=True).split()
    assert len(errors) == 2
    assert max(map(float, errors)) < 1e-4


def first_only(logits, targets, loss_mask, factor=1.0):
    losses = optax.softmax_cross_entropy_with_integer_labels(logits, targets)
    return factor * losses * (jnp.cumsum(loss_mask, axis=1) == 1)


def averaged(logits, targets):
    return first_only(logits, targets, targets >= 0).mean()


def centred(logits, targets):
    return first_only(logits - logits.mean(axis=0), targets, targets >= 0)


def for_three(logits, targets):
    return jnp.ones(3) * logits[..., 0]


@slow
def test_optaxs_cross_entropy_trains_as_the_default(tmp_path):
    config = make_config(COPY, SHORT, {"steps": 20})
    own = {"loss": "optax:softmax_cross_entropy_with_integer_labels"}
    plain, theirs = (arith_jax.train_run(config, tmp_path / str(len(x)), x) for x in ({}, own))
    assert theirs["loss"] == pytest.approx(plain["loss"], abs=1e-4)


@slow
def test_a_loss_on_the_first_position_teaches_that_position_alone(tmp_path):
    own = {"loss": f"{__name__}:first_only", "options.factor": 3.0, "steps": 150}
    result = arith_jax.train_run(make_config(COPY, own), tmp_path)
    row = json.loads((tmp_path / "metrics.jsonl").read_text().splitlines()[-1])
    assert row["position_accuracy"][0] > 0.95
    assert row["position_accuracy"][1] < 0.5
    assert result["loss"] < 0.2 < 1 < row["test_loss"]


@slow
def test_the_manuals_loss_gives_what_it_computes_by_hand(tmp_path, monkeypatch):
    (tmp_path / "my_loss.py").write_text(example("extending.md", "z_loss"))
    monkeypatch.syspath_prepend(tmp_path)
    own = {"loss": "my_loss:smoothed", "options.smoothing": 0.5, "model.dropout": 0.0}
    config = make_config(TINY, SHORT, own, {"data.train_size": 1, "model.init_std": 0.5})
    result = arith_jax.train_run(config, tmp_path / "run")
    run = arith_jax.load_run(tmp_path / "run")
    experiment = run._loaded.experiment
    batch = run.encode(experiment.task.write_problem(experiment.data.splits.train[0]))
    logits = np.array(run.apply(run.params, batch)[0], float)
    totals = np.log(np.exp(logits).sum(axis=1))
    right = logits[range(6), batch.targets[0]]
    wanted = totals - (right + logits.mean(axis=1)) / 2 + 1e-4 * totals**2
    assert result["loss"] == pytest.approx(wanted.mean(), abs=1e-4)


@pytest.mark.parametrize(
    ("loss", "cause"),
    [
        ("hinge", "loss 'hinge'"),
        ("math:pi", "must be a function"),
        (f"{__name__}:averaged", "one number for each target"),
        (f"{__name__}:centred", "depends on the others in its batch"),
        (f"{__name__}:for_three", r"fails on logits of shape \(3, 6, 10\)"),
    ],
)
def test_a_faulty_loss_is_refused_before_anything_is_stored(tmp_path, loss, cause):
    with pytest.raises(InputError, match=cause):
        arith_jax.train_run(make_config(TINY, SHORT), tmp_path / "run", {"loss": loss})
    assert not (tmp_path / "run").exists()
