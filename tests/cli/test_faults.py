"""Each fault is real: processes die, disks fill and bytes rot."""

import json
import multiprocessing
import random
import shlex
import shutil
import signal
import subprocess
import sys

import jax
import numpy as np
import pytest

import arith_jax
from arith_jax.cli.main import main
from tests import doomed
from tests.helpers import (
    ROOT,
    SMALL,
    finish,
    optimized,
    slow,
    snapshot,
    start,
    train_words,
    wait_for,
)
from tests.training.test_train import metrics


def assert_same_run(path, other):
    weights = (arith_jax.load_run(x)._loaded.params for x in (path, other))
    jax.tree.map(np.testing.assert_array_equal, *weights)
    assert metrics(path) == metrics(other)


@slow
@optimized
def test_twenty_kills_change_no_bit(cli, trained, tmp_path):
    """One run dies twenty times: as it is created, as it resumes, between saves and in them."""
    words, rng = train_words(tmp_path, SMALL | {"checkpoint_every": 5}), random.Random(0)
    forks = multiprocessing.get_context("forkserver")  # So the imports are waited for only once.
    forks.set_forkserver_preload(["arith_jax.training.train", "orbax.checkpoint"])
    for attempt in range(20):
        pattern = str(tmp_path) if attempt < 5 else r"checkpoints/\.|metrics"
        fate = {"pattern": pattern, "count": rng.randint(1, 8 + 4 * attempt)}
        fate |= {"signal": signal.SIGKILL, "delay": rng.choice([0, rng.random() / 20])}
        (process := forks.Process(target=doomed.run, args=(fate, words), daemon=True)).start()
        process.join(400)
        assert process.exitcode == -signal.SIGKILL
    assert list(tmp_path.glob("checkpoints/.*.partial")), "no kill fell within a save"
    result = cli(*words, "--json")
    assert 0 < result["resumed_from"] < 400
    assert result["loss"] == trained[1]["loss"]
    assert_same_run(tmp_path, trained[0])


@slow
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
@optimized
def test_a_signal_saves_and_says_how_to_resume(cli, trained, tmp_path, number):
    fate = {"pattern": "/metrics.jsonl$", "count": 2, "signal": number}
    status, out, err = finish(start(*train_words(tmp_path / "my run"), fate=fate))
    assert (status, out) == (128 + number, "")
    assert "Step 100 is saved" in err
    assert cli(*shlex.split(err.splitlines()[-1])[1:], "--json")["resumed_from"] == 100
    assert_same_run(tmp_path / "my run", trained[0])


@slow
@optimized
def test_a_killed_lattice_resumes_to_the_same_counts(cli, workdir, trained, tmp_path):
    window = "eval", "lattice", "--a=0:416", "--b=0:300"
    fate = {"pattern": r"tiles/\.", "count": 10, "signal": signal.SIGKILL}
    assert finish(start(*window, f"--workdir={workdir}", fate=fate))[0] == -signal.SIGKILL
    resumed = cli(*window, f"--workdir={workdir}", "--json")
    whole = cli(*window, f"--workdir={shutil.copytree(trained[0], tmp_path / 'whole')}", "--json")
    assert 0 < resumed["reused_pairs"] < resumed["pairs"] == 416 * 300
    assert (resumed["regions"], resumed["exceptions"]) == (whole["regions"], whole["exceptions"])


@slow
@optimized
def test_a_sweep_resumes_after_a_signal_and_after_a_kill(cli, tmp_path):
    def sweep(name):
        settings = SMALL | {"steps": 1_500, "eval_every": 250, "checkpoint_every": 500}
        return "sweep", *train_words(tmp_path / name, settings)[1:], "--seeds=0,1", "--noreport"

    first = tmp_path / "hit" / "base" / "seed0"
    process = start(*sweep("hit"))
    wait_for(lambda: (first / "metrics.jsonl").exists() and len(metrics_of(first)) > 1, process)
    process.terminate()
    status, _, err = finish(process)
    assert (status, "To resume" in err) == (143, True)
    assert arith_jax.load_run(first).step >= 250

    process = start(*sweep("hit"))
    wait_for((first / "checkpoints" / "1000").exists, process)
    process.kill()
    assert finish(process)[0] == -signal.SIGKILL
    resumed, whole = (cli(*sweep(name), "--json")["runs"] for name in ("hit", "whole"))
    assert resumed[0]["timed_from"] >= 1_000
    for run, alone in zip(resumed, whole, strict=True):
        assert run["loss"] == alone["loss"]
        assert_same_run(tmp_path / "hit" / run["name"], tmp_path / "whole" / run["name"])


def metrics_of(path):
    return (path / "metrics.jsonl").read_text().splitlines()


@slow
def test_a_run_resumes_on_another_number_of_devices(trained, workdir):
    (workdir / "result.json").unlink()
    shutil.rmtree(workdir / "checkpoints" / "400")
    status, out, err = finish(start(*train_words(workdir), "--json", JAX_NUM_CPU_DEVICES="3"))
    assert status == 0, err
    result = json.loads(out)
    assert (result["resumed_from"], result["platform"]["devices"]) == (300, 3)
    assert result["loss"] == pytest.approx(trained[1]["loss"], abs=1e-3)


def flip_a_bit(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


@pytest.mark.parametrize("harm", ["bit", pytest.param("cut, with no checksums", marks=slow)])
@optimized
def test_a_damaged_checkpoint_is_named_passed_over_and_kept(trained, workdir, capsys, harm):
    newest = workdir / "checkpoints" / "400"
    weights = [path for path in (newest / "params").rglob("*") if path.is_file()]
    if harm == "bit":
        flip_a_bit(max(weights, key=lambda path: path.stat().st_size))
    else:
        for path in (newest / "checksums.json", workdir / "result.json"):
            path.unlink()
        for path in weights:
            path.write_bytes(path.read_bytes()[:20])
    before = snapshot(newest)

    assert arith_jax.load_run(workdir).step == 300
    assert f"{newest}: it is damaged" in capsys.readouterr().err
    assert main([*train_words(workdir), "--json"]) == 0
    out, err = capsys.readouterr()
    assert (json.loads(out)["resumed_from"], "Using step 300" in err) == (300, True)
    assert_same_run(workdir, trained[0])
    kept = snapshot(newest.with_name("400.damaged"))
    assert sorted(filter(None, kept.values())) == sorted(filter(None, before.values()))


@slow
@optimized
def test_a_full_disk_stops_the_run_and_its_checkpoint_stands(cli, trained, tmp_path):
    """On a small disk of its own. Where none can be mounted, a limit on files stands in."""
    disk, run = tmp_path / "disk", tmp_path / "run"
    disk.mkdir()
    size = sum(-(-x.stat().st_size // 4_096) for x in trained[0].rglob("*") if x.is_file()) * 4
    mount = f"mount -t tmpfs -o size={size * 2 // 3}k none {shlex.quote(str(disk))}"
    apart = ["unshare", "-rm", "sh", "-c"]
    if shutil.which("unshare") and subprocess.run([*apart, mount]).returncode == 0:
        train = shlex.join([sys.executable, "-m", "arith_jax", *train_words(disk)])
        script = f"{mount}; {train}; s=$?; {shlex.join(['cp', '-r', str(disk), str(run)])}; exit $s"
        done = subprocess.run([*apart, script], cwd=ROOT, capture_output=True, text=True)
        status, err, cause = done.returncode, done.stderr, "No space left on device"
    else:
        fate = {"pattern": r"checkpoints/\.300", "limit": 5_000}
        (status, _, err), cause = finish(start(*train_words(run), fate=fate)), "File too large"
    assert (status, cause in err.splitlines()[-1], "Traceback" in err) == (1, True, False), err
    assert cli(*train_words(run), "--json")["resumed_from"] in (150, 300)
    assert_same_run(run, trained[0])


@slow
def test_a_second_writer_is_refused_and_a_dead_one_does_not_block(cli, tmp_path, capsys):
    words = train_words(tmp_path, SMALL | {"steps": 1})
    first = start(*words, fate={"pattern": "metrics", "signal": signal.SIGSTOP})
    try:
        wait_for((tmp_path / "run.json").exists, first)
        assert main(words) == 2
        assert "Another command is writing" in capsys.readouterr().err
    finally:
        first.kill()
        finish(first)
    assert cli(*words, "--json")["step"] == 1
