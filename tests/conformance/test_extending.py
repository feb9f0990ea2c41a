"""The pieces in docs/extending.md work, and the conformance test finds faulty ones."""

import re
import shlex
import sys

import jax.numpy as jnp
import pytest
from flax import linen as nn

import arith_jax.extend
from arith_jax.cli.main import main
from arith_jax.config.schema import make_config
from arith_jax.extend import END, Environment, PositionScheme, Task, check_conformance
from arith_jax.formats.plain import Plain
from arith_jax.training.state import Optimizer
from tests.helpers import (
    COPY,
    ROOT,
    TINY,
    config_flags,
    experiment_with,
    optimized,
    slow,
    train_words,
)


@slow
@optimized
def test_the_docs_example(cli, tmp_path, monkeypatch):
    page = (ROOT / "docs" / "extending.md").read_text("utf-8")
    (pieces, test, *_), (commands, *_) = (
        re.findall(rf"```{kind}\n(.*?)```", page, re.DOTALL) for kind in ("python", "sh")
    )
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    (tmp_path / "my_pieces.py").write_text(pieces)
    outputs = [cli(*shlex.split(line, comments=True)[1:]) for line in commands.splitlines()]
    assert "Passed with decoder and encoder_decoder" in outputs[0]
    assert outputs[-1] == "3 1 4 = 1 3 4\n"
    names = {}
    exec(test, names)
    names["test_my_pieces"]()
    assert all(f"`{name}" in page for name in arith_jax.extend.__all__)


class LooksAhead(PositionScheme):
    def embed(self, x, positions):
        return x + jnp.roll(x, -1, axis=1)


class CountsPadding(PositionScheme):
    def embed(self, x, positions):
        return x.at[0].add(jnp.arange(x.shape[1])[:, None])


class NeedsTheFullPass(PositionScheme):
    def embed(self, x, positions):
        return x.at[0].add(x.shape[1] == 1)


class IdleParameter(PositionScheme):
    @nn.compact
    def embed(self, x, positions):
        return x.at[0].add(positions) + 0 * self.param("idle", nn.initializers.ones, ())


class DoesNothing(PositionScheme):
    pass


class DropsAnItem(Plain):
    def parse(self, output):
        return output[1:]


class NeverEnds(Plain):
    def render(self, problem):
        prompt, answer = super().render(problem)
        return [prompt, answer._replace(symbols=answer.symbols[:-1])]


@pytest.mark.parametrize(
    ("key", "piece", "fault"),
    [
        ("model.position", LooksAhead, "sees a later one"),
        ("model.position", CountsPadding, "Padding"),
        ("model.position", NeedsTheFullPass, "cache differs"),
        ("model.position", IdleParameter, "idle gets no usable gradient"),
        ("model.position", DoesNothing, "no effect"),
        ("format.name", DropsAnItem, "parses to"),
        ("format.name", NeverEnds, "as its last token"),
    ],
)
def test_each_check_can_fail(key, piece, fault):
    settings = {key: f"{__name__}:{piece.__name__}", "model.layers": 1}
    with pytest.raises(AssertionError, match=fault):
        check_conformance(make_config(COPY, TINY), settings)


def test_a_failed_check_shows_in_the_exit_status(capsys):
    flags = config_flags(COPY | {"format.name": f"{__name__}:DropsAnItem"})
    assert main(["check", "--config=equivalence_add", *flags]) == 3
    assert "parses to" in capsys.readouterr().out


class InPairs(Plain):
    """Each token of the answer holds two digits."""

    @property
    def vocabulary(self):
        return (*Plain(self.task, self.options).vocabulary, *(f"{n:02}" for n in range(100)))

    def render(self, problem):
        prompt, answer = super().render(problem)
        return [
            prompt,
            answer._replace(symbols=(*(2 * x for x in answer.symbols[:-1]), END), columns=()),
        ]

    def parse(self, output):
        return tuple(x[0] for x in output)


@pytest.mark.parametrize(
    ("piece", "scheme", "rule"),
    [(InPairs, "abacus", "Define `role(symbol)`"), (NeverEnds, "none", "as its last token")],
)
def test_training_refuses_a_format_that_would_score_wrongly(refused, tmp_path, piece, scheme, rule):
    keys = COPY | {"format.name": f"{__name__}:{piece.__name__}", "model.position": scheme}
    assert rule in refused(*train_words(tmp_path / "run", keys | {"steps": 0}))


class EvenOrOdd(Task):
    """Its answer is a word of the format's, which is not among the task's symbols."""

    def solve(self, problem):
        return ("question:",) if problem.length % 2 else ("0",)


def test_training_warns_of_a_faulty_task_and_ask_agrees_with_the_score(tmp_path, capsys):
    keys = COPY | {"task": f"{__name__}:EvenOrOdd", "steps": 150}
    assert arith_jax.train_run("equivalence_add", tmp_path, keys)["id_accuracy"] == 1
    assert "in the task's `answer_symbols`" in capsys.readouterr().err
    assert arith_jax.load_run(tmp_path).ask("1 2 3", "1 2") == ["question:", "0"]


class Picky(Environment):
    """An even digit breaks one rule, and any other token another."""

    fault = "even", "odd"

    def init(self, prompt):
        return None, self.models_turn()

    def step(self, state, token):
        return None, self.models_turn()._replace(faulted=1 + token % 2)


class WithPicky(Plain):
    environment = Picky()


@slow
def test_an_environments_own_faults_reach_ask_lengths_and_the_report(cli, tmp_path):
    keys = COPY | {"format.name": f"{__name__}:WithPicky"}
    arith_jax.train_run("equivalence_add", tmp_path / "run", keys)
    run = arith_jax.load_run(tmp_path / "run")
    assert run.ask("4 1 1", "3 1 1") == ["(even: 4)", "(odd: 3)"]
    assert set(run.score_lengths([3])["cells"][0]["errors"]) == {"even", "odd"}
    cli("report", tmp_path / "run", f"--out={tmp_path / 'report'}")
    assert ",even" in (tmp_path / "report" / "lengths.csv").read_text()


BESIDE = """
import optax
from arith_jax.extend import PositionScheme

class Scaled(PositionScheme):
    factor: float = 1.0
    configurable = ("factor",)

def descent(rate, momentum=0.0):
    assert momentum == 0.5
    return optax.sgd(rate, momentum)
"""


def test_pieces_take_options_and_a_config_imports_its_neighbour(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    (tmp_path / "beside.py").write_text(BESIDE)
    keys = {"model.position": "beside:Scaled", "optimizer.name": "beside:descent"}
    (tmp_path / "mine.py").write_text(f"import beside\nget_config = lambda: {keys}")
    flags = "--config.options.factor=3", "--config.options.momentum=0.5", "--print_config", "--json"
    experiment = experiment_with(cli("train", f"--config={tmp_path / 'mine.py'}", *flags))
    assert experiment.scheme(experiment.shape, None, parent=None).factor == 3.0
    assert "trace" in Optimizer(experiment).abstract.optimizer
