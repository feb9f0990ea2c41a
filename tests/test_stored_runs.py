"""A run that release 0.1.0 stored. What it must give was recorded by that release."""

import json
import shutil
from pathlib import Path

import pytest

import arith_jax

FIXTURE = Path(__file__).parent / "fixtures" / "run_v1"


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
