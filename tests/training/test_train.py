import json
import math
import os
import shutil
import subprocess
import sys

import jax
import numpy as np
import pytest

import arith_jax
from arith_jax.config.schema import flatten
from arith_jax.data.splits import draw_splits
from arith_jax.tasks.add import Add
from tests.helpers import ROOT, SMALL, config_flags, optimized, slow, snapshot


def train(workdir, **overrides):
    return arith_jax.train_run("equivalence_add", workdir, SMALL | overrides)


def metrics(workdir):
    return [json.loads(line) for line in (workdir / "metrics.jsonl").read_text().splitlines()]


def test_reported_accuracy_is_exact_match_against_python(trained):
    path, result = trained
    run = arith_jax.load_run(path)

    def share(split, expected):
        pairs = [[int("".join(digits)) for digits in problem.operands] for problem in split]
        answers = run.ask(*(f"{a}+{b}" for a, b in pairs))
        return np.mean([int(x) == expected(*pair) for x, pair in zip(answers, pairs, strict=True)])

    train_split, test_split, ood = draw_splits(Add(), run.config.data, run.config.seed)
    assert result["train_accuracy"] == share(train_split, lambda a, b: a + b)
    assert result["id_accuracy"] == share(test_split, lambda a, b: a + b)
    assert result["ood_accuracy"] == share(ood, lambda a, b: a + b)
    assert result["rule_agreement"] == share(ood, lambda a, b: a % 100 + b % 100)
    assert 0.04 < result["id_accuracy"] < 0.96


def test_a_run_directory_describes_itself(trained):
    path, result = trained
    record = json.loads((path / "run.json").read_text())
    assert record["format_version"] == 1
    assert flatten(record["config"]) == flatten(arith_jax.default_config()) | SMALL
    assert record["versions"]["jax"] == jax.__version__
    assert (record["platform"]["backend"], record["platform"]["devices"]) == ("cpu", 2)
    assert {entry.name for entry in (path / "checkpoints").iterdir()} == {"0", "150", "300", "400"}
    assert [row["step"] for row in metrics(path)] == [0, 100, 200, 300, 400]
    assert metrics(path)[-1]["loss"] == result["loss"]
    assert (result["step"], result["resumed_from"]) == (400, 0)


@optimized
def test_resuming_is_bit_identical(trained, workdir):
    (workdir / "result.json").unlink()
    shutil.rmtree(workdir / "checkpoints" / "400")
    (workdir / "checkpoints" / "300").rename(workdir / "checkpoints" / "300.orbax-checkpoint-tmp")
    with (workdir / "metrics.jsonl").open("a") as file:
        file.write('{"step": 5')

    result = train(workdir)
    assert result["resumed_from"] == 150
    assert result["loss"] == trained[1]["loss"]
    assert metrics(workdir) == metrics(trained[0])
    resumed, whole = (arith_jax.load_run(path)._loaded.params for path in (workdir, trained[0]))
    jax.tree.map(np.testing.assert_array_equal, resumed, whole)


def test_a_finished_run_gives_its_result_again(trained, workdir):
    before = snapshot(workdir)
    assert train(workdir) == trained[1] | {"resumed_from": 400, "workdir": str(workdir)}
    assert snapshot(workdir) == before


def test_zero_steps_store_the_untrained_model(trained, tmp_path):
    result = train(tmp_path, steps=0)
    assert result["step"] == 0
    assert result["loss"] == pytest.approx(math.log(10), abs=0.2)
    stored, initial = arith_jax.load_run(tmp_path), arith_jax.load_run(trained[0], step=0)
    jax.tree.map(np.testing.assert_array_equal, stored._loaded.params, initial._loaded.params)


@slow
def test_the_number_of_devices_does_not_change_the_run(tmp_path):
    """Three devices do not divide the batch, and dropout is on."""
    command = [sys.executable, ROOT / "launch.py", "--config=equivalence_add", "--json"]
    command += [f"--workdir={tmp_path / 'three'}", *config_flags(SMALL | {"steps": 30})]
    environment = os.environ | {"JAX_NUM_CPU_DEVICES": "3"}
    three = json.loads(subprocess.check_output(command, env=environment))
    assert three["platform"]["devices"] == 3
    assert three["loss"] == pytest.approx(train(tmp_path / "two", steps=30)["loss"], abs=1e-5)
    assert three["loss"] != pytest.approx(
        train(tmp_path / "other", steps=30, seed=1)["loss"], abs=1e-3
    )


@slow
@optimized
def test_bfloat16_learns_too(trained, tmp_path):
    loss = train(tmp_path, **{"model.dtype": "bfloat16"})["loss"]
    assert loss != trained[1]["loss"]
    assert loss < 0.5 * math.log(10)


def test_a_diverging_run_stops_and_keeps_its_checkpoint(tmp_path):
    with pytest.raises(arith_jax.InputError, match="loss became nan"):
        train(tmp_path, **{"optimizer.learning_rate": 1e30})
    assert arith_jax.load_run(tmp_path).step == 0


@slow
def test_mean_loss_averages_every_step_since_the_last_row_across_a_resume(tmp_path):
    def rows(name, steps, every):
        keys = SMALL | {"steps": steps, "eval_every": every, "optimizer.schedule": "constant"}
        arith_jax.train_run("equivalence_add", tmp_path / name, keys | {"data.train_size": 99})
        return arith_jax.load_results(tmp_path / name)["metrics"]

    losses = [row["loss"] for row in rows("each", 7, 1)[1:]]
    rows("few", 4, 3)
    means = [row["mean_loss"] for row in rows("few", 7, 3)]
    expected = (np.mean(losses[start : start + 3]) for start in (0, 3, 6))
    assert means == [None, *map(pytest.approx, expected)]
