"""`eval rule`, on answers that follow a known rule and on the authors' models."""

import random

import numpy as np
import pytest

import arith_jax
from arith_jax.evals.loaded_model import LoadedModel
from arith_jax.evals.rule import find as rule
from arith_jax.storage.rundir import RunDirectory
from tests.helpers import experiment_with, optimized, slow


@pytest.fixture
def find(tmp_path, monkeypatch):
    """Looks for the rule of a Python function, which stands in for a model of 4-digit operands."""

    def run(task, model, examples=500):
        def answer(loaded, a, b):
            return np.array(list(map(model, a.tolist(), b.tolist())))

        monkeypatch.setattr(rule, "answer_pairs", answer)
        monkeypatch.setattr(rule, "_PROBES", 300)
        monkeypatch.setattr(rule, "EXHAUSTED_SUM", 20)
        experiment = experiment_with({"task": task, "format.operand_digits": 4})
        directory = RunDirectory(tmp_path, experiment.config, {})
        return rule.find_rule(LoadedModel(experiment, None, directory, 0), None, examples, 0)

    return run


def replaced(number, constants):
    digits = f"{number:04}"[::-1]
    return int("".join(str(constants.get(power, x)) for power, x in enumerate(digits))[::-1])


@pytest.mark.parametrize("seed", range(12))
def test_any_planted_rule_is_found(find, seed):
    rng, task = random.Random(seed), ("add", "multiply")[seed % 2]
    of_a, of_b = (
        {power: rng.randrange(10) for power in rng.sample(range(4), rng.randint(0, 3))}
        for _ in "ab"
    )

    def model(a, b):
        a, b = replaced(a, of_a), replaced(b, of_b)
        return a + b if task == "add" else a * b

    found = find(task, model)
    assert found["ignored_digits"] == {"a": sorted(of_a), "b": sorted(of_b)}
    assert (found["agreement"], found["counter_examples"]) == (1, [])
    formula = found["rule"].replace("mod", "%")
    for name in "ab":
        for power in range(4):
            formula = formula.replace(f"{name}[{power}]", f"({name} // {10**power} % 10)")
    assert eval(formula, {"a": 8_765, "b": 2_413}) == model(8_765, 2_413)


def test_counter_examples_are_shrunk_to_the_smallest(find):
    found = find("add", lambda a, b: a % 1_000 + b % 1_000 + (a >= 9_000 and b >= 9_500), 2_000)
    assert found["rule"] == "(a mod 1000) + (b mod 1000)"
    assert "thousands digit" in found["words"]
    assert found["interval"][0] < 0.995 < found["interval"][1] < 1
    first = {"a": 9_000, "b": 9_500, "model": 501, "rule": 500, "true": 18_500}
    assert found["counter_examples"][0] == first


@pytest.mark.parametrize(
    "model",
    [lambda a, b: 7, lambda a, b: a, lambda a, b: a + b if a < 1_000 else a * b % 977],
    ids=["constant", "one operand", "right only in range"],
)
def test_no_rule_is_made_up(find, model):
    found = find("add", model)
    assert (found["explained"], found["rule"]) == (False, None)


def test_an_untrained_model_has_no_rule(cli, workdir):
    assert "No rule explains" in cli("eval", "rule", f"--workdir={workdir}", "--step=0")
    with pytest.raises(arith_jax.InputError, match="No rule explains"):
        arith_jax.load_run(workdir, step=0).score_lattice(range(5), range(5), rule="found")


@slow
@optimized
def test_the_authors_model_ignores_the_thousands_whatever_its_run_claims(authors, cli, tmp_path):
    cli("import", authors / "model_s2.pt", "--digits=2", f"--workdir={tmp_path}")
    found = cli("eval", "rule", f"--workdir={tmp_path}", "--examples=2000", "--json")
    assert found["ignored_digits"] == {"a": [3, 4], "b": [3, 4]}
    assert found["rule"] == "(a mod 1000) + (b mod 1000)"
    x = found["counter_examples"][0]
    assert arith_jax.load_run(tmp_path).ask(f"{x['a']}+{x['b']}") == [str(x["model"])]
    assert x["model"] != x["a"] % 1_000 + x["b"] % 1_000
    window = "eval", "lattice", f"--workdir={tmp_path}", "--a=1990:2000", "--b=0:10", "--json"
    claimed, scored = cli(*window), cli(*window, "--rule=found")
    assert (claimed["rule_matches"], scored["rule_matches"], scored["reused_pairs"]) == (
        0,
        100,
        100,
    )


@slow
@optimized
def test_the_half_trained_model_has_no_rule(authors, tmp_path):
    assert not arith_jax.import_model(authors / "model_14.pt", tmp_path).find_rule()["explained"]
