"""Probabilities and hidden states, against PyTorch on the authors' half-trained model."""

import itertools
from pathlib import Path

import numpy as np
import pytest

import arith_jax
from arith_jax.evals.representations import separation
from tests.helpers import COPY, config_flags, slow


@pytest.fixture(scope="module")
def half_trained(authors, tmp_path_factory):
    from benchmarks.torch_peer import Peer

    path = authors / "model_14.pt"
    return arith_jax.import_model(path, tmp_path_factory.mktemp("run")), Peer.load_nano(path)


def prompt(problem):
    return [int(digit) for number in problem.split("+") for digit in number.zfill(5)]


def probabilities(torch, peer, problem, answer):
    text = torch.tensor([prompt(problem) + [int(digit) for digit in answer.zfill(6)[:0:-1]]])
    return peer(text, last=6)[0].softmax(-1).detach().numpy()


def distance(torch, half_trained, first, second):
    run, peer = half_trained
    (answer,) = run.ask("+".join(str(int(x) % 1_000) for x in first.split("+")))
    p, q = (probabilities(torch, peer, problem, answer) for problem in (first, second))
    return abs(p - q).sum(axis=1).max() / 2


@pytest.mark.draws
def test_the_papers_problems_side_by_side(cli, torch, half_trained):
    run, peer = half_trained
    result = cli("eval", "probs", f"--workdir={run.workdir}", "--json")
    problems = [x["problem"] for x in result["problems"]]
    assert problems == ["349+705", "349+2705", "1349+705", "1349+2705"]
    for x in result["problems"]:
        expected = probabilities(torch, peer, x["problem"], x["answer"])
        np.testing.assert_allclose(x["probabilities"], expected, atol=1e-5)
    expected = [distance(torch, half_trained, *x) for x in itertools.combinations(problems, 2)]
    np.testing.assert_allclose([x["distance"] for x in result["distances"]], expected, atol=1e-5)
    assert min(expected) > 1e-4
    assert Path(result["figure"]).with_suffix(".pdf").is_file()


def test_the_distance_over_a_window(cli, torch, half_trained):
    command = "eval", "probs", f"--workdir={half_trained[0].workdir}", "--a=998:1002", "--b=7:9"
    result = cli(*command, "--json")
    pairs = itertools.product((1_000, 1_001), (7, 8))
    expected = [distance(torch, half_trained, f"{a}+{b}", f"{a - 1_000}+{b}") for a, b in pairs]
    assert (result["pairs"], result["compared"], result["interval"]) == (8, 4, None)
    assert result["mean_distance"] == pytest.approx(np.mean(expected), abs=1e-5)
    assert result["farthest"]["distance"] == pytest.approx(max(expected), abs=1e-5)
    assert "uniform random sample of 8" in cli(*command, "--sample=8")


def test_the_components_are_those_of_pytorchs_hidden_states(cli, torch, half_trained):
    run, peer = half_trained
    result = cli("eval", "repr", f"--workdir={run.workdir}", "--examples=200", "--json")
    states = []
    with peer.transformer.ln_f.register_forward_hook(lambda *call: states.append(call[-1])):
        peer(torch.tensor(list(map(prompt, result["problems"]))))
    states = states[0][:, 0].detach().numpy()
    variances, axes = np.linalg.eigh(np.cov(states.T))
    (panel,) = result["panels"]
    expected = (states - states.mean(axis=0)) @ axes[:, :-4:-1]
    np.testing.assert_allclose(np.abs(panel["points"]), abs(expected), atol=5e-3)
    np.testing.assert_allclose(
        panel["explained_variance"], variances[:-4:-1] / variances.sum(), 1e-3
    )
    assert result["classes"] == [str(sum(map(int, x.split("+"))) % 10) for x in result["problems"]]


def test_separation_is_1_for_clusters_and_chance_for_noise():
    classes, noise = np.arange(2_000) % 10, np.random.default_rng(0).normal(size=(2_000, 3))
    assert separation(noise + 100 * classes[:, None], classes) == 1
    assert separation(noise, classes) == pytest.approx(0.1, abs=0.03)


@pytest.mark.draws
def test_a_runs_checkpoints_are_shown_problems_that_training_lacks(cli, workdir):
    result = cli("eval", "repr", f"--workdir={workdir}", "--examples=200", "--json")
    assert [panel["step"] for panel in result["panels"]] == [0, 150, 300, 400]
    experiment = arith_jax.load_run(workdir)._loaded.experiment
    assert not set(map(experiment.task.read_problem, result["problems"])) & set(
        experiment.data.splits.train
    )
    assert result["panels"][-1]["separation"] > result["panels"][0]["separation"]


@slow
@pytest.mark.draws
def test_probabilities_of_a_task_without_a_rule(cli, tmp_path):
    settings = COPY | {"steps": 0, "model.architecture": "encoder_decoder"}
    cli("train", "--config=equivalence_add", f"--workdir={tmp_path}", *config_flags(settings))
    result = cli("eval", "probs", f"--workdir={tmp_path}", "1 2", "3 3 3 3", "--json")
    assert result["distances"] == []
    for x in result["problems"]:
        assert [result["vocabulary"][np.argmax(row)] for row in x["probabilities"]] == x["tokens"]
