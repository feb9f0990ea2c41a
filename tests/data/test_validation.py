"""Validation problems: the same for every seed, and apart from all training and every test."""

import pytest

import arith_jax
from arith_jax.evals.lengths_plan import LengthsPlan
from arith_jax.training.early_stop import EarlyStop
from arith_jax.training.feeds import feed_of
from tests.helpers import COPY, SMALL, experiment_with, slow, train_words

HELD = {"validation.mode": "held_out", "test.lengths": "1,2", "test.examples": 300}
FRESH = {"data.fresh": True, "data.train_size": 1}
LISTS = COPY | {"data.digits": 3, "data.ood_digits": 4, "data.train_size": 300}
RECIPES = {
    "sums": SMALL,
    "fresh sums": SMALL | FRESH | {"data.sampling": "lengths", "data.carry_share": 0.3},
    "fresh lists": LISTS | FRESH,
    "narrowed": SMALL | {"data.b_digits": 1, "data.train_size": 300},
    "a fraction": SMALL | {"data.digits": 1, "data.train_fraction": 0.5},
    "primed": LISTS | {"validation.lengths": "4", "data.priming_size": 2_000},
    "rounds": LISTS | {"validation.lengths": "4", "rounds.every": 300, "model.position": "rope"},
    "early stop": LISTS | {"early_stop.enabled": True, "early_stop.examples": 200},
}


@pytest.mark.parametrize("recipe", RECIPES)
def test_no_seed_trains_or_is_tested_on_a_validation_problem(recipe):
    first, second = (experiment_with(RECIPES[recipe] | HELD | {"seed": x}) for x in (0, 7))
    data, validation = second.data, set(second.data.validation)
    assert first.data.validation == data.validation
    assert len(validation) == len(data.validation) == (25 if recipe == "a fraction" else 200)

    fed = set(map(second.codec.names, feed_of(second).block(0).prompts_NxP))
    assert not fed & {second.format.outline(x).prompt for x in validation}
    trained = data.seen_by(second.config.steps)
    assert {trained.has(x) for x in validation} == {False}
    plan = LengthsPlan.checked(second, [1, 2, 3], [0.1, 1], 2_000, 0).for_run(second)
    cells = [
        x
        for n in plan.lengths
        for a in plan.alphas
        for x in plan.draw(second.task, n, a, trained.problems)
    ]
    tested = [*data.splits.test, *data.splits.ood, *cells]
    assert validation.isdisjoint(tested)
    if recipe == "early stop":
        assert validation.isdisjoint(EarlyStop(second, None).validation)


def operand_lengths(keys):
    problems = experiment_with(keys | HELD).data.validation
    return [tuple(map(len, problem.operands)) for problem in problems]


def test_half_have_the_longest_training_length_in_every_operand():
    keys = {"data.digits": 10, "data.ood_digits": 0, "format.name": "aligned"}
    lengths = operand_lengths(keys | {"data.sampling": "lengths"})
    assert 100 <= lengths.count((10, 10)) < 110
    assert max(map(max, lengths)) == 10
    assert operand_lengths(keys | {"data.b_digits": 2})[:100] == [(10, 2)] * 100
    named = operand_lengths(keys | {"validation.lengths": "13,14", "validation.examples": 5})
    assert named == [(13, 13)] * 2 + [(14, 14)] * 3


@pytest.mark.parametrize(
    ("keys", "count"),
    [
        ({"data.digits": 1, "data.train_size": 60, "data.test_size": 30}, 10),
        ({"data.digits": 1, "data.test_size": 19} | FRESH, 20),  # Fresh data keeps three quarters.
        (LISTS | {"task": "tests.data.test_data_feeds:Residues", "data.train_size": 700}, 61),
    ],
)
def test_a_small_task_gives_as_many_as_remain(keys, count):
    data = experiment_with(keys | HELD).data
    assert len(data.validation) == count
    assert len(data.splits.test) == keys["data.test_size"]


def test_problems_of_files_are_avoided_and_an_untuned_run_has_none(tmp_path):
    (tmp_path / "sums").write_text("\n".join(f"{a}+{b}" for a in range(50) for b in range(100)))
    data = experiment_with(SMALL | HELD | {"data.train_file": str(tmp_path / "sums")}).data
    assert len(data.validation) == 200
    assert data.withheld.isdisjoint(data.splits.train + data.splits.test)
    assert experiment_with(SMALL).data.validation == []


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"validation.lengths": "3,2"}, "both have the length 2"),
        ({"validation.lengths": "x"}, "whole numbers"),
        ({"data.digits": 1, "data.train_size": 70, "data.test_size": 30}, "leave none"),
    ],
)
def test_what_cannot_be_validated_is_refused(refused, tmp_path, keys, cause):
    assert cause in refused(*train_words(tmp_path / "run", SMALL | HELD | keys))
    assert not (tmp_path / "run").exists()


@slow
def test_a_tuning_run_is_scored_on_validation_alone(tmp_path):
    keys = LISTS | HELD | {"validation.mode": "tuning", "steps": 40, "validation.examples": 30}
    rows = []
    result = arith_jax.train_run("equivalence_add", tmp_path, keys, on_metrics=rows.append)
    run = arith_jax.load_run(tmp_path)
    experiment = run._loaded.experiment
    texts = list(map(experiment.task.write_problem, experiment.data.validation))
    right = sum(x == y for x, y in zip(run.ask(*texts), texts, strict=True))
    assert (result["validation"]["correct"], result["validation"]["scored"]) == (right, 30)
    tokens = sum(len(text.split()) + 1 for text in texts)
    assert result["validation"]["loss"] == pytest.approx(
        -sum(run.log_prob(texts, texts)) / tokens, rel=1e-4
    )
    of_tests = "id_accuracy", "ood_accuracy", "test_loss", "lengths"
    assert {x.get(key) for x in (result, *rows) for key in of_tests} == {None}
    assert not (tmp_path / "lengths").exists()
