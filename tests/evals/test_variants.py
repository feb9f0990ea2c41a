"""Multiplication, the variants of Xu et al.'s data, and the early stop."""

import random
import shutil

import numpy as np
import pytest

import arith_jax
from arith_jax.config.presets import resolve_config
from arith_jax.evals.lattice import score
from arith_jax.experiment import Experiment
from arith_jax.tasks.multiply import Multiply
from arith_jax.training.early_stop import EarlyStop
from tests.helpers import COPY, SMALL, TINY, config_flags, experiment_with, slow, stored_run

FEW = {"data.train_size": 600, "data.test_size": 300}


def numbers(problems):
    return [[int("".join(digits)) for digits in problem.operands] for problem in problems]


def test_products_equal_pythons_at_any_length(cli):
    task, rng = Multiply(), random.Random(0)
    pairs = [[rng.randrange(10 ** rng.randint(1, 400)) for _ in "ab"] for _ in range(200)]
    for a, b in [(0, 0), (9_999, 9_999), (10**7 - 1, 10**7 - 1), *pairs]:
        assert "".join(task.solve(task.read_problem(f"{a}*{b}"))) == str(a * b)
    shown = cli("show", "--config=equivalence_mul", "9999 x 9999", "--json")
    assert shown["text"] == "0999909999" + f"{9_999**2:010}"[::-1]


@slow
def test_the_lattice_holds_products_of_the_widest_variant(tmp_path, monkeypatch):
    config = resolve_config("equivalence_add:variant=v4", TINY | FEW | {"task": "multiply"})
    run, side = stored_run(tmp_path / "run", config), range(10**7 - 4, 10**7)
    result = run.score_lattice(side, side)
    asked = run.ask(*(f"{x['a']}*{x['b']}" for x in result.exceptions))
    assert [str(x["model"]) for x in result.exceptions] == asked
    assert [(x["true"], x["rule"]) for x in result.exceptions] == [
        (a * b, (a % 1_000) * (b % 1_000)) for a in side for b in side
    ]
    monkeypatch.setattr(score, "SAMPLE_OF_A_VAST_WINDOW", 500)
    vast = run.score_lattice(range(10**7), range(10**7))
    assert (vast.pairs, vast.sample_seed) == (500, 0)
    assert vast.intervals["correct"][1] > 0


# What the rule makes of a and b. Training holds just the operands that it leaves alone.
READINGS = {
    "v1": lambda a, b: (a % 1_000 // 10 * 10, b % 1_000 // 10 * 10),
    "v2": lambda a, b: (a % 1_000 // 100 * 100 + a % 10, b % 1_000 // 100 * 100 + b % 10),
    "v3": lambda a, b: (a % 1_000, b % 1_000),
    "v4": lambda a, b: (a % 1_000, b % 1_000),
    "no_two_digits": lambda a, b: (a % 1_000, b % 1_000),
    "longer_b": lambda a, b: (a % 1_000, b % 10_000),
}


@pytest.mark.parametrize("variant", READINGS)
def test_each_variant_has_its_own_data_and_rule(variant):
    sizes = {} if variant in ("v1", "v2") else FEW
    experiment = Experiment.from_config(resolve_config(f"quickstart:variant={variant}", sizes))
    (train, test, ood), read, rule = (
        experiment.data.splits,
        READINGS[variant],
        experiment.data.rule(),
    )
    assert len({*train, *test, *ood}) == len(train) + len(test) + len(ood)
    assert all(read(a, b) == (a, b) for a, b in numbers(train + test))
    assert all(x != y for pair in numbers(ood) for x, y in zip(read(*pair), pair, strict=True))
    expected = [sum(read(*pair)) for pair in numbers(ood)]
    assert [int("".join(rule.solve(problem))) for problem in ood] == expected
    assert rule.apply(*np.array(numbers(ood)).T).tolist() == expected
    assert sizes or (len(train), len(test)) == (9_000, 1_000)
    lengths = {len(x) for problem in train for x in problem.operands}
    assert (2 in lengths) == (variant not in ("no_two_digits", "v2"))


STOP = SMALL | {"early_stop.enabled": True, "early_stop.examples": 200}


def test_the_early_stop_reads_no_test_problem():
    experiment = experiment_with(STOP)
    stop, (train, test, ood) = EarlyStop(experiment, experiment.data.rule()), experiment.data.splits
    assert not {*stop.validation, *stop.probes} & {*train, *test, *ood}
    assert not set(map(experiment.data.rule().representative, stop.probes)) & {*test, *ood}


def test_a_task_without_a_rule_stops_on_accuracy_alone(cli, tmp_path):
    stop = {"early_stop.enabled": True, "early_stop.accuracy": 0.5, "early_stop.invariance": 0}
    flags = config_flags(COPY | stop | {"eval_every": 50, "early_stop.examples": 100})
    text = cli("train", "--config=equivalence_add", f"--workdir={tmp_path}", *flags)
    *earlier, last = arith_jax.load_run(tmp_path)._loaded.run.read_metrics()
    assert max(row["validation_accuracy"] for row in earlier) < 0.5 <= last["validation_accuracy"]
    assert f"saved {400 - last['step']} steps" in text
    assert (last["invariance"], last["step"] < 400) == (None, True)


def test_training_stops_at_the_first_measurement_that_passes(cli, trained, tmp_path):
    thresholds = {"early_stop.accuracy": 0.02, "early_stop.invariance": 0.1}
    flags = "--config=equivalence_add", f"--workdir={tmp_path}", *config_flags(STOP | thresholds)
    result = cli("train", *flags, "--json")
    run = arith_jax.load_run(tmp_path)
    *earlier, last = run._loaded.run.read_metrics()
    assert 0 < result["step"] == last["step"] == 400 - result["early_stop"]["steps_saved"] < 400
    assert all(x["validation_accuracy"] < 0.02 or x["invariance"] < 0.1 for x in earlier)

    probes = numbers(EarlyStop(experiment := run._loaded.experiment, experiment.data.rule()).probes)
    seen, reduced = (run.ask(*(f"{a % n}+{b % n}" for a, b in probes)) for n in (1_000, 100))
    assert last["invariance"] == np.mean(np.equal(seen, reduced)) >= 0.1

    (tmp_path / "result.json").unlink()
    assert cli("train", *flags, "--json")["step"] == result["step"]
    (tmp_path / "result.json").unlink()
    shutil.rmtree(tmp_path / "checkpoints" / str(result["step"]))
    assert cli("train", *flags, "--json")["loss"] == result["loss"]
