"""Runs that earlier releases stored. What each must give was recorded by its release."""

import json
import shutil
from pathlib import Path

import pytest

import arith_jax

FIXTURE = Path(__file__).parent.parent / "fixtures" / "run_v1"


@pytest.fixture
def stored(tmp_path):
    return Path(shutil.copytree(FIXTURE, tmp_path / "run"))


def read(path):
    return json.loads(path.read_text())


def test_its_weights_and_tiles_give_the_stored_counts(stored):
    (directory,) = (stored / "lattice").iterdir()
    expected, run = read(directory / "result.json"), arith_jax.load_run(stored)
    for reused in (expected["pairs"], 0):
        result = run.score_lattice(range(*expected["a"]), range(*expected["b"]))
        assert result.reused_pairs == reused
        assert result.regions == expected["regions"]
        assert result.exceptions == expected["exceptions"]
        assert result.training_pairs == expected["training_pairs"]
        shutil.rmtree(directory)


def test_it_prints_its_result_and_resumes_to_the_same_loss(stored):
    expected, config = read(stored / "result.json"), arith_jax.load_run(stored).config
    assert arith_jax.train_run(config, stored)["loss"] == expected["loss"]

    (stored / "result.json").unlink()
    shutil.rmtree(stored / "checkpoints" / "300")
    resumed = arith_jax.train_run(config, stored)
    assert resumed["resumed_from"] == 290
    assert resumed["loss"] == pytest.approx(expected["loss"], abs=1e-4)


@pytest.mark.parametrize("name", ["pretrained_v1", "endpoint_v1"])
def test_a_prompted_run_gives_its_stored_outputs_without_its_source(name, tmp_path):
    stored = shutil.copytree(FIXTURE.with_name(name), tmp_path / "run")
    (expected,) = map(read, (stored / "lengths").iterdir())
    run, plan = (
        arith_jax.load_run(stored),
        {key: expected[key] for key in ("lengths", "alphas", "examples")},
    )
    if run.config.endpoint.url:
        assert run.score_lengths(**plan, dry_run=True)["requests"] == 0
    for cell, recorded in zip(run.score_lengths(**plan)["cells"], expected["cells"], strict=True):
        assert {key: cell[key] for key in recorded} == recorded  # A cell may have gained keys.
