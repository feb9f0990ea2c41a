"""Copy, reverse and add in the formats of Qian et al."""

import itertools

import numpy as np
import pytest

from arith_jax import InputError
from arith_jax.conformance.checks import _check_text
from arith_jax.formats.base import Writer
from arith_jax.tasks import TASKS
from tests.helpers import config_flags, experiment_with

MARKERS = "none", "ordered", "random", "consecutive"
PAIRINGS = [
    *(("copy", "plain"), ("reverse", "plain"), ("reverse", "fine_steps")),
    *(("add", name) for name in ("plain", "aligned", "coarse_steps", "fine_steps")),
]
TRUTH = {
    "copy": lambda text: text,
    "reverse": lambda text: ", ".join(text.split(", ")[::-1]),
    "add": lambda text: str(sum(map(int, text.split("+")))),
}


def settings(task, name, markers="none"):
    return {"task": task, "format.name": name, "format.markers": markers, "format.max_length": 30}


def rendered(text_format, text):
    return [span.symbols for span in text_format.render(text_format.task.read_problem(text))]


WORKED = [
    ("copy", "plain", "none", "1 2 3 4", "copy: 1 2 3 4 result: 1 2 3 4"),
    ("copy", "plain", "ordered", "123", "copy: A 1 B 2 C 3 result: A 1 B 2 C 3"),
    ("add", "plain", "none", "11+25", "question: 1 1 + 2 5 result: 3 6"),
    ("add", "plain", "ordered", "95+7", "question: B 9 A 5 + A 7 result: C 1 B 0 A 2"),
    ("add", "aligned", "none", "7+95", "<start> 0 7 + 9 5 = 2 0 1"),
    (
        *("reverse", "plain", "ordered", "bike, cat, pen"),
        "reverse the list: A bike, B cat, C pen result: pen, cat, bike",
    ),
    (
        *("add", "coarse_steps", "none", "95+7"),
        "question: 9 5 + 7 steps: split 9 5 split 7 column 5 7 column 9 0 result: 1 0 2",
    ),
    (
        *("add", "fine_steps", "none", "95+7"),
        "question: 9 5 + 7 steps: split 9 5 split 7 column 5 7 in 0 sum 2 out 1 combine 2 "
        "column 9 0 in 1 sum 0 out 1 combine 0 2 result: 1 0 2",
    ),
    (
        *("reverse", "fine_steps", "none", "cat pen"),
        "reverse the list: cat, pen steps: #1 cat #2 pen reversed #2 #1 lookup #2 pen #1 cat "
        "result: pen, cat",
    ),
]


@pytest.mark.parametrize(("task", "name", "markers", "problem", "text"), WORKED)
def test_show_prints_the_worked_text_and_its_loss_mask(cli, task, name, markers, problem, text):
    flags = config_flags(settings(task, name, markers))
    shown = cli("show", "--config=equivalence_add", *flags, problem, "--json")
    assert shown["text"] == f"{text} <end>"
    prompt = 1 + next(i for i, x in enumerate(shown["tokens"]) if x in ("steps:", "result:", "="))
    assert shown["loss_mask"] == [0] * prompt + [1] * (len(shown["tokens"]) - prompt)


@pytest.mark.parametrize("markers", MARKERS)
@pytest.mark.parametrize(("task_name", "name"), PAIRINGS)
def test_worked_texts_hold_pythons_answer_and_fit_the_tables(task_name, name, markers):
    text_format = experiment_with(settings(task_name, name, markers)).format
    task, rng = text_format.task, np.random.RandomState(0)
    for alpha in np.linspace(0, 1, 60):
        problem = task.draw(rng, rng.randint(1, 31, task.operand_count).tolist(), alpha)
        _check_text(text_format, problem)
        prompt, output = rendered(text_format, task.write_problem(problem))
        answer = task.write_answer(text_format.parse(output[:-1]))
        assert answer == TRUTH[task_name](task.write_problem(problem))
        read = len(prompt) + text_format.budget(len(output)) - 1
        assert read <= text_format.layout.extents.tokens[problem.length - 1]
        assert [span.writer for span in text_format.render(problem)] == [
            Writer.PROMPT,
            Writer.MODEL,
        ]


@pytest.mark.parametrize(("task", "name"), PAIRINGS)
def test_any_output_parses_to_an_answer_or_to_none(task, name):
    text_format, rng = (
        experiment_with(settings(task, name, "random")).format,
        np.random.RandomState(0),
    )
    symbols = [*text_format.vocabulary[:45], *text_format.task.symbols[:2] * 20, *["result:"] * 9]
    parsed = [text_format.parse(tuple(rng.choice(symbols, rng.randint(4)))) for _ in range(500)]
    assert None in parsed
    assert {x for answer in parsed if answer for x in answer} <= set(text_format.task.symbols)
    assert any(parsed)


@pytest.mark.parametrize("markers", ["random", "consecutive"])
def test_short_problems_draw_on_the_whole_alphabet_with_one_marker_to_a_column(markers):
    text_format, seen = experiment_with(settings("add", "aligned", markers)).format, set()
    for number in range(100, 700):
        prompt, output = rendered(text_format, f"{number}+999")
        a, b, answer = prompt[1:7:2], prompt[8:14:2], output[:-1:2]
        assert a == b == answer[2::-1]
        assert len(set(answer)) == 4
        seen |= set(answer)
    assert seen == set(text_format.vocabulary[14:])
    assert len(seen) > 30
    with pytest.raises(InputError, match=r"at most 30: format\.max_length"):
        rendered(text_format, "1" * 31 + "+1")


@pytest.mark.parametrize("alpha", [0, 0.1, 0.6, 1])
def test_alpha_is_the_chance_of_a_repeat_and_other_digits_share_the_rest(alpha):
    (digits,) = TASKS["copy"]().draw(np.random.RandomState(0), [50_000], alpha).operands
    moves = [(int(b) - int(a)) % 10 for a, b in itertools.pairwise(digits)]
    shares = np.bincount(moves, minlength=10) / len(moves)
    np.testing.assert_allclose(shares, [alpha, *[(1 - alpha) / 9] * 9], atol=0.007)


@pytest.mark.parametrize("length", [1, 2, 30, 1_000])
def test_worst_cases_carry_through_every_column(length):
    add = TASKS["add"]()
    texts = list(map(add.write_problem, add.worst_cases(length)))
    assert {"9" * length + "+1", "1+" + "9" * length} <= set(texts)
    pairs = [tuple(map(int, text.split("+"))) for text in texts]
    assert all(len(str(max(pair))) == length for pair in pairs)

    def carries(a, b):
        return (sum(map(int, f"{a}{b}")) - sum(map(int, str(a + b)))) // 9

    assert sum(carries(*pair) == length for pair in pairs) > len(pairs) / 2
