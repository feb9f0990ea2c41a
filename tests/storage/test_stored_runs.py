"""Runs that earlier releases stored. What each must give was recorded by its release."""

import json
import shutil
import sys
from pathlib import Path

import jax
import pytest

import arith_jax
from tests.helpers import slow, snapshot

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


@pytest.fixture
def old_sweep(tmp_path, monkeypatch):
    """Two flip-flop runs: one of a user's scheme, and a primed one that `sweep.json` dropped."""
    shutil.unpack_archive(FIXTURE.with_name("sweep_v1.zip"), tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [str(tmp_path), *sys.path])
    monkeypatch.delitem(sys.modules, "ramp", raising=False)
    return tmp_path / "sweep"


def test_an_old_sweep_opens_and_reports_without_a_write(old_sweep, tmp_path):
    before = snapshot(old_sweep)
    for path in old_sweep.glob("*/seed0"):
        arith_jax.load_run(path)
    found = arith_jax.load_results(old_sweep)
    assert [
        (x["model.position"], x["longest_trained"], x["parameters"]) for x in found["runs"]
    ] == [
        ("ramp:Ramp", 9, 300),
        ("none", 11, 300),
    ]
    # It asked for the lengths 10, 11 and 14, and later for 40 problems of another seed at 11.
    cells = [(x["length"], x["correct"], x["examples"]) for x in found["lengths"][:3]]
    assert cells == [(9, 5, 20), (11, 6, 20), (13, 3, 20)]
    arith_jax.write_report(old_sweep, tmp_path / "out", figures=False)
    assert "averaged over length 13:" in (tmp_path / "out" / "table.md").read_text("utf-8")
    assert snapshot(old_sweep) == before


def test_a_run_that_stored_no_count_of_its_weights_is_counted_from_its_checkpoint(stored):
    count = sum(x.size for x in jax.tree.leaves(arith_jax.load_run(stored).params))
    assert arith_jax.load_results(stored)["runs"][0]["parameters"] == count


@slow
def test_an_old_sweep_resumes_and_its_new_seeds_join_the_old(old_sweep):
    before = [snapshot(path) for path in old_sweep.glob("*/seed0")]
    grid = {"model.position": ["ramp:Ramp"]}
    result = arith_jax.run_sweep("flips.py", old_sweep, grid, [0, 1], report=False)
    assert [run["status"] for run in result["runs"]] == ["finished"] * 2
    assert [snapshot(path) for path in old_sweep.glob("*/seed0")] == before
    assert len(read(old_sweep / "sweep.json")["runs"]) == 3

    Path("ramp.py").write_text(Path("ramp.py").read_text().replace("0.01", "0.5"))
    del sys.modules["ramp"]
    with pytest.raises(arith_jax.InputError, match=r"code of ramp:Ramp \(model.position\)"):
        arith_jax.run_sweep("flips.py", old_sweep, grid, [2])
    names = [run["setting"] for run in arith_jax.load_results(old_sweep)["runs"]]
    assert names == ["ramp:Ramp", "ramp:Ramp", "none"]


def test_a_result_that_changed_code_once_replaced_is_passed_over(old_sweep):
    (path,) = old_sweep.glob("*ramp*/seed0")
    for file in (path / "result.json", *path.glob("lengths/*")):
        file.write_text(file.read_text().replace("2dbbd6fdac034574", "0123456789abcdef"))
    found = arith_jax.load_results(path)
    assert (found["runs"][0]["status"], found["lengths"]) == ("unfinished", [])
