import json
import math
import re
from pathlib import Path

import pytest

import arith_jax
from arith_jax.comparison.panels import chosen_panels
from arith_jax.comparison.ranking import rankings
from arith_jax.comparison.rows import Checkpoint, RunRow, Score
from arith_jax.comparison.settings import settings_of
from arith_jax.config.schema import make_config
from arith_jax.data.seen import Seen
from arith_jax.data.splits import draw_splits
from arith_jax.evals import lengths_plan
from arith_jax.evals.counts import wilson_interval
from arith_jax.evals.lengths import score_cells
from arith_jax.evals.lengths_plan import LengthsPlan
from arith_jax.evals.mistakes import kind_of_mistake
from arith_jax.inference.completion import Completion
from arith_jax.inference.predict import Predictor, _bucket
from arith_jax.plots.heat import repetition_figures
from arith_jax.plots.lengths import length_figure
from arith_jax.storage.scores import Exposure
from arith_jax.tasks import TASKS
from tests.helpers import (
    COPY,
    SMALL,
    TINY,
    config_flags,
    example,
    experiment_with,
    optimized,
    optimizing,
    random_params,
    slow,
    train_words,
)


@pytest.fixture(scope="module", params=["decoder", "encoder_decoder"])
@optimizing()
def copier(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("copier")
    arith_jax.train_run(make_config(COPY), path, {"model.architecture": request.param})
    return arith_jax.load_run(path)


def test_scores_are_exact_match_on_problems_that_training_lacks(cli, copier):
    flags = f"--workdir={copier.workdir}", "--lengths=1,4,5", "--examples=100", "--alpha=0.1,1"
    result = cli("eval", "lengths", *flags, "--json")
    task, plan = TASKS["copy"](), LengthsPlan((1, 4, 5), (0.1, 1.0), 100, 0)
    trained = set(draw_splits(task, copier.config.data, 0).train)
    for cell in result["cells"]:
        problems = plan.draw(task, cell["length"], cell["alpha"], trained)
        texts = [" ".join(problem.operands[0]) for problem in problems]
        assert {len(text.split()) for text in texts} == {cell["length"]}
        assert cell["correct"] == sum(
            x == y for x, y in zip(copier.ask(*texts), texts, strict=True)
        )
        assert cell["correct"] + sum(cell["errors"].values()) == cell["examples"] == len(texts)
        assert cell["in_training"] == sum(problem in trained for problem in problems) == 0

        share, n, z = cell["accuracy"], len(set(problems)), 1.959964
        half = z * math.sqrt(share * (1 - share) / n + z**2 / 4 / n**2)
        wilson = [(share + z**2 / 2 / n + way * half) / (1 + z**2 / n) for way in (-1, 1)]
        assert cell["interval"] == pytest.approx(wilson, abs=1e-6)
    assert result["accuracy"] == {str(x["length"]): x["accuracy"] for x in result["cells"][::2]}
    assert result["accuracy"]["4"] > 0.9 > result["accuracy"]["5"]
    assert json.loads(Path(result["file"]).read_text())["cells"] == result["cells"]


def test_running_out_of_positions_is_reported_as_that(cli, copier):
    (cell,) = copier.score_lengths([30], examples=5)["cells"]
    assert cell["errors"] == {"out_of_positions": 5}
    assert copier.ask("1" * 30) == ["(out of positions: )"]
    text = cli("eval", "lengths", f"--workdir={copier.workdir}", "--lengths=30", "--examples=5")
    assert "5 out of positions" in text


def test_a_space_that_training_used_up_is_scored_and_says_so():
    task = TASKS["copy"]()
    every = {task.read_problem(str(digit)) for digit in range(10)}
    plan = LengthsPlan((1,), (0.1,), 20, 0)
    assert len(plan.draw(task, 1, 0.1, every)) == 20
    assert set(plan.draw(task, 1, 0.1, every - {task.read_problem("7")})) == {
        task.read_problem("7")
    }


@slow
@pytest.mark.parametrize(
    ("architecture", "scheme"), [("decoder", "randomized"), ("encoder_decoder", "deberta")]
)
def test_an_answer_depends_on_neither_its_batch_nor_its_bucket(architecture, scheme):
    """The longest prompt also sends the others through the attention for long sequences."""
    settings = {"model.architecture": architecture, "model.position": scheme}
    experiment = experiment_with(COPY | TINY | settings | {"format.max_length": 70})
    predictor = Predictor.of(experiment, random_params(experiment, scale=1.0))
    problems = [experiment.task.read_problem(text) for text in ("31", "4159", "26535", "8" * 70)]
    together = predictor.complete(problems)[:3]
    assert together == [predictor.complete([problem])[0] for problem in problems[:3]]
    assert len({done.output for done in together}) == 3
    for done in together:
        spent = len(done.output) == len(done.wanted) + 5
        assert done.cut_off == ("out_of_tokens" if spent else None)
    assert any(done.cut_off for done in together)


def test_buckets_are_few_and_tight():
    assert len(set(map(_bucket, range(1, 3_001)))) <= 42
    assert all(n <= _bucket(n) <= max(32, 1.5 * n) for n in range(1, 3_001))


@pytest.mark.parametrize(
    ("output", "kind"),
    [
        ("122349", "skipped_run"),
        ("12222349", "over_repeated_run"),
        ("12223", "early_stop"),
        ("12249", "sublist"),
        ("1222359", "wrong_digit"),
        ("77", "other"),
        ("", "malformed"),
        (["1", "result:"], "malformed"),
    ],
)
def test_kinds_of_mistake(output, kind):
    text_format, output = experiment_with(COPY).format, tuple(output)
    done = Completion(output, None, output, tuple("1222349"), text_format.parse(output))
    assert kind_of_mistake(text_format, done) == kind


@slow
@optimized
def test_column_adds_far_beyond_its_training_length(tmp_path):
    settings = {"steps": 2_000, "data.train_size": 20_000, "test.lengths": "", "eval_every": 5_000}
    arith_jax.train_run("column_add", tmp_path, settings)
    pairs = [(7**n, 13 ** (n - 20)) for n in range(60, 80)]
    answers = arith_jax.load_run(tmp_path).ask(*(f"{a}+{b}" for a, b in pairs))
    assert sum(x == str(a + b) for x, (a, b) in zip(answers, pairs, strict=True)) >= 16


def test_every_worst_case_is_scored_and_repeats_add_no_evidence(cli, tmp_path, monkeypatch):
    task = TASKS["add"]()
    run = arith_jax.from_function(
        lambda prompts: [f"{int(x[:5]) + int(x[5:]):06}"[::-1] for x in prompts],
        "quickstart",
        tmp_path,
    )
    worst = task.worst_cases(2)
    plan = LengthsPlan((2,), (0.1,), 300, 0)
    cells = score_cells(run._loaded, plan, Seen(frozenset(worst[2:])))
    assert (cells[1]["examples"], cells[1]["in_training"]) == (len(worst), len(worst) - 2)
    monkeypatch.setattr(lengths_plan, "_SYMBOLS_AT_ONCE", 1)
    assert len(list(plan.pieces(task, 2, set(), 2))) == 5
    assert score_cells(run._loaded, plan, Seen(frozenset(worst[2:]))) == cells

    assert wilson_interval(50, 50, distinct=4) == pytest.approx((0.5101, 1), abs=1e-4)
    cells = [Score(1, alpha, 50, 50, distinct=4) for alpha in (0.1, 1)]
    checkpoint = Checkpoint(0, Exposure(3, 3, False), {"id_accuracy": 1}, cells)
    thin = settings_of([RunRow({}, checkpoints={0: checkpoint})])
    (panel,) = chosen_panels(thin)
    for figure in (length_figure(*rankings(panel)), *repetition_figures({"thin": thin[0]})):
        assert "different" in figure.texts[-1].get_text()


@slow
@pytest.mark.draws
def test_every_checkpoint_and_both_operands_are_scored_and_drawn(cli, tmp_path):
    keys = SMALL | {"steps": 4, "checkpoint_every": 2, "data.test_size": 20, "test.examples": 50}
    keys |= {"test.lengths": "1,3", "test.b_lengths": "1,2", "test.every_checkpoint": True}
    keys |= {"data.digits": 1, "data.train_size": 77}
    said = cli(*train_words(tmp_path / "run", keys))
    assert re.search(r" 1: \S+ of 50 \(\d\d? different\)", said)
    last, every = (arith_jax.load_results(tmp_path, all_steps=x) for x in (False, True))
    assert [{x["step"] for x in rows["lengths"]} for rows in (last, every)] == [{4}, {0, 2, 4}]
    shares = [x["accuracy"] for x in last["grids"] if x["problems"] == "random"]
    grid = arith_jax.load_run(tmp_path / "run").score_lengths([1, 3], b_lengths=[1, 2], examples=50)
    assert grid["mean"] == pytest.approx(sum(shares) / 4)
    assert len(list((tmp_path / "run" / "grids").glob("*.json"))) == 1  # The same score again.
    report = arith_jax.write_report(tmp_path / "run", tmp_path / "out", attention=0)
    assert {"beyond.pdf", "operands.pdf"} <= {Path(x).name for x in report["files"]}


def test_the_mean_over_both_operands_covers_every_pair_of_lengths(tmp_path):
    def add_unless_alike(prompts):
        pairs = [(int(x[:5]), int(x[5:])) for x in prompts]
        return [f"{(a + b) * (len(str(a)) != len(str(b))):06}"[::-1] for a, b in pairs]

    run = arith_jax.from_function(add_unless_alike, "equivalence_add", tmp_path)
    result = run.score_lengths([2, 3], b_lengths=[2, 3], examples=5)
    assert (result["mean"], result["accuracy"]) == (0.5, {"2": 0, "3": 0})


@slow
def test_the_longest_length_that_weights_have_met_follows_them_from_run_to_run(tmp_path):
    keys = COPY | {"steps": 1, "data.priming_size": 3, "data.priming_digits": 6}
    first = arith_jax.train_run("equivalence_add", tmp_path / "a", keys)
    keys = COPY | {"steps": 1, "task": "reverse", "init_from": str(tmp_path / "a")}
    second = arith_jax.train_run("equivalence_add", tmp_path / "b", keys)
    assert [(x["training_length"], x["longest_trained"]) for x in (first, second)] == [(4, 6)] * 2


def test_long_cells_keep_examples_only_of_a_new_kind_of_mistake(tmp_path):
    def stop_early_or_babble(prompts):
        return [x.split()[1] if len(x.split()) < 60 else "result:" for x in prompts]

    keys = COPY | {"format.max_length": 70, "model.position": "none"}
    run = arith_jax.from_function(stop_early_or_babble, "equivalence_add", tmp_path, keys)
    cells = run.score_lengths(range(5, 65), alphas=[0], examples=1)["cells"]
    assert [x["length"] for x in cells if x["error_examples"]] == [*range(5, 55), 58]


def test_a_right_answer_after_other_working_is_a_kind_of_its_own(tmp_path, monkeypatch, cli):
    source = example("extending.md", "class Scratchpad")
    source += (
        "\n\nclass Strict(Scratchpad):\n    answer_part = Format.answer_part\n\n"
        "    def parse(self, output):\n        return output[-1:] if '=' in output else None\n"
    )
    (tmp_path / "working.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    keys = {"task": "parity", "format.name": "working:Strict"}
    strict, wanted = experiment_with(keys).format, tuple("110=0")
    for text, kind in [("000=0", "other_working"), ("110=1", "wrong_digit")]:
        output = tuple(text)
        done = Completion(output, None, output, wanted, strict.parse(output))
        assert kind_of_mistake(strict, done) == kind
    for name, rule in [("Strict", "define `answer_part`"), ("Scratchpad", "working is not scored")]:
        flags = config_flags(keys | {"format.name": f"working:{name}"})
        assert rule in cli("show", "--config=quickstart", *flags, "101")
