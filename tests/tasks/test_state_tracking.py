"""The formal-language tasks equal independent solvers, and tagging never shows a model a label."""

import csv
import functools
import itertools
import json
import re

import jax
import numpy as np
import pytest

import arith_jax
from arith_jax import InputError
from arith_jax.config.schema import length_list, make_config
from arith_jax.evals.lengths_plan import LengthsPlan
from arith_jax.extend import Problem, Task, check_conformance
from arith_jax.inference.inspection import forced_logits
from arith_jax.inference.predict import Predictor
from tests.helpers import TINY, config_flags, experiment_with, optimized, slow

SMALL = {"steps": 60, "eval_every": 60, "eval_examples": 20, "test.lengths": "", "model.layers": 1}
SMALL |= {"data.digits": 9, "data.ood_digits": 11, "data.test_size": 20}
TAGGING = {"format.name": "tagging", "task": "parity", "format.max_length": 40}


def by_matrices(symbols):
    matrices = (np.eye(len(x), dtype=int)[list(map(int, x))] for x in symbols)
    return "".join(map(str, functools.reduce(np.matmul, matrices).argmax(axis=1)))


def recalled(symbols):
    return re.findall("w(.)", "".join(symbols))[-1] if symbols[-1] == "r" else "_"


def majority(symbols):
    ones, zeros = symbols.count("1"), symbols.count("0")
    return "_" if ones == zeros else int(ones > zeros)


# The label after these symbols.
SOLVERS = {
    "parity": lambda x: int("".join(x), 2).bit_count() % 2,
    "majority": majority,
    "even_pairs": lambda x: len(re.findall("(?=01|10)", "".join(x))) % 2,
    "cycle": lambda x: (x.count("2") - x.count("0")) % 5,
    "modular_expression": lambda x: eval("".join(x)) % 5 if len(x) % 2 else "_",
    "flip_flop": recalled,
    **{f"group {name}": by_matrices for name in ("S3", "A5", "S5")},
}


def settings_of(name):
    task, _, group = name.partition(" ")
    return {"task": task} | ({"options.group": group} if group else {})


@pytest.mark.parametrize("name", SOLVERS)
def test_labels_and_answers_equal_an_independent_solvers(name):
    task, rng = experiment_with(TAGGING | settings_of(name)).task, np.random.RandomState(0)
    for length, alpha in itertools.product([1, 2, 3, 4, 7, 20, 41], [0, 0.1, 0.8, 1] * 3):
        problem = task.draw(rng, [length], alpha)
        (symbols,) = problem.operands
        wanted = tuple(str(SOLVERS[name](symbols[: n + 1])) for n in range(len(symbols)))
        assert len(symbols) == task.length_drawn(length)
        assert task.labels(problem) == wanted
        assert task.solve(problem) == (wanted if "group" in name else wanted[-1:])
        assert task.read_problem(task.write_problem(problem)) == problem


def test_the_groups_have_their_sizes_and_a5_is_closed():
    tasks = [experiment_with(TAGGING | settings_of(f"group {x}")).task for x in ("S3", "A5", "S5")]
    assert [len(task.symbols) for task in tasks] == [6, 60, 120]
    pairs = itertools.product(tasks[1].symbols, repeat=2)
    assert {tasks[1].solve(Problem((x,)))[1] for x in pairs} == set(tasks[1].symbols)


@pytest.mark.parametrize("name", ["modular_expression", "flip_flop"])
def test_counts_and_uniform_samples_cover_what_can_be_read(name):
    task, longest = experiment_with(TAGGING | {"task": name}).task, 3 + 2 * (name == "flip_flop")
    texts = (x for n in range(longest) for x in itertools.product(task.symbols, repeat=n + 1))
    valid = {Problem((x,)) for x in texts if task.reads(" ".join(x))}
    assert len(valid) == task.count(1, longest) == task.count(1, longest + 1)
    rng = np.random.RandomState(0)
    drawn = [task.sample(rng, 1, longest + 1) for _ in range(100 * len(valid))]
    assert set(drawn) == valid
    assert all(60 < drawn.count(x) < 140 for x in valid)


@pytest.mark.parametrize("alpha", [0.1, 0.8, 0.98])
def test_alpha_is_flip_flops_share_of_ignores(alpha):
    task = experiment_with(TAGGING | {"task": "flip_flop"}).task
    inner = task.draw(np.random.RandomState(0), [10_000], alpha).operands[0][2:-1:2]
    shares = [inner.count(x) / len(inner) for x in "iwr"]
    assert shares == pytest.approx([alpha, (1 - alpha) / 2, (1 - alpha) / 2], abs=0.02)


@pytest.mark.parametrize(
    ("settings", "problem", "cause"),
    [
        ({"task": "modular_expression"}, "12+3", "no expression"),
        ({"task": "modular_expression"}, "1+7", "'7' is not one of its symbols"),
        ({"task": "flip_flop"}, "w1r0r", "reads a 0 where a 1 was last written"),
        ({"task": "flip_flop"}, "w1i0r1", "without its bit"),
        ({"task": "group", "options.group": "A5"}, "10234", "not one of its symbols"),
        ({"task": "group", "options.group": "S4"}, "0123", "must be S3, A5 or S5"),
        ({"task": "add"}, "1+2", "a label for each symbol"),
        ({"model.mixer": "attention", "model.architecture": "encoder_decoder"}, "1", "no use for"),
        ({"format.markers": "ordered"}, "1", "no place for markers"),
    ],
)
def test_what_has_no_meaning_is_refused_by_cause(refused, settings, problem, cause):
    assert cause in refused("show", "--config=state_tracking", *config_flags(settings), problem)


@pytest.mark.parametrize(
    ("lengths", "cause"), [((9, 10), "those of 9 are trained on"), ((2, 9), "at least 3")]
)
def test_a_length_that_the_task_lacks_never_crosses_the_training_range(tmp_path, lengths, cause):
    keys = dict(zip(("data.digits", "data.ood_digits"), lengths, strict=True))
    with pytest.raises(InputError, match=cause):
        arith_jax.train_run("state_tracking:task=flip_flop", tmp_path, SMALL | keys)


def test_show_puts_each_label_under_its_token(cli):
    shown = cli("show", "--config=state_tracking:task=flip_flop", "w1i0r1w0r", "--json")
    assert (shown["tokens"], shown["labels"]) == (list("w1i0r1w0r"), list("____1___0"))
    assert shown["loss_mask"] == [0, 0, 0, 0, 1, 0, 0, 0, 1]


@pytest.mark.parametrize(
    ("name", "model", "on_gpu"),
    [
        ("flip_flop", {"position": "absolute"}, False),
        pytest.param("cycle", {"position": "rope", "window": 3}, False, marks=slow),
        pytest.param("group S3", {"position": "path"}, True, marks=slow),
        pytest.param("modular_expression", {"position": "randomized"}, True, marks=slow),
        pytest.param("parity", {"position": "alibi", "mixer": "lstm,attention"}, False, marks=slow),
    ],
)
def test_generated_labels_are_those_of_one_pass_over_the_input(name, model, on_gpu, as_gpu):
    if on_gpu:
        as_gpu()
    model = model | {"init_std": 0.5}
    experiment = experiment_with(TAGGING | TINY | settings_of(name) | {"model": model})
    params, rng = jax.jit(experiment.initial_params)(jax.random.key(0)), np.random.RandomState(0)
    problems = [experiment.task.draw(rng, [n], 0.1) for n in (1, 5, 40, 33, 12)]
    prompts, labels, mask = experiment.codec.encode(problems)
    # Other labels stand in for the true ones, which the model must not read.
    logits = forced_logits(experiment.model(), params, prompts.T, np.zeros_like(labels.T))
    wanted = np.where(mask, np.argmax(logits, axis=0).T, labels)
    assert len(set(wanted[mask])) > 1
    found = Predictor.of(experiment, params).complete(problems)
    assert [x.output for x in found] == list(map(experiment.codec.read, wanted))


@pytest.fixture(scope="module")
def tagger(tmp_path_factory):
    """A half-trained model, so that its labels are a mix of right and wrong."""
    path = tmp_path_factory.mktemp("tagger")
    arith_jax.train_run("state_tracking:task=modular_expression", path, SMALL)
    return path


def test_a_range_of_lengths_equals_a_recount_of_ask(tagger, cli):
    words = "eval", "lengths", f"--workdir={tagger}", "--lengths=1,3:7", "--examples=50"
    result, run = cli(*words, "--json"), arith_jax.load_run(tagger)
    experiment, exact = run._loaded.experiment, []
    plan = LengthsPlan.checked(experiment, [1], [0.1], 50, 0)
    for cell, length in zip(result["cells"], [1, 3, 5], strict=True):
        inputs = [x.operands[0] for x in plan.draw(experiment.task, length, 0.1, set())]
        hits = np.array(
            [
                [int(y == str(eval("".join(x[: 2 * n + 1])) % 5)) for n, y in enumerate(labels)]
                for x, answer in zip(inputs, run.ask(*map("".join, inputs)), strict=True)
                for labels in [answer.split()[::2]]
            ]
        )
        exact.append(hits.all(axis=1).mean())
        assert (cell["accuracy"], cell["token_accuracy"]) == (exact[-1], hits.mean())
        assert cell["last_label_accuracy"] == hits[:, -1].mean()
    assert 0 < exact[-1] < result["token_accuracy"]["5"] < 1
    assert (result["mean"], result["chance"]) == (pytest.approx(np.mean(exact)), 0.2)
    assert [cell["length"] for cell in result["cells"]] == [1, 3, 5]
    assert "Mean over 3 lengths" in cli(*words)


def test_a_tagger_can_be_inspected_traced_differentiated_and_given_files(tagger, tmp_path):
    run, texts = arith_jax.load_run(tagger), ("1+2*3", "4")
    looked, batch = run.inspect(*texts), run.encode(*texts)
    assert looked.tokens == [list("1+2*3"), ["4", "", "", "", ""]]
    logits = np.array(run.apply(run.params, batch))
    np.testing.assert_allclose(logits[batch.loss_mask], looked.logits[batch.loss_mask], atol=1e-4)
    said = run.ask(texts[0])[0].split()
    assert [looked.vocabulary[x] for x in logits[0, ::2].argmax(axis=1)] == said[::2]
    assert [x["writer"][0] for x in run.trace(texts[0])["steps"]] == list("memem")

    (tmp_path / "own.csv").write_text("problem,answer\n1+2*3,2\n4,4\n")
    result = run.score_file(tmp_path / "own.csv", out=tmp_path / "out.csv")
    with (tmp_path / "out.csv").open() as table:
        assert [row["model"] for row in csv.DictReader(table)] == run.ask(*texts)
    assert result["scored"] == run.score_file(tmp_path / "out.csv")["scored"] == 2


@pytest.mark.parametrize("text_format", ["tagging", "plain"])
@pytest.mark.parametrize(
    "name", ["even_pairs", "cycle", "modular_expression", "flip_flop", "group A5"]
)
def test_a_function_that_solves_the_task_scores_all_of_lengths_and_files(
    tmp_path, name, text_format
):
    def solve(prompt):
        symbols = prompt.split() if text_format == "tagging" else prompt.split()[1:-1]
        labels = [str(SOLVERS[name](symbols[: n + 1])) for n in range(len(symbols))]
        return " ".join(labels if text_format == "tagging" or "group" in name else labels[-1:])

    config = make_config(TAGGING, settings_of(name), {"format.name": text_format})
    run = arith_jax.from_function(lambda x: list(map(solve, x)), config, tmp_path)
    result = run.score_lengths(range(5, 9), examples=10)
    assert result["mean"] == result["token_mean"] == 1
    task, rng = run._loaded.experiment.task, np.random.RandomState(0)
    problems = [task.draw(rng, [n], 0.1) for n in range(1, 10)]
    rows = [[task.write_problem(x), task.write_answer(task.solve(x))] for x in problems]
    lines = {
        "own.csv": ["problem,answer", *map(",".join, rows)],
        "own.txt": list(map(" = ".join, rows)),
        "own.jsonl": [json.dumps({"problem": x, "answer": y}) for x, y in rows],
    }
    for file, content in lines.items():
        (tmp_path / file).write_text("\n".join(content))
        assert run.score_file(tmp_path / file)["correct"] == 9


def test_token_accuracy_counts_a_missing_token_as_wrong(tmp_path):
    config = make_config({"task": "copy", "format.name": "plain"})
    run = arith_jax.from_function(
        lambda xs: [" ".join(x.split()[1:4]) for x in xs], config, tmp_path
    )
    result = run.score_lengths([3, 4, 6], examples=5)
    assert result["token_accuracy"] == {"3": 1, "4": 0.75, "6": 0.5}
    assert (result["mean"], result["token_mean"], result["chance"]) == (1 / 3, 0.75, None)


def test_ranges_of_lengths():
    assert length_list("x", "2, 41:44,10:31:10") == [2, 41, 42, 43, 10, 20, 30]
    assert len(length_list("x", f"1:{10**30}")) == 10_001  # The plan refuses the last.
    for text in ("5:5", "9:3", "1:9:0", "1:", "1:2:3:4", "a"):
        with pytest.raises(InputError, match="range"):
            length_list("x", text)


class Largest(Task):
    classifies = True

    def solve(self, problem):
        return (max(problem.operands[0]),)


def test_a_users_classifier_is_tagged_by_its_prefixes():
    task = experiment_with(TAGGING | {"task": f"{__name__}:Largest"}).task
    assert task.labels(task.read_problem("31529")) == tuple("33559")


@slow
@pytest.mark.parametrize(
    ("task", "mixer"), [("flip_flop", "attention"), (f"{__name__}:Largest", "deltanet")]
)
def test_tagging_passes_the_conformance_check(task, mixer):
    config = make_config(TAGGING, TINY, {"task": task, "model.mixer": mixer, "data.digits": 9})
    assert "cached decoding equals the full pass" in check_conformance(config)


@slow
@optimized
def test_an_lstm_learns_parity_in_a_sweep_and_its_report_has_token_accuracy(tmp_path, cli):
    longer = {"steps": 600, "data.digits": 20, "data.ood_digits": 0, "model.layers": 2}
    keys = config_flags(SMALL | longer | {"test.lengths": "20:41:10"})
    cli("sweep", "--config=state_tracking", *keys, "--seeds=0", f"--workdir={tmp_path}")
    with next(tmp_path.rglob("lengths.csv")).open() as table:
        rows = list(csv.DictReader(table))
    assert [int(row["length"]) for row in rows] == [20, 30, 40]
    assert all(float(row["token_accuracy"]) >= float(row["accuracy"]) > 0.9 for row in rows)
