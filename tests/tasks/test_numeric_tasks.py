"""Numeric tasks in any base, the tasks on sequences, options and templates."""

import functools
import itertools
import math

import numpy as np
import pytest

import arith_jax
from arith_jax.config.schema import make_config
from arith_jax.conformance.checks import _check_texts
from arith_jax.data.problem_files import ProblemFile, Reading
from arith_jax.evals.lattice.numbers import answer_pairs, problems_of
from arith_jax.extend import NumericTask
from arith_jax.tasks import TASKS
from tests.helpers import (
    CHECKPOINTS,
    SMALL,
    config_flags,
    experiment_with,
    optimized,
    require,
    slow,
)


class Gcd(NumericTask):
    sign = "&"

    def operate(self, a, b):
        return math.gcd(a, b)


class Squares(NumericTask):
    def operate(self, a, b):
        return a * a - b


GCD, SQUARES = f"{__name__}:Gcd", f"{__name__}:Squares"
ANSWERS = [
    ("subtract", {}, "87 minus 251", "-164"),
    ("subtract", {"base": 2}, "10-111", "-101"),
    ("add", {"base": 16}, "FF+1", "100"),
    ("multiply", {"modulus": 7}, "12*34", "2"),
    ("modular", {}, "50+60", "13"),
    ("modular", {"base": 97}, "1 96 + 5", "4"),
    ("add_many", {}, "999+1+20", "1020"),
    ("add", {"operand_count": 12}, "+".join("9" * 12), "108"),
    (GCD, {}, "12&18", "6"),
    (SQUARES, {}, "3@10", "-1"),
    ("parity", {}, "1011", "1"),
    ("majority", {}, "0 1 0", "0"),
    ("sort", {"symbol_count": 20}, "11 2 11 3", "2 3 11 11"),
    ("unique_copy", {}, "149 7", "149 7"),
]


@pytest.mark.parametrize(("name", "options", "text", "answer"), ANSWERS)
def test_each_task_solves_and_conforms_in_each_of_its_formats(name, options, text, answer):
    formats = [{"name": "plain"}, {"name": "template", "template": "<bos> x <sep> rev(y) <eos>"}]
    for keys in formats:
        experiment = experiment_with({"task": name, "options": options, "format": keys})
        task = experiment.task
        assert task.write_answer(task.solve(task.read_problem(text))) == answer
        _check_texts(experiment)
        assert experiment.format.layout.extents.tokens[-1] > experiment.format.layout.max_length
        if task.writes_numbers and keys is formats[0]:
            formats += [{"name": "padded", "signs": True}, {"name": "aligned", "markers": "random"}]


@pytest.mark.parametrize("base", [2, 10, 16, 97])
def test_long_differences_equal_pythons(base):
    task, rng = (
        experiment_with({"task": "subtract", "options.base": base}).task,
        np.random.RandomState(0),
    )

    def value(digits):
        return functools.reduce(lambda x, digit: x * base + task.symbols.index(digit), digits, 0)

    for lengths in [(1, 1), (3, 5), (5_000, 5_000)]:
        problem = task.draw(rng, lengths, 0.1)
        answer, (a, b) = task.solve(problem), map(value, problem.operands)
        assert (answer[0] == "-", value(answer[a < b :])) == (a < b, abs(a - b))


@pytest.mark.parametrize("name", ["parity", "majority"])
def test_the_default_alpha_gives_uniform_bits(name):
    bits = TASKS[name]().draw(np.random.RandomState(0), [10_001], 0.1).operands[0]
    assert np.mean([x == y for x, y in itertools.pairwise(bits)]) == pytest.approx(0.5, abs=0.02)


def test_signed_outputs_parse_alike_as_arrays_and_as_symbols():
    text_format = experiment_with(
        {"task": "subtract", "options.base": 3, "format.operand_digits": 2}
    ).format
    outputs = np.array(list(itertools.product(range(4), repeat=3)))
    numbers, is_number = text_format.parse_numbers(outputs.T, 0)
    for output, number, valid in zip(outputs, numbers, is_number, strict=True):
        parsed = text_format.parse(tuple(text_format.vocabulary[x] for x in output))
        assert (int("".join(parsed), 3) if parsed else None) == (number if valid else None)
    assert sorted(numbers[is_number]) == list(range(-8, 27))


@slow
@pytest.mark.parametrize(
    ("keys", "truth"),
    [
        ({"task": "subtract"}, lambda a, b: a - b),
        pytest.param({"task": GCD}, math.gcd, marks=slow),
        pytest.param(
            {"task": "modular", "options.modulus": 10}, lambda a, b: (a + b) % 10, marks=slow
        ),
        pytest.param(
            {"options.base": 2, "data.digits": 6, "data.ood_digits": 7, "format.operand_digits": 7},
            lambda a, b: a + b,
            marks=slow,
        ),
    ],
)
@optimized
def test_the_lattice_of_any_numeric_task_equals_ask_and_python(tmp_path, keys, truth):
    arith_jax.train_run("equivalence_add", tmp_path, SMALL | keys)
    run, side = arith_jax.load_run(tmp_path), range(55, 115)
    task, limit = run._loaded.experiment.task, 64 if "options.base" in keys else 100
    result = run.score_lattice(side, side, save=tmp_path / "answers.npy")
    pairs = list(itertools.product(side, side))
    texts = run.ask(*map(task.write_problem, problems_of(task, *np.array(pairs).T)))
    answers = [task.no_number if "(" in x else int(x, task.base) for x in texts]
    assert np.load(tmp_path / "answers.npy").ravel().tolist() == answers
    assert answer_pairs(run._loaded, *np.array(pairs).T).tolist() == answers
    scored = list(zip(answers, pairs, strict=True))
    assert 0 < result.correct == sum(x == truth(a, b) for x, (a, b) in scored)
    assert result.rule_matches == sum(x == truth(a % limit, b % limit) for x, (a, b) in scored)
    assert (-1 in answers) == (keys.get("task") == "subtract")
    assert result.not_numbers == sum("(" in x for x in texts)
    assert run.find_rule(examples=100)["base"] == task.base


def test_gpt3s_subtraction_file_reads_as_it_is():
    path = CHECKPOINTS.parent / "problems" / "three_digit_subtraction.jsonl"
    require(path.exists(), "needs ../shared/data/problems")
    file = ProblemFile(path, TASKS["subtract"](), Reading())
    assert len(list(file)) == file.report["with_answers"] == 200


@slow
@pytest.mark.parametrize("name", ["subtract", "add_many", "majority", "unique_copy"])
def test_each_new_task_works_in_every_command(cli, tmp_path, name):
    keys = {
        "task": name,
        "steps": 2,
        "format.name": "plain",
        "format.max_length": 9,
        "model.layers": 1,
    }
    keys |= {"data.digits": 7, "data.ood_digits": 8, "data.train_size": 30, "data.test_size": 9}
    flags, where = (
        ("--config=equivalence_add", *config_flags(keys)),
        f"--workdir={tmp_path / 'run'}",
    )
    cli("train", *flags, f"--config.data.tfds_dir={tmp_path}", where)
    rows = list(arith_jax.tfds_builder("equivalence_add", tmp_path, keys).as_data_source("test"))
    problem, answer = (rows[0][key].decode() for key in ("problem", "answer"))
    assert "result:" in cli("show", *flags, problem)
    assert len(cli("ask", where, problem, "--json")["answers"]) == 1
    assert list(cli("eval", "lengths", where, "--lengths=8", "--json")["accuracy"]) == ["8"]
    (tmp_path / "file.txt").write_text(f"{problem} = {answer}")
    found = cli("eval", "file", where, f"--problems={tmp_path / 'file.txt'}", "--json")
    assert (found["scored"], found["with_answers"], found["trained_on"]) == (1, 1, 0)


@pytest.mark.parametrize(
    ("keys", "problem", "text", "ids"),
    [
        ({"format.template": "$a+b=c$"}, "95+7", "$95+7=102$", [10, 9, 5, 11, 7, 12, 1, 0, 2, 10]),
        (
            {"format.template": "pad(a)-rev(b)=rev(pad(c));", "task": "subtract"},
            "1-12",
            "00001-21=11000-;",
            None,
        ),
        (
            {
                "task": "majority",
                "format.template": "<bos> x <sep> y <eos>",
                "format.vocabulary": "<pad> ... <eos> <sep> <bos>",
            },
            "101",
            "<bos> 1 0 1 <sep> 1",
            [5, 2, 1, 2, 4, 2],
        ),
    ],
)
def test_a_template_writes_a_papers_text(cli, keys, problem, text, ids):
    flags = config_flags(keys | {"format.name": "template"})
    shown = cli("show", "--config=equivalence_add", *flags, problem, "--json")
    assert shown["text"] == text
    assert ids in (None, shown["ids"])
    _check_texts(experiment_with(keys | {"format.name": "template"}))


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"options.bsae": 2}, "Did you mean 'base'"),
        ({"options.base": 1}, "options.base must be"),
        ({"options.base": "two"}, "takes int values"),
        ({"task": "copy", "format.name": "plain", "options.base": 2}, "option"),
        ({"task": "parity"}, "subclasses arith_jax.extend.NumericTask"),
        ({"task": "modular", "model.position": "coupled"}, "column"),
        ({"options.base": 2, "format.name": "tutor"}, "two decimal numbers"),
        ({"options.random_start": True}, "no room"),
        ({"format.name": "template", "format.template": "a+=c"}, "must hold x"),
        ({"format.name": "template", "format.template": "a+b=c0"}, "also occurs"),
        ({"format.template": "a+b=c"}, "unless format.name is template"),
    ],
)
def test_keys_without_meaning_are_refused(keys, cause):
    with pytest.raises(arith_jax.InputError, match=cause):
        experiment_with(make_config(keys))
