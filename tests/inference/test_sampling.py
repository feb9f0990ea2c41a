"""Samples, their log-probabilities, and the scores that come from them."""

import collections
import itertools
import math

import numpy as np
import pytest

import arith_jax
from arith_jax import InputError
from arith_jax.evals.lengths_plan import LengthsPlan
from arith_jax.evals.loaded_model import LoadedModel
from arith_jax.evals.samples import pass_at_k
from arith_jax.inference.predict import Predictor
from arith_jax.inference.sampling import Sampling
from arith_jax.tasks.base import Problem
from tests.helpers import TINY, experiment_with, random_params, slow

PLAIN = {"task": "copy", "format.name": "plain", "format.max_length": 4}
SETTINGS = {
    "padded": ({"format.operand_digits": 1, "data.digits": 1}, "3+4"),
    "markers": ({"task": "parity", "format.name": "plain", "format.markers": "random"}, "101"),
    "encoder": (PLAIN | {"model.architecture": "encoder_decoder", "model.position": "t5"}, "1"),
    "tagging": ({"task": "flip_flop", "format.name": "tagging", "model.mixer": "lstm"}, "w1r1r"),
}


def untrained(keys):
    experiment = experiment_with(TINY | keys)
    predictor = Predictor.of(experiment, random_params(experiment))
    return arith_jax.Run(LoadedModel(experiment, predictor, None, 0))


@pytest.fixture(scope="module")
def run(trained):
    return arith_jax.load_run(trained[0])


def require_frequencies(counts, chances, draws):
    """Each count lies within 4.5 standard deviations, and they add up to enough to tell."""
    expected = draws * np.array(list(chances.values()))
    found = np.array([counts[answer] for answer in chances])
    assert (abs(found - expected) <= 4.5 * np.sqrt(expected) + 1).all(), (found, expected)
    assert expected.max() > 30


@pytest.mark.parametrize(
    "name", ["padded", "tagging", *(pytest.param(x, marks=slow) for x in ("markers", "encoder"))]
)
def test_frequencies_follow_the_log_probabilities(name):
    keys, problem = SETTINGS[name]
    model = untrained(keys | {"format.max_length": 5})
    counts = collections.Counter(model.sample(problem, n=8_000)[0])
    # An answer has one text in these formats, but for a marker or a blank that the model adds.
    answers = {
        "padded": [*map(str, range(100))],
        "markers": ["0", "1"],
        "encoder": [*"0123456789"],
        "tagging": [f"_ _ {x} _ {y}" for x in "01" for y in "01"],
    }[name]
    chances = np.exp(model.log_prob([problem] * len(answers), answers))
    if name == "markers":  # Markers are not read, so other texts add to an answer's count.
        assert (np.array([counts[x] for x in answers]) > 0.7 * 8_000 * chances).all()
        assert chances.min() * 8_000 > 15
        return
    require_frequencies(counts, dict(zip(answers, chances, strict=True)), 8_000)
    assert name != "padded" or chances.sum() == pytest.approx(1, abs=1e-4)


def test_the_temperature_divides_the_logits():
    model = untrained({"task": "parity", "format.name": "tagging"})
    logits = np.array(model.apply(model.params, model.encode("1")))[0, 0]
    for temperature in (0.4, 3):
        counts = collections.Counter(model.sample("1", n=8_000, temperature=temperature)[0])
        chances = np.exp(logits / temperature) / np.exp(logits / temperature).sum()
        require_frequencies(counts, dict(zip("01_", chances, strict=True)), 8_000)


@slow
def test_an_environment_replies_to_samples_and_its_tokens_cost_nothing(tmp_path):
    keys = PLAIN | {"format.name": "tutor", "steps": 30, "optimizer.learning_rate": 5e-3}
    keys |= {"data.digits": 2, "data.ood_digits": 0, "data.train_size": 15, "data.test_size": 5}
    arith_jax.train_run(arith_jax.default_config(), tmp_path, TINY | keys)
    model = arith_jax.load_run(tmp_path)
    text_format, problem = model._loaded.experiment.format, Problem((("7",),))
    (samples,) = model._loaded.predictor.sample([problem], Sampling(4_000, 1.0))
    texts = collections.Counter(x.text(text_format) for x in samples)
    (chance,) = np.exp(model.log_prob(["7"], ["7"]))
    require_frequencies(texts, {text_format.worked(problem): chance}, 4_000)
    assert "illegal_action" in {x.cut_off for x in samples}
    with pytest.raises(InputError, match="environment takes part"):
        model.log_prob(["7"], ["8"])


@slow
def test_a_pretrained_model_samples_and_tells_two_answers_apart(tiny_gpt2, tmp_path):
    keys = PLAIN | {"pretrained.name": str(tiny_gpt2), "steps": 0, "data.ood_digits": 0}
    arith_jax.train_run(
        arith_jax.default_config(), tmp_path, keys | {"data.train_size": 2, "data.test_size": 2}
    )
    model = arith_jax.load_run(tmp_path)
    assert len(set(model.sample("1 2", n=4)[0])) == 4
    short, long = model.log_prob(["1 2"] * 2, ["1 2", "1 2 3 4"])
    assert long < short - 2 < 0


def test_samples_depend_on_the_problem_and_the_seed_alone(run):
    problems = [f"{a}+{b}" for a, b in np.random.default_rng(0).integers(100, size=(300, 2))]
    together = run.sample(*problems, n=5, seed=3)
    assert run.sample(*problems[::-7], n=3, seed=3) == [x[:3] for x in together[::-7]]
    assert run.sample(problems[9], n=5, seed=3) == [together[9]]
    assert run.sample(*problems, n=5, seed=4) != together
    assert sum(len(set(x)) > 1 for x in together) > 100
    greedy = [[x] * 2 for x in run.ask(*problems)]
    for temperature in (0, 1e-30):
        assert run.sample(*problems, n=2, temperature=temperature) == greedy


def test_a_gpus_programs_draw_the_same_samples(run, trained, as_gpu):
    on_cpu = run.sample("12+34", "5+6", n=40)
    as_gpu()
    assert arith_jax.load_run(trained[0]).sample("12+34", "5+6", n=40) == on_cpu


def test_pass_at_k_is_the_share_of_subsets_with_a_correct_sample():
    for correct, k in itertools.product(range(7), range(1, 7)):
        subsets = list(itertools.combinations(range(6), k))
        share = sum(min(x) < correct for x in subsets) / len(subsets)
        assert pass_at_k(6, correct, k) == pytest.approx(share)


def test_cells_hold_the_scores_of_the_samples(cli, workdir, tmp_path):
    words = "eval", "lengths", f"--workdir={workdir}", "--lengths=2", "--examples=60"
    greedy = cli(*words, "--json")
    result = cli(*words, "--samples=5", "--temperature=0.8", "--json")
    cell, model = result["cells"][0], arith_jax.load_run(workdir)
    assert result["file"] != greedy["file"]
    assert greedy["cells"][0].items() < cell.items()

    task, seen = model._loaded.experiment.task, model._loaded.seen.problems
    problems = list(
        map(task.write_problem, LengthsPlan((2,), (0.1,), 60, 0).draw(task, 2, 0.1, seen))
    )
    truths = [str(sum(map(int, x.split("+")))) for x in problems]
    pairs = list(zip(truths, model.sample(*problems, n=5, temperature=0.8), strict=True))
    assert list(cell["pass_at_k"]) == ["1", "2", "4", "5"]
    assert cell["pass_at_k"]["1"] == pytest.approx(sum(x.count(y) for y, x in pairs) / 300)
    assert cell["pass_at_k"]["5"] == pytest.approx(sum(y in x for y, x in pairs) / 60)
    assert cell["vote"] == pytest.approx(sum(max(x, key=x.count) == y for y, x in pairs) / 60)
    assert 0 < cell["pass_at_k"]["1"] < cell["pass_at_k"]["5"] < 1
    assert "pass@4" in cli(*words, "--samples=5")


def test_bad_input_is_refused_at_once(run, workdir, refused, tmp_path):
    for keys, cause in [
        ({"temperature": -1}, "at least 0"),
        ({"temperature": math.nan}, "finite"),
        ({"n": 0}, "at least 1"),
        ({"n": 1.5}, "whole"),
        ({"n": 10**12}, "GB of memory"),
        ({"seed": -1}, "seed"),
    ]:
        with pytest.raises(InputError, match=cause):
            run.sample("1+2", **keys)
    for arguments, cause in [
        (("1+2", "3"), "two lists"),
        ((["1+2"], ["3", "4"]), "one length"),
        ((["1+2"], ["(unreadable: 1)"]), "Cannot read"),
        ((["1+2"], ["123456"]), "cannot write '123456'"),
        ((["1+2"], ["-3"]), "cannot write '-3'"),
    ]:
        with pytest.raises(InputError, match=cause):
            run.log_prob(*arguments)
    words = "eval", "lengths", f"--workdir={workdir}", "--lengths=2"
    assert "at least 0" in refused(*words, "--samples=2", "--temperature=-1")
    assert "needs a number of samples" in refused(*words, "--temperature=1")
    assert "GB of memory" in refused(*words, f"--samples={10**12}")
    with pytest.raises(InputError, match="no weights"):
        arith_jax.from_function(list, "quickstart", tmp_path / "function").sample("1+2")


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_logits_that_are_not_finite_are_a_mistake_and_no_zero(run, value):
    broken = run.edited({"final": lambda x: x * value})
    assert broken.ask("0+0") == ["(not finite: )"]
    assert broken.score_lengths([1], examples=5)["cells"][0]["errors"] == {"not_finite": 5}
    assert broken.score_lattice(range(3), range(3)).correct == 0


def test_a_vast_temperature_draws_all_tokens_alike():
    model = untrained({"task": "parity", "format.name": "tagging"})
    counts = collections.Counter(model.sample("1", n=3_000, temperature=1e39)[0])
    assert 0.8 < counts["0"] / counts["1"] < 1.25
