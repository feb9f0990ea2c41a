"""A sweep that tunes: what it declares, how it chooses, and what a co-author finds afterwards."""

import json
import shlex
import shutil
from pathlib import Path

import pytest

import arith_jax
from arith_jax.comparison.choice import Candidate, Choice, Trial, best_first
from arith_jax.config.schema import make_config
from tests.helpers import COPY, slow, snapshot

RATE = "optimizer.learning_rate"
CONFIG = COPY | {"steps": 60, "eval_every": 60, "test.lengths": "4,5", "test.examples": 20}
CONFIG |= {"data.test_size": 40, "validation.examples": 40, "model.width": 16}
SCHEME = """
from arith_jax.extend import PositionScheme
from tuned_constants import SLOPE

class Ramp(PositionScheme):
    configurable, scale = ("scale",), 1.0
    def embed(self, x, positions):
        return x.at[0].add(self.scale * SLOPE * positions)
"""


def candidate(value, *outcomes):
    """Each outcome is a status, or the right answers out of ten and a loss."""
    trials = [
        Trial(0, x) if isinstance(x, str) else Trial(0, "finished", "", x[0], 10, x[1])
        for x in outcomes
    ]
    return Candidate({"x": value}, trials)


def test_the_best_mean_wins_then_the_lower_loss_and_divergence_loses():
    candidates = [
        candidate(1, (10, 0.0), "diverged"),
        candidate(2, (1, 0.9), (2, 0.9)),
        candidate(3, (3, 0.5), (0, 0.5)),
        candidate(4, (1, 0.1), (1, 0.1)),
        candidate(5, "diverged", "diverged"),
        candidate(6, (10, 0.0), "unfinished"),
    ]
    assert [x.keys["x"] for x in best_first(candidates)] == [3, 2, 4, 1]


@pytest.mark.parametrize(
    ("values", "edge"),
    [([1, 2, 3], "lowest"), ([3, 2], "highest"), ([2, 1, 3], None), ([0, 1], None), ("ab", None)],
)
def test_a_choice_at_the_edge_of_a_grid_of_numbers_is_flagged(values, edge):
    candidates = [candidate(x, (1, 1)) for x in values]
    assert Choice(candidates, candidates[0]).edges.get("x") == edge


def write_files(folder, more=""):
    (folder / "tuned_scheme.py").write_text(SCHEME)
    (folder / "tuned_constants.py").write_text("SLOPE = 0.1")
    (folder / "mine.py").write_text(f"get_config = lambda: {CONFIG}\n{more}")
    return str(folder / "mine.py")


def test_candidates_multiply_and_an_option_applies_only_where_it_is_taken(tmp_path):
    def tuning(more="", **options):
        grid = {"model.position": ["rope", "tuned_scheme:Ramp"]}
        listed = arith_jax.run_sweep(
            write_files(tmp_path, more), tmp_path / "new", grid, dry_run=True, **options
        )
        assert not (tmp_path / "new").exists()
        return [tuple(x["settings"].values()) for x in listed["tuning"]]

    ramp = "tuned_scheme:Ramp"
    assert tuning(tune={"options.scale": [1, 2]}, seeds=[1_000]) == [
        (ramp, seed, scale) for scale in (1, 2) for seed in (1_001, 1_002)
    ]
    both = tuning(tune={RATE: [0.1, 0.2], "options.scale": [1, 2]}, tune_seeds=[7])
    assert [x[0] for x in both] == ["rope"] * 2 + [ramp] * 4
    own = f"get_tuning = lambda: [{{'{RATE}': x, 'model.init_std': x}} for x in (0.1, 0.2)]"
    assert tuning(own, tune_seeds=[7])[:2] == [("rope", 7, 0.1, 0.1), ("rope", 7, 0.2, 0.2)]
    assert tuning(own, overrides={RATE: 0.3, "model.init_std": 0.3}) == []


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (f"--tune={RATE}=1,2 --seeds=3 --tune_seeds=3", "both tune and be reported"),
        (f"--tune={RATE}=1,2 --grid={RATE}=1,2", "both an axis of the grid and tuned"),
        (f"--tune={RATE}=1,2 --config.validation.lengths=5,6", "both have the length 5"),
        (f"--tune={RATE}=1,-2", "must be positive"),
        (f"--tune={RATE}", "Write --tune as KEY=VALUE"),
        (f"--tune={RATE}=1,2 --tune_seeds=-1", "tune_seeds must be from 0"),
        ("--tune=options.scale=1,2", "Unknown option"),
        ("--tune=test.examples=1,2", "cannot be tuned"),
        ("--tune=data.alpha=0.1,0.5", "data.alpha cannot be tuned here"),
        ("--tune_seeds=5", "a sweep that tunes"),
    ],
)
def test_tuning_that_would_be_unfair_is_refused(refused, tmp_path, flags, cause):
    words = "sweep", f"--config={write_files(tmp_path)}", f"--workdir={tmp_path / 'new'}"
    assert cause in refused(*words, *flags.split())
    assert not (tmp_path / "new").exists()


def test_a_shard_has_its_settings_tuning_runs_too(tmp_path):
    options = {"tune": {RATE: [0.1, 0.2]}, "seeds": [0, 1], "dry_run": True}
    grid = {"model.position": ["rope", "none"]}
    for index, name in enumerate(grid["model.position"]):
        listed = arith_jax.run_sweep(
            make_config(CONFIG), tmp_path, grid, shard=f"{index}/2", **options
        )
        assert [x["settings"]["model.position"] for x in listed["runs"] + listed["tuning"]] == [
            name
        ] * 6


def run(folder, rates, seeds=(0, 1), grid=None, **options):
    grid = {"model.position": ["tuned_scheme:Ramp"]} | (grid or {})
    options = {"tune": {RATE: rates}, "tune_seeds": [9], "group": 4, "report": False} | options
    return arith_jax.run_sweep(folder / "mine.py", folder / "sweep", grid, seeds, **options)


@pytest.fixture(scope="module")
def tuned(tmp_path_factory):
    write_files(folder := tmp_path_factory.mktemp("tuned"))
    return folder, run(folder, [1e-6, 1e-3, 1e30], shard="0/1")


@pytest.fixture
def copied(tuned, tmp_path):
    return Path(shutil.copytree(tuned[0], tmp_path / "copy"))


@slow
@pytest.mark.draws
def test_the_reported_seeds_train_with_the_candidate_that_validation_chose(tuned, tmp_path, cli):
    folder, result = tuned
    slowest, best, diverged = result["tuning"]
    assert (result["failed"], diverged["status"]) == (0, "diverged")
    assert best["validation"]["loss"] < slowest["validation"]["loss"]
    assert [(x["tuned"], x["at_edge"], x["group"]) for x in result["runs"]] == [
        ({RATE: 1e-3}, {}, 2)
    ] * 2
    found = arith_jax.load_results(folder / "sweep")
    assert [(x["seed"], x[RATE]) for x in found["runs"]] == [(0, 1e-3), (1, 1e-3)]
    assert {x["seed"] for x in found["lengths"] + found["metrics"]} == {0, 1}
    assert [(x["seed"], x[RATE], x["chosen"]) for x in found["tuning"]] == [
        (9, rate, rate == 1e-3) for rate in (1e-6, 1e-3, 1e30)
    ]

    written = cli("report", folder / "sweep", f"--out={tmp_path}", "--attention=0", "--json")
    assert written["runs"] == 2
    assert {"tuning.pdf", "tuning.tex", "tuning.csv"} <= {Path(x).name for x in written["files"]}
    assert not list(tmp_path.glob("attention*"))
    note = r"learning\_rate among 1e-06, 0.001, 1e+30, by exact match on 40 validation problems"
    assert note in (tmp_path / "table.md").read_text("utf-8")
    assert "1 of 3 candidates diverged" in (tmp_path / "tuning.md").read_text("utf-8")

    listed = cli("runs", folder / "sweep", "--where=seed=1", "--where=seed=9", "--json")
    assert [x["id_accuracy"] for x in listed["runs"]] == [result["runs"][1]["id_accuracy"]]
    assert [x["settings"] for x in listed["tuning"]] == [{RATE: x} for x in (1e-3, 1e-6, 1e30)]
    assert "loss became nan" in cli("runs", folder / "sweep", "--where=status=failed")


@slow
def test_a_new_axis_or_a_narrower_command_retrains_and_drops_nothing(copied):
    (setting,) = (copied / "sweep").glob("position=*")
    before, rows = snapshot(setting), arith_jax.load_results(copied / "sweep")
    result = run(copied, [1e-6], [1], {"model.dropout": [0]})
    assert [(x["settings"]["seed"], x["tuned"]) for x in result["runs"]] == [(1, {RATE: 1e-3})]
    assert snapshot(setting) == before
    assert arith_jax.load_results(copied / "sweep") == rows
    record = json.loads((copied / "sweep" / "sweep.json").read_text())
    assert (len(record["runs"]), len(record["commands"])) == (2, 2)
    with pytest.raises(arith_jax.InputError, match="seed 9 would both"):
        run(copied, [1e-6], [9], tune_seeds=None)


@slow
def test_a_better_candidate_supersedes_the_first_choice(copied, cli):
    result = run(copied, [1e-2], [0], report=True)
    assert result["runs"][0]["tuned"] == {RATE: 1e-2}
    rows = arith_jax.load_results(copied / "sweep")["runs"]
    assert [(x["seed"], x[RATE], x["status"]) for x in rows] == [
        (0, 1e-2, "finished"),
        (1, 1e-2, "pending"),
    ]
    assert "Superseded runs: 2" in Path(result["report"]).read_text("utf-8")
    assert len(cli("runs", copied / "sweep", "--where=status=superseded", "--json")["runs"]) == 2


@slow
def test_a_setting_whose_every_candidate_diverges_has_a_row_that_says_so(tmp_path):
    write_files(tmp_path)
    result = run(tmp_path, [1e30], report=True)
    assert (
        [x["error"][:15] for x in result["runs"]]
        == ["Every candidate"] * result["failed"]
        == ["Every candidate"] * 2
    )
    assert "| failed (0 of 2)‡ |" in (tmp_path / "sweep/report/table.md").read_text("utf-8")


@slow
def test_a_co_author_finds_the_command_the_files_and_each_runs_config(tuned, cli, monkeypatch):
    folder, result = tuned
    (entry,) = json.loads((folder / "sweep" / "sweep.json").read_text())["commands"]
    copies = folder / "sweep" / entry["sources"]
    for name in ("mine.py", "tuned_scheme.py", "tuned_constants.py"):
        assert (copies / name).read_bytes() == (folder / name).read_bytes()
    assert (copies / "command.txt").read_text().strip() == entry["command"]
    listed = cli(*shlex.split(entry["command"])[1:], "--dry_run", "--json")
    assert [(x["name"], x["status"]) for x in listed["runs"] + listed["tuning"]] == [
        (x["name"], x["status"]) for x in result["runs"] + result["tuning"]
    ]
    workdir = result["runs"][0]["workdir"]
    again = cli("train", f"--config={workdir}/run.json", f"--workdir={workdir}", "--json")
    assert (again["loss"], again["resumed_from"]) == (result["runs"][0]["loss"], 60)


def test_a_stored_config_does_not_send_the_key_to_its_url(refused, tmp_path):
    stored = Path(__file__).parent.parent / "fixtures" / "endpoint_v1" / "run.json"
    assert "endpoint.url" in refused("train", f"--config={stored}", f"--workdir={tmp_path}")
