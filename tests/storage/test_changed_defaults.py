"""New runs get a default that has changed, and stored runs and sweeps keep the old one."""

import itertools
import json

import numpy as np
import pytest

import arith_jax
from arith_jax.config.changed_defaults import settled
from arith_jax.config.schema import make_config
from arith_jax.data.rounds import Rounds
from arith_jax.storage import files
from arith_jax.storage.sweep_record import SweepRecord
from arith_jax.tasks.base import Problem
from tests.helpers import COPY, TINY, slow

STICKS = COPY | TINY | {"model.position": "stick_breaking", "model.layers": 1, "steps": 2}
STICKS |= {"data.test_size": 10, "optimizer.schedule": "constant"}


def forget(workdir, group, key):
    """Makes a run look as it would if an earlier release had stored it."""
    record = json.loads((workdir / "run.json").read_text())
    del record["config"][group][key]
    (workdir / "run.json").write_text(json.dumps(record))


def test_a_run_from_before_the_change_keeps_its_attention_and_resumes(tmp_path):
    def train(name, keys):
        arith_jax.train_run(arith_jax.default_config(), tmp_path / name, STICKS | keys)
        run = arith_jax.load_run(tmp_path / name)
        pattern = run.inspect("123").attention["block_0/attention/pattern"]
        return run.config.model.stick_breaking, pattern[0, 0, 0, 0]

    assert train("new", {}) == ("remainder", 1)  # The first token has nothing else to attend to.
    train("old", {"model.stick_breaking": "with_self"})
    forget(tmp_path / "old", "model", "stick_breaking")
    assert train("old", {"steps": 3}) == ("with_self", pytest.approx(0.5, abs=0.1))
    assert arith_jax.load_config(tmp_path / "old" / "run.json").model.stick_breaking == "with_self"
    with pytest.raises(arith_jax.InputError, match="another config"):
        train("old", {"steps": 3, "model.stick_breaking": "remainder"})


def test_a_stored_abacus_keeps_its_random_offsets(tmp_path):
    def train(name, keys):
        keys = STICKS | {"model.position": "abacus", "steps": 0} | keys
        arith_jax.train_run(arith_jax.default_config(), tmp_path / name, keys)
        return arith_jax.load_run(tmp_path / name).config.model.test_offset_share

    assert train("new", {}) == 0.1
    train("old", {"model.test_offset_share": 0.0})
    forget(tmp_path / "old", "model", "test_offset_share")
    assert train("old", {}) == 0
    with pytest.raises(arith_jax.InputError, match="unless positions are abacus or coupled"):
        train("rope", {"model.position": "rope", "model.test_offset_share": 0.1})


def test_a_sweep_that_was_declared_before_the_change_keeps_the_old_value(tmp_path):
    declared = {"name": "base/seed0", "settings": {}, "config": {"model.position": "abacus"}}
    files.write_json(tmp_path / "sweep.json", {"commands": [], "runs": [declared]})
    (stored,) = SweepRecord.read(tmp_path).runs.values()
    assert stored.config["model.test_offset_share"] == 0
    assert settled(make_config(declared["config"]), [stored.config]).model.test_offset_share == 0


@slow
def test_new_seeds_of_a_stored_sweep_take_its_value(tmp_path):
    def sweep(seeds, keys):
        config = make_config(STICKS, keys)
        return arith_jax.run_sweep(config, tmp_path, seeds=seeds, report=False)

    sweep([0], {"model.stick_breaking": "with_self"})
    forget(tmp_path / "base" / "seed0", "model", "stick_breaking")
    (tmp_path / "sweep.json").write_text('{"format_version": 1, "runs": []}')
    assert not sweep([0, 1], {})["failed"]
    assert (
        arith_jax.load_run(tmp_path / "base" / "seed1").config.model.stick_breaking == "with_self"
    )


def test_rounds_hold_back_a_fair_eighth_unless_the_run_began_with_a_crc():
    def held_back(keys):
        rounds, bits = Rounds(make_config(keys)), itertools.product("01", repeat=9)
        return np.array([x for x in bits if rounds._is_held_back(Problem((x,)))], int)

    fair = held_back({})
    assert 45 < len(fair) < 85
    assert (abs(fair.mean(axis=0) - 0.5) < 0.2).all()
    assert not held_back({"rounds.held_back": "crc32"})[:, :2].any()
