"""More steps, `init_from`, and what is recorded along the way."""

import json
import shutil

import jax
import numpy as np
import pytest
from scipy import special

import arith_jax
from arith_jax.inference.inspection import forced_logits
from tests.helpers import SMALL, slow, snapshot
from tests.training.test_train import metrics, train


def params_of(workdir, step=None):
    return arith_jax.load_run(workdir, step=step)._loaded.params


@pytest.mark.parametrize("fresh", [True, pytest.param(False, marks=slow)])
def test_raising_steps_gives_the_bits_of_a_run_that_was_that_long(tmp_path, fresh):
    keys = {"optimizer.schedule": "constant", "data.fresh": fresh, "evals_per_decade": 2}
    rows, short = [], train(tmp_path / "raised", steps=45, **keys)
    raised = train(tmp_path / "raised", steps=140, **keys)
    arith_jax.train_run(
        "equivalence_add", tmp_path / "long", SMALL | keys | {"steps": 140}, on_metrics=rows.append
    )
    assert (raised["resumed_from"], raised["step"]) == (45, 140)
    jax.tree.map(
        np.testing.assert_array_equal, *(params_of(tmp_path / x) for x in ("raised", "long"))
    )
    assert metrics(tmp_path / "raised") == [{"format_version": 1} | row for row in rows]
    assert [row["step"] for row in rows] == [0, 1, 3, 10, 32, 100, 140]
    assert json.loads((tmp_path / "raised" / "result_45.json").read_text())["loss"] == short["loss"]
    assert arith_jax.load_run(tmp_path / "raised").config.steps == 140


def test_a_schedule_that_depends_on_the_steps_points_to_init_from(workdir):
    before = snapshot(workdir)
    with pytest.raises(arith_jax.InputError, match=r"fixes its steps.*init_from"):
        train(workdir, steps=500)
    assert snapshot(workdir) == before


def test_init_from_takes_the_weights_and_what_they_have_seen(workdir, tmp_path):
    keys = {"init_from": str(workdir), "init_step": 300, "seed": 1, "steps": 0}
    result, first = train(tmp_path / "new", **keys), arith_jax.load_run(workdir)._loaded
    jax.tree.map(
        np.testing.assert_array_equal, params_of(tmp_path / "new"), params_of(workdir, 300)
    )
    shutil.rmtree(workdir)
    run = arith_jax.load_run(tmp_path / "new")
    train_split, test_split, _ = run._loaded.experiment.data.splits
    assert not first.seen.problems & set(test_split)
    assert result["init_from"]["left_out"] == 300 - len(test_split) > 0
    assert (result["init_from"]["step"], result["init_from"]["new_weights"]) == (300, [])
    both = len(first.seen.problems | set(train_split))
    assert run.score_lattice(range(100), range(100)).training_pairs == both > 2_000


@slow
def test_init_from_keeps_each_tokens_vector_in_another_format(trained, tmp_path):
    keys = {"init_from": str(trained[0]), "steps": 0, "format.name": "template"}
    keys |= {"format.template": "a+b=c", "format.vocabulary": "+ = ..."}
    result, old = train(tmp_path / "new", **keys), params_of(trained[0])
    new = params_of(tmp_path / "new")
    np.testing.assert_array_equal(new["tokens"]["table"][:, 2:12], old["tokens"]["table"])
    np.testing.assert_array_equal(new["head"]["kernel"][2:12], old["head"]["kernel"])
    assert len(result["init_from"]["new_weights"]) == 3
    with pytest.raises(arith_jax.InputError, match=r"--config\.model\.heads=4"):
        train(tmp_path / "other", **keys | {"model.heads": 2})
    assert not (tmp_path / "other").exists()


@slow
def test_init_from_imported_weights_leaves_the_training_set_unknown(authors, tmp_path):
    arith_jax.import_model(authors / "model_s2.pt", tmp_path / "theirs")
    keys = {"init_from": str(tmp_path / "theirs"), "steps": 1, "data.test_size": 100}
    assert arith_jax.train_run("equivalence_add", tmp_path / "ours", keys)["id_accuracy"] > 0.9
    assert (
        arith_jax.load_run(tmp_path / "ours").score_lattice(range(9), range(9)).training_pairs
        is None
    )


def test_the_metrics_equal_what_numpy_makes_of_the_checkpoint(trained):
    run, row = arith_jax.load_run(trained[0], step=300), metrics(trained[0])[3]
    experiment, params = run._loaded.experiment, run._loaded.params
    tested = experiment.data.splits.test[:100]
    prompts, targets, _ = experiment.codec.encode(tested)
    logits = np.array(forced_logits(experiment.model(), params, prompts.T, targets.T))
    chosen = np.take_along_axis(special.log_softmax(logits, axis=0), targets.T[None], 0)
    assert row["test_loss"] == pytest.approx(-chosen.mean(), abs=1e-5)
    answers = [x.zfill(4)[::-1] for x in run.ask(*map(experiment.task.write_problem, tested))]
    assert (
        row["position_accuracy"]
        == (np.array([[*map(int, x)] for x in answers]) == targets).mean(0).tolist()
    )
    assert row["learning_rate"] == pytest.approx(
        5e-3 * (1 + np.cos(np.pi * 299 / 400)) / 2, rel=1e-5
    )
    weights = np.concatenate([x.ravel() for x in jax.tree.leaves(params)])
    assert row["weight_norm"] == pytest.approx(np.linalg.norm(weights), rel=1e-5)


@slow
def test_the_gradient_norm_is_the_size_of_a_plain_step(tmp_path):
    keys = {"optimizer.name": "optax:sgd", "optimizer.warmup_steps": 0, "optimizer.clip_norm": 1e9}
    train(tmp_path, steps=1, **keys)
    moves = jax.tree.leaves(jax.tree.map(np.subtract, params_of(tmp_path), params_of(tmp_path, 0)))
    moved = np.sqrt(sum(np.square(x).sum() for x in moves))
    assert metrics(tmp_path)[1]["gradient_norm"] == pytest.approx(moved / 5e-3, rel=1e-3)


@pytest.mark.draws
def test_a_grid_of_both_lengths(cli, workdir):
    words = "eval", "lengths", f"--workdir={workdir}", "--lengths=1,3", "--b_lengths=2,3", "--json"
    result = cli(*words)
    sampled = [cell for cell in result["cells"] if cell["alpha"]]
    assert [(x["length"], x["b_length"]) for x in sampled] == [(1, 2), (1, 3), (3, 2), (3, 3)]
    for cell in sampled:
        for example in cell["error_examples"]:
            assert [*map(len, example["problem"].split("+"))] == [cell["length"], cell["b_length"]]
    assert list(result["accuracy"]) == ["3"]
    assert (workdir / result["figure"]).stat().st_size


@slow
def test_a_run_on_unequal_lengths_says_how_it_is_tested(tmp_path):
    keys = {"steps": 0, "data.b_digits": 1, "data.train_size": 99, "test.lengths": "2"}
    assert "trained on 2 x 1 digits" in train(tmp_path, **keys)["lengths"]["note"]
