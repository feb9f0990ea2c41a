"""A sweep from Python, in shards, and on Slurm, whose two commands are stood in for here."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest

import arith_jax
from arith_jax.config.schema import make_config
from tests.helpers import COPY, slow

CONFIG = COPY | {"steps": 4, "test.lengths": "3,5", "test.examples": 8, "data.test_size": 20}
GRID = {"model.position": ["rope", "alibi", "none"]}
SBATCH = f"""#!{sys.executable}
import json, pathlib, sys
log = pathlib.Path(sys.argv[0]).with_name("calls")
calls = json.loads(log.read_text())
if "--partition=nowhere" in sys.argv:
    sys.exit("sbatch: error: invalid partition specified: nowhere")
log.write_text(json.dumps([*calls, [sys.argv[1:], sys.stdin.read()]]))
print(f"{{len(calls) + 7}};cluster")
"""


def names(result):
    return [run["name"] for run in result["runs"]]


@pytest.mark.parametrize(("count", "group"), [(1, None), (2, None), (5, None), (4, 2), (20, 4)])
def test_shards_hold_each_run_once_and_keep_groups_whole(tmp_path, count, group):
    def listed(shard):
        options = {"dry_run": True, "group": group, "shard": shard}
        return names(
            arith_jax.run_sweep(make_config(CONFIG), tmp_path, GRID, np.arange(4), **options)
        )

    shards = [listed(f"{index}/{count}") for index in range(min(count, 5))]
    assert sorted(name for shard in shards for name in shard) == sorted(listed(None))
    assert group or all(shards)
    for shard in shards:
        settings = [name.partition("/")[0] for name in shard]
        assert all(settings.count(setting) % (group or 1) == 0 for setting in settings)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"shard": "2/2"}, "from 0 to N - 1"),
        ({"shard": "0/2", "slurm": True}, "not both"),
        ({"sbatch": "--time=5"}, "are for slurm"),
        ({"grid": {"model.position": "rope"}}, "list of one or more"),
        ({"seeds": []}, "list of one or more"),
        ({"grid": {"model.position": ["__main__:Mine"]}}, "Move it to a file"),
        ({"grid": GRID, "overrides": {"model.position": "t5"}}, "both set"),
        ({"group": 0}, "whole number"),
    ],
)
def test_bad_arguments_are_refused_before_anything_is_written(tmp_path, options, cause):
    with pytest.raises(arith_jax.InputError, match=cause):
        arith_jax.run_sweep(make_config(CONFIG), tmp_path / "sweep", **options)
    assert not (tmp_path / "sweep").exists()


@pytest.fixture
def slurm(tmp_path, monkeypatch):
    """A folder whose `calls` lists what sbatch got, and whose `queue` is what squeue prints."""
    (folder := tmp_path / "bin").mkdir()
    scripts = {"sbatch": SBATCH, "squeue": f"#!/bin/sh\ncat '{folder}/queue'", "queue": "3 N/A\n"}
    for name, text in (scripts | {"calls": "[]"}).items():
        (folder / name).write_text(text)
        (folder / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")
    (tmp_path / "mine.py").write_text(f"get_config = lambda: {CONFIG}")
    return folder


def words_for(slurm):
    workdir = slurm.parent / "a $sweep's 100%"
    flags = f"--workdir={workdir}", "--grid=model.position=rope,none", "--slurm", "--json"
    return "sweep", f"--config={slurm.parent / 'mine.py'}", *flags


def test_slurm_gets_the_users_options_and_only_what_is_not_queued(slurm, cli, refused):
    words = words_for(slurm)
    assert cli(*words, "--dry_run")["submitted"] == [0, 1]
    assert "invalid partition" in refused(*words, "--sbatch=--partition=nowhere")
    assert "own array" in refused(*words, "--sbatch=--array=0-9")
    assert cli(*words, "--sbatch=--time=5 --comment='a b'")["job"] == "7"
    (slurm / "queue").write_text("7 1\n")
    assert "scancel 7" in refused(*words, "--seeds=0,1")
    again = cli(*words)
    assert (again["submitted"], again["queued"]) == ([0], [1])
    (first, _), (second, _) = json.loads((slurm / "calls").read_text())
    assert first[-4:] == ["--time=5", "--comment=a b", "--array=0,1", "--parsable"]
    assert {"--array=0", "--requeue"} <= set(second)


@slow
def test_the_jobs_train_their_shards_and_the_last_one_reports(slurm, cli):
    words = *words_for(slurm), "--tune=model.rope_base=50,500", "--tune_seeds=5", "--group=2"
    cli(*words)
    (slurm.parent / "mine.py").write_text("The jobs do not read this.")
    ((_, script),) = json.loads((slurm / "calls").read_text())
    for index, reported in (("1", False), ("0", True)):
        environment = os.environ | {"SLURM_ARRAY_TASK_ID": index}
        subprocess.run(["sh", "-c", script], env=environment, check=True)
        assert bool(list(slurm.parent.glob("*/report/table.tex"))) == reported
        if not reported:
            (slurm.parent / "mine.py").write_text(f"get_config = lambda: {CONFIG}")
            assert cli(*words, "--dry_run")["submitted"] == [0]
    (table,) = slurm.parent.glob("*/report/table.md")
    assert "For rope, tuning chose" in (note := table.read_text("utf-8"))
    assert "Not tuned: none." in note


@slow
def test_a_script_needs_no_main_guard(tmp_path):
    (tmp_path / "script.py").write_text(
        "import arith_jax\n"
        "print('once')\n"
        f"keys = {CONFIG}\n"
        "result = arith_jax.run_sweep('equivalence_add', 'runs', overrides=keys, report=False)\n"
        "print(result['runs'][0]['status'])\n"
    )
    done = subprocess.run([sys.executable, "script.py"], cwd=tmp_path, stdout=-1, text=True)
    assert done.stdout.split() == ["once", "finished"]


def test_a_greeting_hides_no_job_and_the_job_gets_what_decides_its_results(slurm, cli, monkeypatch):
    script = (
        (slurm / "sbatch").read_text().replace("\n", "\nprint('Welcome to node 12\\nfine')\n", 1)
    )
    (slurm / "sbatch").write_text(script)
    monkeypatch.setenv("XLA_FLAGS", os.environ["XLA_FLAGS"])  # The command changes it.
    words = *words_for(slurm), "--deterministic", "--throttle=1"
    assert cli(*words)["job"] == "7"
    (slurm / "queue").write_text("7 0\n7 1\n")
    assert cli(*words)["submitted"] == []
    ((options, script),) = json.loads((slurm / "calls").read_text())
    assert "--array=0,1%1" in options
    assert "--xla_gpu_deterministic_ops=true" in script


def test_what_would_hide_the_job_is_refused_before_it_is_submitted(slurm, refused, monkeypatch):
    for option in ("--quiet", "-Q", "--test-only", "--cluster=x", "-Mx"):
        assert f"Leave out {option}" in refused(*words_for(slurm), f"--sbatch={option}")
    monkeypatch.setenv("SBATCH_CLUSTERS", "x")
    assert "Unset SBATCH_CLUSTERS" in refused(*words_for(slurm))
    assert json.loads((slurm / "calls").read_text()) == []
