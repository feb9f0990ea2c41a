"""What a cluster's node does otherwise than a laptop: its locks, signals, memory and cores."""

import errno
import fcntl
import os
import signal

import pytest

from arith_jax.runtime import backend, interrupts, memory
from arith_jax.storage import locks, paths
from arith_jax.sweep import shares


def test_without_flock_a_dead_nodes_lock_expires_and_a_living_one_holds(tmp_path, monkeypatch):
    def missing(*_):
        raise OSError(errno.ENOSYS, "Function not implemented")

    monkeypatch.setattr(fcntl, "flock", missing)
    monkeypatch.setattr(locks, "_BEAT_SECONDS", 0.25)
    (tmp_path / ".lock").write_text("4242\nanother-node\n")
    folder = paths.path_of(tmp_path)
    with locks.writing(folder), pytest.raises(locks.InUseError), locks.writing(folder):
        pass
    assert not (tmp_path / ".lock").exists()


def test_sigusr1_waits_for_training_to_save():
    def train():
        with interrupts.deferred() as pending:
            signal.raise_signal(signal.SIGUSR1)
            seen.append(pending())

    seen, earlier = [], signal.signal(signal.SIGUSR1, lambda *_: None)
    try:
        with pytest.raises(interrupts.Interrupted):
            train()
    finally:
        signal.signal(signal.SIGUSR1, earlier)
    assert seen == [signal.SIGUSR1]


@pytest.mark.parametrize(
    ("line", "file"),
    [
        ("0::/slurm/job_7/step_0", "slurm/job_7/memory.max"),
        ("4:memory:/slurm/job_7", "memory/slurm/job_7/memory.limit_in_bytes"),
    ],
)
def test_the_memory_is_that_of_the_jobs_own_cgroup(tmp_path, monkeypatch, line, file):
    (tmp_path / file).parent.mkdir(parents=True)
    for name, text in {file: "12345", "memory.max": "max", "own": line}.items():
        (tmp_path / name).write_text(f"{text}\n")
    monkeypatch.setattr(memory, "_OWN_GROUPS", tmp_path / "own")
    monkeypatch.setattr(memory, "_CGROUPS", tmp_path)
    assert memory.host_bytes() == 12345


def test_workers_keep_to_the_cores_that_slurm_gave(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(64)), raising=False)
    assert len(shares.shares(100)) == 64
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "4")
    assert (backend.cores(), len(shares.shares(100))) == (4, 4)
    assert [x.environment["SLURM_CPUS_PER_TASK"] for x in shares.shares(2)] == ["2", "2"]


def test_a_shard_starts_only_its_own_hosts_chips(tmp_path, monkeypatch):
    for chip in range(4):
        (tmp_path / f"accel{chip}").touch()
    (tmp_path / "libtpu.py").touch()
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(shares, "_TPU_CHIPS", [f"{tmp_path}/accel*"])
    monkeypatch.setattr(os, "environ", {"TPU_VISIBLE_DEVICES": "3,2,1,0"})
    shares.keep_to_this_host()
    bounds = {"TPU_PROCESS_BOUNDS": "1,1,1", "TPU_CHIPS_PER_PROCESS_BOUNDS": "2,2,1"}
    assert os.environ == bounds | {"TPU_VISIBLE_DEVICES": "3,2,1,0"}
