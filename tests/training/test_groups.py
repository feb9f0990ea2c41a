"""Runs that train in one program equal those that train alone."""

import json
import shutil

import jax
import numpy as np
import pytest

import arith_jax
from arith_jax.config.presets import load_config
from arith_jax.config.schema import make_config
from arith_jax.training.groups import best_group_size, group_key
from arith_jax.training.train import train_group
from tests.helpers import SMALL, config_flags, slow
from tests.training.test_train import metrics

BASE = SMALL | {"steps": 30, "eval_every": 15, "checkpoint_every": 10, "data.test_size": 100}
RUNS = {
    "plain": {},
    "diverging": {"optimizer.learning_rate": 1e30},
    "other": {
        "seed": 1,
        "data.train_size": 500,
        "model.dropout": 0.3,
        "model.init_std": 0.05,
        "optimizer": {"learning_rate": 2e-3, "warmup_steps": 3, "beta2": 0.9, "clip_norm": 0.1},
    },
}


def configs_in(folder, base=BASE):
    return {str(folder / name): make_config(base, keys) for name, keys in RUNS.items()}


def assert_same_weights(*workdirs):
    ours, theirs = (arith_jax.load_run(x)._loaded.params for x in workdirs)
    for params in (ours, theirs):  # Its gradient is 0, and Adam magnifies the rounding.
        del params["block_0"]["attention"]["key"]["bias"]
    jax.tree.map(lambda x, y: np.testing.assert_allclose(x, y, atol=1e-4), ours, theirs)


@pytest.mark.parametrize("optimizer", ["adamw", pytest.param("muon", marks=slow)])
def test_each_matches_its_lone_run_and_one_that_diverges_stops_no_other(tmp_path, optimizer):
    configs = configs_in(tmp_path, BASE | {"optimizer.name": optimizer})
    assert len(set(map(group_key, configs.values()))) == 1
    errors = train_group(configs)
    assert list(errors) == [str(tmp_path / "diverging")]
    assert "loss became nan" in str(*errors.values())
    assert arith_jax.load_run(tmp_path / "diverging").step == 0
    config = configs[str(tmp_path / "other")]
    grouped, alone = (arith_jax.train_run(config, tmp_path / x) for x in ("other", "alone"))
    assert (grouped["resumed_from"], grouped["group"]) == (30, 3)
    assert grouped["loss"] == pytest.approx(alone["loss"], abs=1e-5)
    assert_same_weights(tmp_path / "other", tmp_path / "alone")


@slow
def test_runs_resume_together_from_different_steps_or_alone(tmp_path):
    train_group(configs_in(tmp_path / "whole"))
    for way in ("together", "alone"):
        folder = shutil.copytree(tmp_path / "whole", tmp_path / way)
        for name, lost in {"plain": ["30"], "other": ["20", "30"]}.items():
            (folder / name / "result.json").unlink()
            for step in lost:
                shutil.rmtree(folder / name / "checkpoints" / step)
        configs = configs_in(folder)
        del configs[str(folder / "diverging")]
        if way == "together":
            assert train_group(configs) == {}
        for workdir, config in configs.items():
            arith_jax.train_run(config, workdir)
        for name, step in {"plain": 20, "other": 10}.items():
            assert json.loads((folder / name / "result.json").read_text())["timed_from"] == step
            assert [row["step"] for row in metrics(folder / name)] == [0, 15, 30]
            assert_same_weights(folder / name, tmp_path / "whole" / name)


@slow
def test_a_sweep_groups_only_runs_of_one_shape(cli, tmp_path):
    words = "sweep", "--config=equivalence_add", f"--workdir={tmp_path}", *config_flags(BASE)
    grid = "--seeds=0,1,2", "--grid=model.position=rope,none"
    runs = cli(*words, *grid, "--group=4", "--noreport", "--json")["runs"]
    assert [(run["status"], run["group"]) for run in runs] == [("finished", 3)] * 6
    assert len({run["loss"] for run in runs}) == 6


def test_accelerators_group_small_models_only():
    small, large = load_config("equivalence_add"), load_config("compare_positions:size=large")
    assert best_group_size(small, "cpu", 4) == 1
    assert best_group_size(small, "tpu", 4) > 32 > best_group_size(large, "tpu", 4)
