"""A result belongs to exactly what produced it, and damage never becomes a wrong number."""

import importlib
import json
import os
import shutil
import sys
from pathlib import Path

import jax
import numpy as np
import pytest

import arith_jax
from arith_jax.cli.main import main
from arith_jax.comparison.reading import read_runs
from arith_jax.comparison.settings import settings_of
from arith_jax.config.schema import make_config
from arith_jax.runtime.compile_cache import drop_torn_entries
from arith_jax.storage import paths
from arith_jax.storage.identity import changes, own_code
from arith_jax.sweep.plan import plan_runs
from arith_jax.sweep.runner import Sweep
from tests.helpers import SMALL, config_flags, optimized, slow, snapshot, train_words

SCHEME = """
from arith_jax.extend import PositionScheme
from own_constants import SLOPE

class Ramp(PositionScheme):
    def embed(self, x, positions):
        return x.at[0].add(SLOPE * positions)
"""
OWN = SMALL | {"model.position": "own_scheme:Ramp", "steps": 2, "model.init_std": 0.3}
OWN |= {"optimizer.schedule": "constant"}


@pytest.fixture
def write_scheme(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def write(slope, more=""):
        for name, text in (("own_constants", f"SLOPE = {slope}"), ("own_scheme", SCHEME + more)):
            (tmp_path / f"{name}.py").write_text(text)
            sys.modules.pop(name, None)
        return own_code(make_config(OWN))

    return write


def said(capsys, *words):
    assert main(list(map(str, words))) == 0
    return capsys.readouterr().err


def pooled(folder):
    runs = read_runs([folder]).runs
    return sorted(len(setting.runs) for setting in settings_of(runs))


def test_the_hash_follows_what_a_piece_rests_on(write_scheme):
    assert write_scheme(1) == write_scheme(1, "# A note.\nOTHER = 2\n") != write_scheme(20)


FILLED = '''
from arith_jax.extend import PositionScheme
TABLE, CACHE = {{"slope": 1}}, {{}}
TABLE.update(slope={slope})

class Ramp(PositionScheme):
    """{words}"""
    def embed(self, x, positions):
        from own_constants import shift
        return x + CACHE.setdefault(x.ndim, TABLE["slope"]) * positions + shift()

def get_config():
    return dict(steps={steps}, seed=TABLE["slope"])
CONFIG = get_config()
{more}
'''


def test_the_hash_follows_filled_tables_and_inner_imports_but_no_docstring(write_scheme, tmp_path):
    def digest(shift=0, **edits):
        write_scheme(1)
        text = FILLED.format(**{"slope": 2, "words": "A ramp.", "steps": 5, "more": ""} | edits)
        for name, code in (("own_constants", f"def shift(): return {shift}"), ("own_scheme", text)):
            (tmp_path / f"{name}.py").write_text(code)
            del sys.modules[name]
        importlib.import_module("own_scheme").CACHE[edits.get("steps")] = 1
        return own_code(make_config(OWN))

    second = "class Other(Ramp):\n    rate = TABLE['slope']"
    assert digest() == digest(words="It adds a ramp.") == digest(steps=500) == digest(more=second)
    assert digest() != digest(slope=30)
    assert digest() != digest(shift=10)


@pytest.mark.parametrize("folder", ["site-packages", "dist-packages", "my-packages"])
def test_a_library_outside_the_environment_is_no_part_of_the_hash(
    write_scheme, tmp_path, monkeypatch, folder
):
    """Such as one from `pip install --user`. A folder of the user's own still counts."""

    def digest(shift):
        write_scheme(1)
        (tmp_path / "own_scheme.py").write_text(
            FILLED.format(slope=2, words="", steps=5, more="").replace("own_constants", "elsewhere")
        )
        (tmp_path / folder / "elsewhere.py").write_text(f"def shift(): return {shift}")
        monkeypatch.syspath_prepend(tmp_path / folder)
        for name in ("own_scheme", "elsewhere"):
            sys.modules.pop(name, None)
            importlib.import_module(name)
        return own_code(make_config(OWN))

    (tmp_path / folder).mkdir()
    assert (digest(0) != digest(10)) == (folder == "my-packages")


def test_a_hash_of_the_first_kind_is_no_false_alarm(write_scheme):
    stored = {"model.position": "9fd716aaaac455a1"}
    assert changes(stored, write_scheme(1)) == []
    assert changes(stored, write_scheme(20)) == ["model.position"]


@pytest.mark.parametrize("start", ["run", "."])
def test_opening_a_run_imports_nothing_from_inside_it(workdir, refused, cli, monkeypatch, start):
    (workdir / "planted.py").write_text(f"open({str(workdir / 'ran')!r}, 'w')\n")
    record = json.loads((workdir / "run.json").read_text())
    record["config"]["task"] = "planted:Task" if start == "run" else "run.planted:Task"
    (workdir / "run.json").write_text(json.dumps(record))
    monkeypatch.setattr(sys, "path", sys.path.copy())
    monkeypatch.chdir(workdir.parent / start)
    assert "inside the run" in refused("ask", f"--workdir={workdir}", "1+2")
    del record["earlier_hashes"]  # Reading an older run does import its pieces.
    (workdir / "run.json").write_text(json.dumps(record))
    assert arith_jax.load_results(workdir)["runs"]
    assert not (workdir / "ran").exists()


@slow
def test_changed_code_is_scored_apart_and_never_replaces_a_result(
    write_scheme, capsys, refused, tmp_path
):
    write_scheme(0.01)
    folder, window = tmp_path / "run", (range(10), range(10))
    first = arith_jax.train_run("equivalence_add", folder, OWN)
    arith_jax.load_run(folder).score_lattice(*window, save=tmp_path / "old.npy")

    write_scheme(-0.0005)
    run = arith_jax.load_run(folder)
    assert "model.position has changed" in capsys.readouterr().err
    assert run.score_lattice(*window, save=tmp_path / "new.npy").reused_pairs == 0
    answers = run.ask(*(f"{a}+{b}" for a in range(10) for b in range(10)))
    assert list(map(str, np.load(tmp_path / "new.npy").ravel())) == answers
    assert (np.load(tmp_path / "old.npy") != np.load(tmp_path / "new.npy")).any()

    scored = run.score_lengths([2], examples=20)
    assert (scored["role"], Path(scored["file"]).parts[-4]) == ("extra", "changed_code")

    before = snapshot(folder)
    for steps in (2, 4):
        cause = refused(*train_words(folder, OWN | {"steps": steps}))
        assert "The code of own_scheme:Ramp (model.position) has changed" in cause
    assert snapshot(folder) == before
    write_scheme(0.01)
    assert arith_jax.train_run("equivalence_add", folder, OWN) == first | {"resumed_from": 2}


@slow
def test_a_run_is_held_to_the_content_of_its_files(cli, refused, tmp_path):
    file, runs = tmp_path / "train.txt", tmp_path / "runs"
    keys = SMALL | {"data.train_file": file, "steps": 0, "data.digits": 3, "data.ood_digits": 4}
    keys |= {"format.operand_digits": 4}
    file.write_text("12+3\n45+6\n7+8")
    cli(*train_words(runs / "a", keys))
    run = arith_jax.load_run(runs / "a")
    assert run.score_lattice(range(3), range(3)).rule == "(a mod 100) + (b mod 10)"

    file.write_text("12+3\n45+6\n7+9")
    assert "have changed" in refused(*train_words(runs / "a", keys))
    cli(*train_words(runs / "b", keys | {"seed": 1}))
    assert pooled(runs) == [1, 1]

    for name in ("result.json", "problems.json"):
        (runs / "a" / name).unlink()
    assert "lost its problems.json" in refused(*train_words(runs / "a", keys))
    assert arith_jax.load_run(runs / "a").score_file(file)["trained_on"] is None
    file.write_text("12+3\n45+6\n7+8")
    cli(*train_words(runs / "a", keys))
    assert (runs / "a" / "problems.json").exists()


@slow
@optimized
def test_a_lost_checkpoint_is_named_and_made_again(trained, workdir, cli, capsys, refused):
    shutil.rmtree(workdir / "checkpoints" / "400")
    assert "has lost step 400" in said(capsys, "ask", f"--workdir={workdir}", "1+2")
    again = cli(*train_words(workdir), "--json")
    assert (again["resumed_from"], again["identity"]) == (300, trained[1]["identity"])
    shutil.rmtree(workdir / "checkpoints")
    assert "has lost its checkpoints" in refused("ask", f"--workdir={workdir}", "1+2")
    assert cli(*train_words(workdir), "--json")["resumed_from"] == 0


def test_a_sweep_takes_up_a_damaged_last_checkpoint(trained, tmp_path):
    (planned,) = plan_runs(make_config(SMALL), [{}])
    run = shutil.copytree(trained[0], tmp_path / planned.name)
    (tmp_path / "sweep.json").write_text('{"format_version": 1}')
    assert Sweep([planned], paths.path_of(tmp_path)).pending([planned]) == set()
    (run / "checkpoints/400/params/_METADATA").write_text("rotten")
    assert Sweep([planned], paths.path_of(tmp_path)).pending([planned]) == {planned.name}


def test_a_report_pools_only_what_is_alike(trained, tmp_path):
    def copy(name, **changes):
        folder = shutil.copytree(trained[0], tmp_path / "runs" / name)
        record = json.loads((folder / "run.json").read_text())
        record["config"]["seed"] = changes.pop("seed", 0)
        (folder / "run.json").write_text(json.dumps(record | changes))
        return folder

    for name, seed in (("a", 0), ("a again", 0), ("b", 1)):
        copy(name, seed=seed)
    assert pooled(tmp_path / "runs") == [2]
    arith_jax.load_run(tmp_path / "runs/b", step=0).score_lengths([2], examples=5)
    assert pooled(tmp_path / "runs") == [1, 1]

    for seed, name in enumerate("xy"):
        copy(f"imported/{name}/model", seed=seed, origin={"kind": "mingpt", "sha256": name})
    assert pooled(tmp_path / "runs/imported") == [1, 1]
    (tmp_path / "links").mkdir()
    (tmp_path / "links/run").symlink_to(tmp_path / "runs/a")
    (tmp_path / "links/loop").symlink_to(tmp_path / "links")
    assert pooled(tmp_path / "links") == [1]


def test_damaged_results_block_nothing(workdir, trained, cli):
    rows = (workdir / "metrics.jsonl").read_text()
    (workdir / "metrics.jsonl").write_text("\n{torn\n7\n" + rows)
    window = "eval", "lattice", f"--workdir={workdir}", "--a=0:20", "--b=0:20", "--json"
    first = cli(*window)
    for path in (workdir / "result.json", paths.local(first["directory"]) / "result.json"):
        path.write_text("")
    assert cli(*window)["correct"] == first["correct"]
    assert cli(*train_words(workdir), "--json")["id_accuracy"] == trained[1]["id_accuracy"]
    assert (workdir / "metrics.jsonl").read_text() == rows
    assert (workdir / "metrics.damaged").read_text() == "{torn\n7\n"


def test_torn_compiled_programs_are_dropped(tmp_path):
    whole = jax._src.compilation_cache.compress_executable(bytes(range(99)))
    for name, content in {"whole": whole, "torn": whole[:9], "untimed": whole}.items():
        (tmp_path / f"{name}-cache").write_bytes(content)
        (tmp_path / f"{name}-atime").write_bytes(bytes(8))
    (tmp_path / "untimed-atime").unlink()
    drop_torn_entries(tmp_path)
    assert [path.name for path in tmp_path.glob("*-cache")] == ["whole-cache"]


def test_a_read_only_run_is_scored(workdir, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(os, "access", lambda path, mode: str(workdir) not in str(path))  # As root.
    before, run = snapshot(workdir), arith_jax.load_run(workdir)
    assert run.score_lengths([2], examples=5)["file"].startswith(str(tmp_path / "cache"))
    assert run.score_lattice(range(20), range(20)).pairs == 400
    assert snapshot(workdir) == before


TOO_MUCH = {
    "Lower model.width": {"model.width": 16_384, "model.heads": 4, "model.layers": 32},
    "'rope_base'. Choose from": {"options.rope_base": 500},
    "Did you mean 'modulus'": {"options.modulos": 5},
    "Did you mean 'none'": {"model.position": "nope"},
    "Did you mean 'optimizer.learning_rate'": {"lr": 1},
}


@pytest.mark.parametrize("cause", TOO_MUCH)
def test_what_cannot_work_is_refused_before_it_starts(refused, tmp_path, cause):
    flags = config_flags(TOO_MUCH[cause])
    assert cause in refused(
        "train", "--config=equivalence_add", f"--workdir={tmp_path}/run", *flags
    )
    assert not (tmp_path / "run").exists()


def test_a_batch_too_large_for_an_accelerator_is_refused(refused, tmp_path, as_gpu):
    as_gpu()  # A CPU takes any batch a part at a time.
    words = train_words(tmp_path / "run", {"batch_size": 2**20, "model.size": "mini"})
    assert "Lower batch_size" in refused(*words)
    assert not (tmp_path / "run").exists()


def test_too_many_long_problems_are_refused(refused, trained):
    flags = f"--workdir={trained[0]}", "--lengths=10000", "--examples=1000000"
    assert "10,000,000,000 symbols" in refused("eval", "lengths", *flags)
