"""`compare`, and reports among the published rows."""

import json
import statistics

import pytest

import arith_jax
from analysis.publish import publish
from arith_jax.comparison import published
from arith_jax.comparison.settings import settings_of
from arith_jax.config.schema import changed_keys
from arith_jax.extend import PositionScheme
from arith_jax.sweep import compare
from arith_jax.sweep.launch import planned_runs
from tests.helpers import ROOT, TINY, config_flags, slow, snapshot

PRESET = """
import arith_jax

def get_config():
    config = arith_jax.default_config()
    config.update_from_flattened_dict({keys})
    return config

def get_sweep():
    row = {{"task": "copy", "model.architecture": "decoder", "model.mixer": "attention"}}
    row |= {{"model.canon": "", "format.markers": "none"}}
    return [row | {{"model.position": "alibi", "seed": seed}} for seed in (3, 4)]

def get_tuning():
    return [{{"optimizer.learning_rate": x}} for x in (1e-3, 1e-2)]
"""
SHORT = TINY | {"format.name": "plain", "model.layers": 1, "steps": 20, "data.digits": 3}
SHORT |= {"data.train_size": 50, "data.test_size": 20, "data.ood_digits": 0}
SHORT |= {"test.lengths": "3,4", "test.examples": 20, "validation.examples": 20}


class Fading(PositionScheme):
    def score(self, site, queries, keys):
        return -0.5 * abs(site.distances_QxK)[None, :, :, None]


def test_the_published_scores_are_those_of_todays_preset():
    """A change to the preset, or to a default under it, would make users' rows incomparable."""
    stored = settings_of(published.published_runs())
    planned = planned_runs(compare.PRESET, {"seed": [10]}, {}, {})
    panels = published.published_protocols(published.published_runs())
    rows = set()
    for run in planned:
        keys, tuning = changed_keys(run.config), published.Tuning([*run.candidates], [1000])
        published.require_same_protocol("", published.Protocol(keys, tuning, range(10, 15)), panels)
        rows.add(tuple(run.settings[x] for x in ("task", *compare._PLAIN_ROW)))
    assert rows == {tuple(x[key] for key in ("task", *compare._PLAIN_ROW)) for x in stored}
    for setting in stored:
        published.require_same_protocol("", published.Protocol.of(setting), panels)
        assert setting.choice.is_settled
        assert setting.ended == setting.runs


def test_only_the_users_model_is_planned(cli, tmp_path):
    keys = config_flags({"model.position": "alibi", "model.canon": "AC", "task": "add"})
    plan = cli("compare", *keys, f"--workdir={tmp_path}/new", "--dry_run", "--json")
    assert [run["settings"]["seed"] for run in plan["runs"]] == [10, 11, 12, 13, 14]
    assert [run["settings"]["seed"] for run in plan["tuning"]] == [1000] * 6
    for run in plan["runs"]:
        assert "position=alibi" in run["name"]
        assert (run["settings"]["model.canon"], run["settings"]["steps"]) == ("AC", 3_000)
    assert not (tmp_path / "new").exists()


@pytest.mark.parametrize(
    ("architecture", "tasks"), [("decoder", ["add", "copy"]), ("encoder_decoder", ["copy"])]
)
def test_a_model_joins_every_panel_of_its_architecture(tmp_path, architecture, tasks):
    keys = {"model.position": "t5", "model.architecture": architecture}
    plan = arith_jax.compare_with_published(tmp_path / "new", keys, dry_run=True)
    assert sorted(run["settings"]["task"] for run in plan["runs"]) == sorted(tasks * 5)


def test_a_long_name_keeps_the_users_scheme(tmp_path):
    keys = {"model.position": f"{__name__}:Fading"}
    for run in arith_jax.compare_with_published(tmp_path / "new", keys, dry_run=True)["runs"]:
        assert f"_Fading,task={run['settings']['task']}," in run["name"]


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"steps": 9_000, "model.width": 32}, "steps is 9000, not 3000; model.width is 32, not 64"),
        ({"optimizer.learning_rate": 0.1}, "optimizer.learning_rate is 0.1, not (0.0"),
        ({"options.base": 16}, "options.base is 16, not unset"),
        ({"test.lengths": "10,11"}, "test.lengths is 10,11, not 10,11,12,15,20,30"),
        ({"seed": 1}, "--seeds is (1), not (10, 11, 12, 13, 14)"),
        ({"task": "multiply"}, "no panel for task=multiply"),
    ],
)
def test_another_protocol_is_refused_by_its_keys(refused, tmp_path, keys, cause):
    flags = config_flags({"model.position": "rope", "task": "add"} | keys)
    message = refused("compare", *flags, f"--workdir={tmp_path}/new")
    assert all(part in message for part in cause.split("; "))
    assert not (tmp_path / "new").exists()


def test_a_model_must_be_named_and_a_config_must_not(refused, tmp_path, trained):
    assert "Name the model" in refused("compare", f"--workdir={tmp_path}")
    assert "leave out --config" in refused("compare", "--config=quickstart", "--workdir=x")
    message = refused("report", str(trained[0]), "--published", f"--out={tmp_path}/report")
    assert "--tune_seeds is (), not (1000)" in message


@slow
def test_a_row_joins_stored_rows_that_read_as_their_runs_did(tmp_path, monkeypatch):
    (preset := tmp_path / "preset.py").write_text(PRESET.format(keys=SHORT))
    arith_jax.run_sweep(preset, tmp_path / "theirs", tune_seeds=[7], report=False)
    (folder := tmp_path / "scores").mkdir()
    publish([str(tmp_path / "theirs")], folder)
    monkeypatch.setattr(published, "FOLDER", folder)
    monkeypatch.setattr(compare, "PRESET", str(preset))
    before = snapshot(folder)

    result = arith_jax.compare_with_published(
        tmp_path / "mine", {"model.position": f"{__name__}:Fading"}, report=False
    )
    assert [len(result[x]) for x in ("runs", "tuning")] == [2, 2]
    assert snapshot(folder) == before
    names = {"alibi": "ALiBi", f"{__name__}:Fading": "Ours"}
    arith_jax.write_report(tmp_path / "mine", tmp_path / "both", published=True, names=names)
    for name in ("table.md", "ranking.tex", "tuning.md", "index.html", "runs.csv"):
        text = (tmp_path / "both" / name).read_text("utf-8")
        assert "ALiBi, published" in text
        assert "Ours" in text
        assert "Ours," not in text or name.endswith(".csv")
    assert "were not trained here" in (tmp_path / "both" / "table.tex").read_text("utf-8")

    both = arith_jax.load_results(tmp_path / "mine", published=True)
    direct = arith_jax.load_results(tmp_path / "theirs")
    compared = {
        "runs": ("seed", "in_range", "parameters", "optimizer.learning_rate"),
        "lengths": ("seed", "length", "correct", "low"),
        "tuning": ("optimizer.learning_rate", "validation_loss", "chosen"),
    }
    for table, keys in compared.items():
        stored = [[row[x] for x in keys] for row in both[table] if row["scores"] == "published"]
        assert stored == [[row[x] for x in keys] for row in direct[table]] != []

    again = arith_jax.load_results(tmp_path / "theirs", published=True)["runs"]
    assert [row["setting"] for row in again] == ["alibi"] * 2 + ["alibi, published"] * 2


def test_the_manuals_table_has_the_means_of_the_stored_counts():
    page = (ROOT / "docs" / "results.md").read_text("utf-8")
    stored = json.loads((published.FOLDER / "add_decoder.json").read_bytes())["settings"]
    (runs,) = (x["runs"] for x in stored if x["keys"].get("model.position") == "abacus")
    cells = [x for run in runs for x in run["cells"] if x["alpha"] and x["length"] > 10]
    mean = 100 * statistics.fmean(x["correct"] / x["scored"] for x in cells)
    assert f"{mean:.1f} ±" in next(x for x in page.splitlines() if x.startswith("| abacus |"))
