import itertools
import random

import numpy as np
import pytest

from arith_jax import InputError
from arith_jax.data.encoding import encode, symbols_of
from arith_jax.data.rules import OperandRule, Rule
from arith_jax.tasks.add import Add
from tests.helpers import experiment_with

ADD = Add()
OPTIONS = "reverse_answer", "reverse_operands", "signs"
LAYOUTS = [
    experiment_with({"format": dict(zip(OPTIONS, values, strict=True))}).format
    for values in itertools.product([True, False], repeat=3)
]


def solved(text, solver=ADD):
    return ADD.write_answer(solver.solve(ADD.read_problem(text)))


def test_sums_and_the_rule_match_python_at_any_length():
    rng = random.Random(0)
    for _ in range(300):
        a, b = (rng.randrange(10 ** rng.randint(1, 200)) for _ in range(2))
        assert solved(f"{a}+{b}") == str(a + b)
        assert solved(f"{a}+{b}", Rule(ADD, OperandRule(3, {}), OperandRule(3, {}))) == str(
            a % 1000 + b % 1000
        )
    assert solved("9" * 10_000 + "+1") == "1" + "0" * 10_000
    assert solved("0+0") == "0"


@pytest.mark.parametrize("text", ["349+705", " 349 + 705 ", "00349+0705", "349+705="])
def test_a_problem_reads_as_people_type_it(text):
    assert ADD.write_problem(ADD.read_problem(text)) == "349+705"


@pytest.mark.parametrize("text", ["", "1+", "-1+2", "1.5+2", "1*2", "1+2+3", "\u0663+1", "1+2=3"])
def test_anything_else_is_refused(text):
    with pytest.raises(InputError, match="349"):
        ADD.read_problem(text)


def test_the_papers_example():
    text_format = experiment_with().format
    prompts, targets, mask = encode(text_format, [ADD.read_problem("349+705")])
    assert "".join(map(str, [*prompts[0], *targets[0]])) == "0034900705450100"
    assert mask.tolist() == [[True] * 6]


@pytest.mark.parametrize("text_format", LAYOUTS)
def test_array_and_symbol_forms_of_a_format_agree(text_format):
    rng = np.random.default_rng(0)
    a, b = rng.integers(10 ** rng.integers(1, 6, (2, 300)))
    problems = [ADD.read_problem(f"{x}+{y}") for x, y in zip(a, b, strict=True)]
    prompts, targets, _ = encode(text_format, problems)
    assert prompts.shape[1] + targets.shape[1] - 1 == text_format.layout.extents.tokens[-1]
    np.testing.assert_array_equal(text_format.render_numbers(a, b), prompts.T)
    np.testing.assert_array_equal(text_format.parse_numbers(targets.T, 0)[0], a + b)

    outputs = rng.integers(len(text_format.vocabulary), size=(300, 6))
    parsed = [text_format.parse(symbols_of(text_format, output)) for output in outputs]
    expected = [-1 if answer is None else int("".join(answer)) for answer in parsed]
    numbers, is_number = text_format.parse_numbers(outputs.T, 0)
    assert np.where(is_number, numbers, -1).tolist() == expected
    assert (-1 in expected) == text_format.signs
