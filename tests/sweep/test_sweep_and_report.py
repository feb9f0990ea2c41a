import csv
import html.parser
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import arith_jax
from arith_jax.comparison.names import label
from arith_jax.comparison.settings import Setting
from arith_jax.config.schema import make_config
from arith_jax.inference.inspection import attention_maps
from arith_jax.positions.registry import POSITIONS
from configs import compare_positions
from tests.helpers import COPY, TINY, experiment_with, random_params, slow, snapshot

FRAGILE = """
import os
from arith_jax.extend import PositionScheme

class Fragile(PositionScheme):
    def embed(self, x, positions):
        if os.path.exists("crash"):
            os._exit(1)
        return x
"""
SETTINGS = COPY | {"steps": 60, "eval_every": 30, "test.lengths": "3,5", "test.examples": 20}
NO_BACKEND = (
    "import sys; from arith_jax.cli.main import main; status = main();"
    "from jax._src import xla_bridge; assert not xla_bridge.backends_are_initialized();"
    "sys.exit(status)"
)


def sweep(folder, *flags):
    command = [sys.executable, "-c", NO_BACKEND, "sweep", "--config=mine.py", "--workdir=sweep"]
    done = subprocess.run([*command, "--noreport", "--json", *flags], cwd=folder, stdout=-1)
    return done.returncode, {run["name"]: run for run in json.loads(done.stdout)["runs"]}


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    """One run's process dies, and another's loss diverges."""
    folder = tmp_path_factory.mktemp("swept")
    grid = [{"model.position": "fragile:Fragile"}]
    grid += [{"model.position": "none", "optimizer.learning_rate": 1e30}]
    grid += [{"model.position": "rope", "seed": seed} for seed in (0, 1)]
    (folder / "mine.py").write_text(f"get_config = lambda: {SETTINGS}\nget_sweep = lambda: {grid}")
    (folder / "fragile.py").write_text(FRAGILE)
    (folder / "crash").touch()
    return folder, *sweep(folder)


@slow
def test_a_sweep_survives_failed_runs_and_resumes(swept, tmp_path):
    folder, status, runs = swept
    died, diverged, *finished = runs.values()
    assert status == 3
    assert "process died" in died["error"]
    assert "loss became nan" in diverged["error"]
    assert [(run["status"], run["step"]) for run in finished] == [("finished", 60)] * 2
    if hasattr(os, "sched_getaffinity") and len(os.sched_getaffinity(0)) <= len(runs):
        assert [run["platform"]["cores"] for run in finished] == [1, 1]
    alone = arith_jax.train_run(make_config(SETTINGS), tmp_path / "alone", finished[1]["settings"])
    assert finished[1]["loss"] == pytest.approx(alone["loss"], abs=1e-3) != finished[0]["loss"]

    folder = shutil.copytree(folder, tmp_path / "again")
    (folder / "crash").unlink()
    before = snapshot(folder / "sweep" / "position=rope")
    status, again = sweep(folder, "--grid=model.position=rope,fragile:Fragile")
    assert (status, [run["status"] for run in again.values()]) == (0, ["finished"] * 3)
    assert snapshot(folder / "sweep" / "position=rope") == before


def planned(cli, tmp_path, config, *flags):
    words = "sweep", f"--config={config}", f"--workdir={tmp_path / 'new'}", "--dry_run", "--json"
    runs = cli(*words, *flags)["runs"]
    assert not (tmp_path / "new").exists()
    assert len({run["name"] for run in runs}) == len(runs)
    return [run["settings"] for run in runs]


COMPARED = set(POSITIONS) - {"hard_alibi", "cope", "forgetting", "stick_breaking", "path"}


@pytest.mark.parametrize("size", ["cpu", "large"])
def test_compare_positions_has_every_scheme_in_two_panels(cli, tmp_path, size):
    runs = planned(cli, tmp_path, f"compare_positions:size={size}")
    for markers, schemes in (
        ("consecutive", COMPARED),
        ("none", COMPARED - {"marker"}),
    ):
        panel = [run["model.position"] for run in runs if run["format.markers"] == markers]
        assert sorted(panel) == sorted([*schemes] * 3)


def test_the_standard_comparison_has_every_scheme_and_tunes_each_alike():
    runs = compare_positions.get_sweep("standard")
    for task in ("add", "copy"):
        panel = [x for x in runs if (x["task"], x["model.architecture"]) == (task, "decoder")]
        keys = "model.position", "model.mixer", "model.canon"
        names = [label(Setting(run, []), keys) for run in panel]
        others = "lstm", "deltanet", "none, canon=ABCD", "rope, canon=ABCD"
        assert sorted(names) == sorted([*POSITIONS, *others] * 5)
    assert len({tuple(x.values()) for x in compare_positions.get_tuning("standard")}) == 6
    assert not compare_positions.get_config("standard").data.curriculum


def test_a_setting_is_named_by_its_scheme_or_its_mixer():
    def name(scheme, mixer):
        setting = Setting({"model.position": scheme, "model.mixer": mixer}, [])
        return label(setting, ["model.position", "model.mixer"])

    assert name("none", "attention") == "none"
    assert name("none", "lstm") == "lstm"
    assert name("absolute", "lstm") == "absolute, lstm"


def test_flags_narrow_or_widen_a_grid(cli, tmp_path):
    runs = planned(
        cli, tmp_path, "compare_positions", "--config.model.position=marker", "--seeds=7"
    )
    assert runs == [{"format.markers": "consecutive", "model.position": "marker", "seed": 7}]
    runs = planned(cli, tmp_path, "locating:size=paper", "--config.task=reverse", "--config.seed=1")
    assert {(run["task"], run["steps"], run["seed"]) for run in runs} == {("reverse", 12_500, 1)}
    runs = planned(cli, tmp_path, "locating", "--config.test.lengths=3", "--seeds=0")
    assert {(run["task"], run["test.lengths"]) for run in runs} == {
        (x, "3") for x in ("copy", "reverse", "add")
    }
    axes = "--grid=model.dropout=0,0.1", "--grid=format.signs=true,false", "--seeds=0,1,1"
    assert len(planned(cli, tmp_path, "quickstart", *axes)) == 8


class Page(html.parser.HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(Path(path).read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


@slow
@pytest.mark.draws
def test_a_report_is_self_contained_and_users_text_stays_text(cli, swept, workdir, tmp_path):
    hostile = workdir.rename(tmp_path / '=<script>alert("$x^$")<script>')
    record = json.loads((hostile / "run.json").read_text())
    (hostile / "run.json").write_text(json.dumps(record | {"origin": {"kind": "mingpt"}}))
    out, source = tmp_path / "report", swept[0] / "sweep"
    result = cli("report", source, source / "position=rope", hostile, f"--out={out}", "--json")
    assert (result["runs"], result["settings"]) == (5, 4)
    assert sorted(map(Path, result["files"])) == sorted(out.iterdir())

    page = Page(result["html"])
    assert hostile.name in page.text
    assert "Failed runs: 2" in page.text
    assert "Runs that did not fit: " in page.text
    assert "| rope‡ | 0 of 2 |" in (out / "ranking.md").read_text()
    assert "| none | 0 of 1 |  | failed |" in (out / "ranking.md").read_text()
    assert "script" not in dict(page.tags)
    links = [x.get("src") or x["href"] for _, x in page.tags if {"src", "href"} & set(x)]
    assert all(link.startswith(("data:", "#")) for link in links)
    pictures = {path.stem for path in out.glob("*.png")}
    assert {"lengths", "learning", "loss", "attention_2"} <= pictures
    assert pictures == {path.stem for path in out.glob("*.pdf")}
    assert sum(tag == "img" for tag, _ in page.tags) == len(pictures)

    with (out / "lengths.csv").open() as file:
        rows = {(x["seed"], x["length"]): float(x["accuracy"]) for x in csv.DictReader(file)}
    assert rows == {
        (str(run["settings"]["seed"]), length): share
        for run in swept[2].values()
        for length, share in run.get("lengths", {}).get("accuracy", {}).items()
    }
    with (out / "runs.csv").open() as file:
        assert f"'{hostile.name}" in [row["weights"] for row in csv.DictReader(file)]

    (out / "notes.txt").write_text("mine")
    result = cli("report", hostile, f"--out={out}", "--json")
    assert sorted(out.iterdir()) == sorted([*map(Path, result["files"]), out / "notes.txt"])


def test_attention_maps_are_labelled_with_their_tokens():
    experiment = experiment_with(COPY | TINY | {"model.architecture": "encoder_decoder"})
    maps = attention_maps(experiment, random_params(experiment), experiment.task.read_problem("12"))
    prompt, written = ("copy:", "1", "2", "result:"), ("result:", "1", "2")
    assert [(x.name, x.queries, x.keys) for x in maps[::2]] == [
        ("encoder 1", prompt, prompt),
        ("decoder 1", written, written),
        ("cross 1", written, prompt),
    ]
    for name, weights, queries, keys in maps:
        assert weights.shape == (2, len(queries), len(keys))
        np.testing.assert_allclose(weights.sum(axis=2), 1, atol=1e-5)
        assert np.triu(weights, 1).any() == (not name.startswith("decoder"))


def test_results_load_as_the_reports_rows(trained):
    found, (path, result) = arith_jax.load_results(trained[0]), trained
    assert list(found) == ["runs", "lengths", "metrics", "grids", "tuning"]
    (run,) = found["runs"]
    assert (run["id_accuracy"], run["workdir"]) == (result["id_accuracy"], str(path))
    assert (run["model.width"], run["config.loss"], run["loss"]) == (
        32,
        "cross_entropy",
        result["loss"],
    )
    assert [row["step"] for row in found["metrics"]] == [0, 100, 200, 300, 400]
    assert [
        x["fit"] for t in (0, 1) for x in arith_jax.load_results(path, threshold=t)["runs"]
    ] == [True, False]


@pytest.mark.parametrize(
    ("flag", "cause"),
    [
        ("--threshold=90", "from 0 to 1"),
        ("--name=rope", "OLD=NEW"),
        ("--label=a}b", "A label has"),
    ],
)
def test_a_report_refuses_bad_options_before_it_writes(refused, trained, tmp_path, flag, cause):
    assert cause in refused("report", trained[0], f"--out={tmp_path / 'out'}", flag)
    assert not (tmp_path / "out").exists()


def test_a_name_that_is_not_used_gets_a_warning(trained, tmp_path, capsys):
    done = arith_jax.write_report(trained[0], tmp_path, names={"absolut": "A"}, figures=False)
    assert "Did you mean 'absolute'? It is not used." in capsys.readouterr().err
    assert not any(name.endswith((".png", ".pdf")) for name in done["files"])
