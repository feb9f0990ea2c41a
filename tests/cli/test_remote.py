"""`gs://` paths, on a local stand-in."""

import io
import os
import re
import time

import numpy as np
import pytest
from etils import epath

import arith_jax
from arith_jax.cli.main import main
from arith_jax.storage import checkpoints, files, locks, paths
from tests import bucket
from tests.helpers import ROOT, SMALL, finish, optimized, slow, snapshot, start, train_words

RUN = "gs://stand-in/runs/my run"


@pytest.fixture(autouse=True)
def stand_in(tmp_path, monkeypatch):
    (tmp_path / "bucket").mkdir()
    monkeypatch.setenv(bucket.FOLDER, str(tmp_path / "bucket"))
    monkeypatch.setattr(locks, "_BEAT_SECONDS", 0.2)
    monkeypatch.chdir(tmp_path)
    bucket.install()


@slow
@optimized
def test_a_run_trains_resumes_and_is_scored_in_a_bucket(cli, trained, tmp_path):
    assert cli(*train_words(RUN), "--json")["loss"] == trained[1]["loss"]
    run = epath.Path(RUN)
    (run / "result.json").unlink()
    (run / "checkpoints/400/uploading").write_bytes(b"")
    (run / "checkpoints/300/params/_METADATA").write_bytes(b"rotten")
    resumed = cli(*train_words(RUN), "--json")
    assert (resumed["resumed_from"], resumed["loss"]) == (150, trained[1]["loss"])
    assert (run / "checkpoints/300.damaged/params/_METADATA").read_bytes() == b"rotten"

    window = "eval", "lattice", f"--workdir={RUN}", "--a=10:13", "--b=30:35", "--json"
    assert cli(*window)["figure"].startswith(RUN)
    assert cli(*window, f"--save={RUN}/all.npy")["reused_pairs"] == 15
    with (run / "all.npy").open("rb") as file:
        assert [str(np.load(file)[2, 4])] == arith_jax.load_run(trained[0]).ask("12+34")
    assert str(arith_jax.load_run(RUN).workdir) == RUN
    assert os.listdir(tmp_path) == ["bucket"]


def test_a_live_lease_refuses_and_a_dead_one_does_not():
    run = epath.Path(RUN)
    (run / ".lock").write_bytes(b"left by a machine that was taken away")
    with locks.writing(run), pytest.raises(arith_jax.InputError, match="Another command"):
        locks.writing(run).__enter__()
    assert not (run / ".lock").exists()


@slow
def test_a_sweep_and_its_report_in_a_bucket(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("from tests import bucket; bucket.install()")
    words = "sweep", *train_words(RUN, SMALL | {"steps": 5, "test.lengths": "2"})[1:]
    status, _, err = finish(start(*words, PYTHONPATH=f"{tmp_path}:{ROOT}"))
    assert status == 0, err
    assert "Learning curves" in epath.Path(RUN, "report/index.html").read_text()
    assert epath.Path(RUN, "base/seed0.log").exists()


def test_a_failing_bucket_stops_no_heartbeat_and_gives_no_traceback(monkeypatch, capsys):
    run, faults = epath.Path(RUN), []

    def failing(self, *arguments, **options):
        faults.append(1)
        raise bucket.HttpError("503")

    with locks.writing(run):
        with monkeypatch.context() as patch:
            patch.setattr(bucket.Bucket, "_open", failing)
            wait_until(lambda: len(faults) > 1)
        before = (run / ".lock").read_bytes()
        wait_until(lambda: (run / ".lock").read_bytes() != before)
        wait_until(lambda: files.lost_leases or (run / ".lock").write_bytes(b"another's") == 0)
        with pytest.raises(arith_jax.InputError, match="took over"):
            files.write_json(run / "result.json", {})
    assert (run / ".lock").read_bytes() == b"another's"

    (run / "run.json").write_bytes(b"{}")
    monkeypatch.setattr(bucket.Bucket, "_open", failing)
    assert main(["ask", f"--workdir={RUN}", "1+2"]) == 1
    assert "The bucket failed: 503" in capsys.readouterr().err


@pytest.mark.parametrize("part", ["checkpoints", "metrics.jsonl", "400/params"])
def test_a_bucket_that_refuses_stops_training_and_loses_nothing(
    workdir, tmp_path, monkeypatch, capsys, part
):
    for name in ("result.json", ".lock"):
        (workdir / name).unlink()
    for file in paths.files_below(paths.path_of(workdir)):
        files.write_bytes(f"{RUN}/{file.relative_to(workdir)}", file.read_bytes())
    before, info = snapshot(tmp_path / "bucket"), bucket.Bucket.info

    def forbidden(self, path, **options):
        if part in path:
            raise OSError(f"Forbidden: {path}")
        return info(self, path, **options)

    monkeypatch.setattr(bucket.Bucket, "info", forbidden)
    assert main(list(train_words(RUN))) == 1
    assert "Forbidden" in capsys.readouterr().err
    assert snapshot(tmp_path / "bucket") == before


def wait_until(condition):
    assert any(condition() or time.sleep(0.05) for _ in range(600))


def test_an_interrupted_write_leaves_the_old_object(monkeypatch):
    def half(upload, content):
        io.BytesIO.write(upload, content[:2])
        raise KeyboardInterrupt

    files.write_bytes(f"{RUN}/file", b"old")
    monkeypatch.setattr(bucket._Upload, "write", half, raising=False)
    with pytest.raises(KeyboardInterrupt):
        files.write_bytes(f"{RUN}/file", b"the new one")
    assert epath.Path(RUN, "file").read_bytes() == b"old"


def test_a_folder_of_the_console_is_empty_and_a_local_gs_is_no_bucket():
    bucket._object(RUN.removeprefix("gs://") + "/").write_bytes(b"")
    assert epath.Path(RUN).is_dir()
    assert paths.children(epath.Path(RUN)) == []
    files.require_vacant(epath.Path(RUN), "run")
    for text in ("/gs/scratch/run", "/s3/run"):
        child = paths.absolute(paths.path_of(text)) / "run.json"
        assert not child.exists()
        assert os.path.realpath(child) == f"{text}/run.json"


def test_checkpoints_work_under_a_path_that_epath_would_misread(tmp_path, monkeypatch):
    monkeypatch.setattr(paths, "_TAKEN_FOR_A_BUCKET", re.compile(re.escape(f"{tmp_path}/gs")))
    folder, weights = paths.path_of(tmp_path / "gs"), {"x": np.arange(3.0, dtype=np.float32)}
    checkpoints.save(folder, 1, params=weights)
    assert checkpoints.restore(folder, 1, params=weights)["params"]["x"].tolist() == [0, 1, 2]
    assert os.listdir(tmp_path / "gs") == ["1"]
