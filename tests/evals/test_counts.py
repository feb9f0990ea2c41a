"""Every count covers what it says: each is held to a recount of `ask`'s answers in plain Python."""

import csv
import itertools
import json
import os
import random
import shlex
import shutil
import subprocess
import sys

import pytest

import arith_jax
from analysis.claim import span
from arith_jax.comparison.panels import chosen_panels
from arith_jax.comparison.ranking import rankings
from arith_jax.comparison.rows import Checkpoint, RunRow, Score
from arith_jax.comparison.settings import settings_of
from arith_jax.evals.lengths_plan import LengthsPlan
from arith_jax.report.ranking import ranked_table
from arith_jax.storage.scores import Exposure
from arith_jax.training import feeds
from tests.helpers import COPY, SMALL, made_up_run, slow, train_words

BRIEF = {
    "steps": 80,
    "batch_size": 16,
    "eval_every": 80,
    "data.test_size": 40,
    "data.train_size": 300,
}
BRIEF |= {"model.dropout": 0.0, "test.lengths": "2,3", "test.examples": 30}
SUMS = SMALL | BRIEF
LISTS = COPY | BRIEF | {"data.digits": 3, "data.ood_digits": 4}
FRESH = {"data.fresh": True, "data.train_size": 1}
TRUTH = {
    "add": lambda text: str(sum(map(int, text.split("+")))),
    "modular": lambda text: str(sum(map(int, text.split("+"))) % 7),
    "copy": lambda text: text,
    "sort": lambda text: " ".join(sorted(text.split())),
}
# Each is a chain of runs, of which each starts from the one before. "export" goes out and back in.
CHAINS = [
    [SUMS | {"task": "modular", "options.modulus": 7} | FRESH, {"seed": 1, "steps": 0}],
    pytest.param([SUMS | {"data.curriculum": "1:500", "data.sampling": "lengths"}], marks=slow),
    pytest.param([LISTS, {"seed": 1, "steps": 10} | FRESH], marks=slow),
    pytest.param(
        [LISTS | {"task": "sort", "data.priming_size": 20, "model.position": "rope"}], marks=slow
    ),
    pytest.param(
        [SUMS | {"format.name": "aligned"}, "export", {"seed": 2, "steps": 10}], marks=slow
    ),
]


@pytest.fixture
def fed(monkeypatch):
    """Collects every problem that a batch of training could hold, from the feeds themselves."""
    prompts, made = set(), feeds.feed_of

    def feed_of(experiment, held_out=()):
        feed, steps = made(experiment, held_out), experiment.config.steps
        rows = feed.block(0).prompts_NxP
        if isinstance(feed, feeds.Stream):
            rows = rows[: steps * experiment.config.batch_size]
        prompts.update(experiment.codec.names(row) for row in rows)
        return feed

    monkeypatch.setattr("arith_jax.training.train.feed_of", feed_of)
    return prompts


def recount(run, problems):
    texts = list(map(run._loaded.experiment.task.write_problem, problems))
    truth = TRUTH[run.config.task]
    return sum(answer == truth(text) for text, answer in zip(texts, run.ask(*texts), strict=True))


def assert_covers(run, problems, fed, in_training):
    """A count of trained problems is unknown, or misses none that training was fed."""
    outline = run._loaded.experiment.format.outline
    assert in_training is None or in_training >= sum(outline(x).prompt in fed for x in problems)


@pytest.mark.parametrize("chain", CHAINS)
def test_every_evaluator_agrees_with_a_recount(chain, fed, cli, tmp_path):
    keys, workdir = {}, None
    for index, link in enumerate(chain):
        source, workdir = workdir, tmp_path / f"run{index}"
        if link == "export":
            arith_jax.export_run(source, tmp_path / "out")
            arith_jax.import_model(tmp_path / "out", workdir)
            continue
        keys |= link | {"init_from": str(source or "")}
        result = arith_jax.train_run("equivalence_add", workdir, keys)
    run = arith_jax.load_run(workdir)
    experiment, task = run._loaded.experiment, run._loaded.experiment.task
    _, test, ood = experiment.data.splits
    if "export" not in chain:
        assert not fed & {experiment.format.outline(x).prompt for x in test + ood}
    for name, key, problems in (("test", "id_accuracy", test), ("ood", "ood_accuracy", ood)):
        count = result["counts"][name]
        assert (count["correct"], count["scored"]) == (recount(run, problems), len(problems))
        assert result[key] == count["correct"] / count["scored"]
        assert count["in_training"] == (None if "export" in chain else 0)
    assert len(test) >= 20

    rng = random.Random(0)
    lines = [" ".join(rng.choices("0123456789", k=rng.randint(1, 3))) for _ in range(60)]
    if task.has_lattice:
        lines = [f"{a}+{b}" for a, b in itertools.product(range(12), range(6, 11))]
    (tmp_path / "file").write_text("\n".join(lines))
    listed, edited = list(map(task.read_problem, lines)), run.edited({"block_0/mlp_hidden": abs})
    for model in (edited, run):
        scored = model.score_file(tmp_path / "file")
        assert (scored["correct"], scored["scored"]) == (recount(model, listed), 60)
        assert_covers(run, listed, fed, scored["trained_on"])
    if task.has_lattice:
        window = run.score_lattice(range(12), range(6, 11))
        assert (window.correct, window.pairs) == (scored["correct"], 60)
        assert window.training_pairs == scored["trained_on"]

    cli("report", workdir, f"--out={tmp_path / 'report'}")
    with (tmp_path / "report" / "lengths.csv").open() as file:
        rows = {int(x["length"]): x for x in csv.DictReader(file) if x["problems"] == "random"}
    for length in (2, 3):
        drawn = LengthsPlan.from_config(experiment).draw(
            task, length, 0.1, run._loaded.seen.problems
        )
        correct, seen = recount(run, drawn), result["lengths"]["in_training"][str(length)]
        assert result["lengths"]["accuracy"][str(length)] == correct / len(drawn)
        assert_covers(run, drawn, fed, seen)
        reported = [rows[length][key] for key in ("correct", "examples", "in_training")]
        assert reported == [str(correct), str(len(drawn)), "" if seen is None else str(seen)]


def test_unknown_is_never_printed_as_0_and_the_next_command_tests_the_same(cli, tmp_path):
    keys = LISTS | FRESH | {"steps": 1, "test.lengths": "2,5", "test.alphas": "0.5,1"}
    said = cli(*train_words(tmp_path, keys)).splitlines()
    again = cli(*shlex.split(said[-1].partition(" eval ")[2].join(["eval ", " --json"])))
    assert (again["alphas"], again["examples"]) == ([0.5, 1], 30)
    assert [x["in_training"] for x in again["cells"]] == [None, None, 0, 0]
    assert [x.split()[0] for x in said if "may have been trained on" in x] == ["2:"]


@slow
def test_a_test_split_that_init_from_empties_is_drawn_again_or_refused(refused, tmp_path):
    keys = LISTS | {"steps": 0, "test.lengths": "", "data.train_size": 1_000, "data.test_size": 100}
    first = arith_jax.train_run("equivalence_add", tmp_path / "first", keys)
    (tmp_path / "file").write_text("1 2 3")
    keys |= {"init_from": str(tmp_path / "first"), "data.train_file": str(tmp_path / "file")}
    second = arith_jax.train_run("equivalence_add", tmp_path / "second", keys)
    tested = arith_jax.load_run(tmp_path / "second")._loaded.experiment.data.splits.test
    assert second["data"]["tested"] == len(tested) >= 99
    assert second["id_accuracy"] == pytest.approx(first["id_accuracy"], abs=0.02)

    (tmp_path / "tests").write_text("\n".join(f"{n:03}" for n in range(100)))
    keys |= {"data.test_file": tmp_path / "tests", "data.train_file": tmp_path / "most"}
    (tmp_path / "most").write_text("\n".join(f"{n:03}" for n in range(50)))
    assert "test problems are sure to be unseen" in refused(*train_words(tmp_path / "third", keys))
    assert not (tmp_path / "third").exists()


@slow
def test_a_curriculum_that_outlasts_the_steps_counts_only_what_it_reached(cli, tmp_path):
    keys = SUMS | {
        "steps": 2,
        "data.curriculum": "1:500",
        "data.sampling": "lengths",
        "test.lengths": "",
    }
    said, run = cli(*train_words(tmp_path, keys)), arith_jax.load_run(tmp_path)
    pairs = [run.score_lattice(range(side), range(side)).training_pairs for side in (10, 100)]
    assert pairs[0] == pairs[1] > 0
    assert "reached only length 1, of 2" in said


@slow
def test_raising_the_steps_changes_neither_the_fit_nor_the_first_command(tmp_path):
    keys = SUMS | {"steps": 2, "optimizer.schedule": "constant", "eval_every": 1}
    first = arith_jax.train_run("equivalence_add", tmp_path, keys)

    def interrupt(row):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        arith_jax.train_run("equivalence_add", tmp_path, keys | {"steps": 9}, on_metrics=interrupt)
    (row,) = arith_jax.load_results(tmp_path)["runs"]
    assert (row["status"], row["step"], row["fit"]) == ("unfinished", 2, False)
    again = arith_jax.train_run("equivalence_add", tmp_path, keys)
    assert (again["loss"], again["raised_to"]) == (first["loss"], 9)


def test_reach_rests_on_every_seed_that_fit():
    runs = made_up_run({}, {5: 1, 50: 1}), made_up_run({"seed": 1}, {5: 1})
    table = ranked_table(*rankings(*chosen_panels(settings_of(runs))), "tab:a", 1)
    assert table.rows[0][1:-1] == ["2 of 2", "100", "100 ± 0.0", "5", "100 ± 0.0", "100 [1 seed]"]


def test_a_share_near_all_keeps_its_decimals():
    assert [span([x]) for x in (0.9997, 0.996, 0.991, 1)] == ["99.97%", "99.6%", "99%", "100%"]


@pytest.mark.parametrize("left", [[], pytest.param(["2"], marks=slow)])
def test_the_early_stop_resumes_without_its_metrics(tmp_path, left):
    keys = SUMS | {"steps": 4, "eval_every": 2, "checkpoint_every": 2, "test.lengths": ""}
    keys |= {"early_stop.enabled": True, "early_stop.examples": 20}
    first = arith_jax.train_run("equivalence_add", tmp_path, keys)
    for name in ("metrics.jsonl", "result.json"):
        (tmp_path / name).unlink()
    if left:
        shutil.rmtree(tmp_path / "checkpoints" / "4")
    assert (
        arith_jax.train_run("equivalence_add", tmp_path, keys)["early_stop"] == first["early_stop"]
    )


def test_loading_a_run_first_leaves_a_device_for_each_core(trained):
    code = (
        "import sys, arith_jax; arith_jax.load_run(sys.argv[1]); import jax;"
        "from arith_jax.runtime.backend import cores; print([jax.device_count(), cores()])"
    )
    environment = {key: x for key, x in os.environ.items() if key != "JAX_NUM_CPU_DEVICES"}
    found = subprocess.check_output([sys.executable, "-c", code, trained[0]], env=environment)
    devices, cores = json.loads(found)
    assert devices == min(cores, 4)


def test_a_run_that_fails_at_its_longest_training_length_did_not_fit():
    def fits(cell=None, longest=(1, 50), size=200, **settings):
        counts = {"test_longest": dict(zip(("accuracy", "scored"), longest, strict=True))}
        cells = [Score(*cell[:2], round(cell[2] * size), size)] if cell else []
        measured = {"id_accuracy": 0.96, "counts": counts}
        checkpoints = {0: Checkpoint(0, Exposure(10, 10, False), measured, cells)}
        return RunRow({"data.digits": 10} | settings, checkpoints=checkpoints).fits(0.95)

    assert not fits((10, 0.1, 1), longest=(0.7, 50), size=1)  # A thin sample changes nothing.
    assert not fits((10, 0.1, 1), longest=(0.7, 50), size=30)  # Nor does a smaller one.
    assert [fits((10, 0.1, 0.72)), fits(longest=(0.72, 50))] == [False, False]
    assert fits((10, 0.1, 0.96), longest=(0.9, 20))  # The cell has more problems.
    assert fits(longest=(0.9, 10))
    assert [fits((11, 0.1, 0)), fits((10, 1.0, 0))] == [True, True]  # Neither was trained on.
    assert fits((10, 0.1, 0), **{"data.b_digits": 2})
