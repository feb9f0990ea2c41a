"""Two real processes on loopback, of one device each, against one process of two."""

import json
import shutil
import signal

import numpy as np
import pytest

import arith_jax
from tests.helpers import COPY, SMALL, finish, optimized, slow, start, train_words
from tests.servers import free_port
from tests.tiny_models import on_model


def on_two_hosts(*words, own=((), ()), fates=(None, None)):
    joining = "--distributed", f"--coordinator=127.0.0.1:{free_port()}", "--hosts=2"
    hosts = [
        start(*words, *joining, f"--host_id={i}", *own[i], fate=fates[i], JAX_NUM_CPU_DEVICES="1")
        for i in (0, 1)
    ]
    try:
        return list(map(finish, hosts))
    finally:
        for host in hosts:
            host.kill()


def results(*words, **options):
    outcomes = on_two_hosts(*words, "--json", **options)
    assert [status for status, _, _ in outcomes] == [0, 0], outcomes
    assert all("on each of 2 hosts" in err for _, _, err in outcomes)
    return [json.loads(out) for _, out, _ in outcomes]


def never_writes(pattern):
    """Host 1 dies if it touches such a file."""
    return None, {"pattern": pattern, "signal": signal.SIGKILL}


@slow
def test_training_saves_when_one_host_is_told_to_stop_and_ends_as_on_one_host(cli, tmp_path):
    settings = SMALL | {"steps": 30, "eval_every": 10}
    words = train_words(tmp_path / "two", settings)
    fate = {"pattern": "/metrics.jsonl$", "count": 2, "signal": signal.SIGTERM}
    for status, _, err in on_two_hosts(*words, fates=(fate, None)):
        assert (status, "Step 10 is saved" in err) == (143, True), err
    alone = cli(*train_words(tmp_path / "one", settings), "--json")
    for result in results(*words, fates=never_writes(r"metrics|\.result|checkpoints/\.")):
        assert (result["resumed_from"], result["platform"]["devices"]) == (10, 1)
        assert result["loss"] == pytest.approx(alone["loss"], abs=1e-5)
        assert result["id_accuracy"] == pytest.approx(alone["id_accuracy"], abs=0.01)
    assert arith_jax.load_run(tmp_path / "two").step == 30


@slow
def test_fine_tuning_ends_as_on_one_host(cli, tiny_gpt2, tmp_path):
    settings = on_model(tiny_gpt2) | {"steps": 5}
    alone = cli(*train_words(tmp_path / "one", settings), "--json")
    for result in results(*train_words(tmp_path / "two", settings)):
        assert result["loss"] == pytest.approx(alone["loss"], abs=1e-5)


@slow
@optimized
def test_the_lattice_has_the_same_counts(cli, trained, workdir, tmp_path):
    window, other = ("eval", "lattice", "--a=0:416", "--b=0:300"), tmp_path / "one"
    shutil.copytree(trained[0], other)
    alone = cli(*window, f"--workdir={other}", f"--save={tmp_path / 'one.npy'}", "--json")
    words = *window, f"--workdir={workdir}", f"--save={tmp_path / 'two.npy'}"
    for result in results(*words, fates=never_writes(r"\.(result|two|lattice)\.")):
        for key in ("pairs", "correct", "rule_matches", "regions", "exceptions", "reused_pairs"):
            assert result[key] == alone[key]
    np.testing.assert_array_equal(*(np.load(tmp_path / f"{x}.npy") for x in ("one", "two")))


@slow
def test_rollouts_have_the_same_outcomes(cli, tmp_path):
    cli(*train_words(tmp_path, COPY | {"format.name": "references", "steps": 150}))
    words = "eval", "lengths", f"--workdir={tmp_path}", "--lengths=4,5", "--examples=700"
    alone = cli(*words, "--json")
    assert 0 < sum(cell["correct"] for cell in alone["cells"]) < 1_400
    assert [result["cells"] for result in results(*words)] == [alone["cells"]] * 2


@slow
def test_hosts_that_do_not_share_the_directory_stop_at_the_start(tmp_path):
    own = [[f"--workdir={tmp_path / name}"] for name in "ab"]
    for status, _, err in on_two_hosts(*train_words("unused"), own=own):
        assert (status, "Host 1 does not see" in err) == (2, True), err
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]
