import functools
import random

import jax
import numpy as np
import pytest

import arith_jax
from arith_jax.data.encoding import encode_prompts, symbols_of
from arith_jax.envs.output_tape import output_tape
from arith_jax.extend import check_conformance
from arith_jax.formats.base import END, Writer
from arith_jax.inference.predict import Predictor
from arith_jax.inference.trace import replay
from arith_jax.types import NO_TOKEN
from benchmarks.python_tutor import PythonTutor, RuleBroken
from tests.cli.test_cli import refusal
from tests.helpers import COPY, TINY, experiment_with, optimizing, random_params, slow
from tests.python_envs import PythonOpenTutor, PythonPrograms, PythonReferences, PythonRowTutor

PAIRINGS = [
    *((name, task) for name in ("tutor", "references") for task in ("copy", "reverse", "add")),
    ("open_tutor", "add"),
    ("open_tutor", "multiply"),
    ("calls", "add"),
]
LONGEST_TEXT = 150


def settings(name, task):
    return COPY | TINY | {"format.name": name, "task": task, "model.position": "alibi"}


def in_python(name, task, text_format, problem):
    prompt = text_format.outline(problem).prompt
    if name == "calls":
        return PythonPrograms(prompt)
    if name == "references":
        return PythonReferences(prompt, text_format.task.symbols)
    if task == "multiply":
        return PythonRowTutor(problem.operands)
    return (PythonTutor if name == "tutor" else PythonOpenTutor)(problem.operands, task == "copy")


def random_actions(rng, text_format, problem):
    """The reference's actions, with a share of them dropped, doubled, swapped or made up."""
    spans = text_format.render(problem)
    right = [x for span in spans if span.writer is Writer.MODEL for x in span.symbols]
    noise = rng.choice([0, 0.03, 0.2, 1])
    for action in right[:-1]:
        other, stray = rng.choice(right[:-1]), rng.choice(text_format.vocabulary)
        wrong = rng.choice([[], [action] * rng.choice([2, 20]), [other], [other, action], [stray]])
        yield from wrong if rng.random() < noise else [action]
    yield END


def play(machine, actions):
    """The text, the tokens of it that the machine wrote, and whether the last broke a rule."""
    text, forced = [], []
    for action in actions:
        text.append(action)
        forced.append(None)
        try:
            reply = machine.act(action)
        except RuleBroken:
            return text, forced, True
        if action == END:
            break
        text += reply
        forced += reply
    return text, forced, False


@pytest.mark.parametrize(("name", "task"), PAIRINGS)
def test_each_environment_equals_plain_python_on_random_actions(name, task):
    text_format, rng = experiment_with(settings(name, task)).format, random.Random(0)
    games = []
    while len(games) < 1_500:
        lengths = [rng.randint(1, 4) for _ in range(text_format.task.operand_count)]
        problem = text_format.task.draw(np.random.RandomState(rng.getrandbits(32)), lengths, 0.3)
        machine = in_python(name, task, text_format, problem)
        text, forced, broke = play(machine, random_actions(rng, text_format, problem))
        if len(text) <= LONGEST_TEXT:
            games.append((text_format.outline(problem).prompt, text, forced, broke, machine.output))

    prompts = encode_prompts(text_format, [game[0] for game in games])
    texts = encode_prompts(text_format, [game[1][::-1] for game in games])[:, ::-1]
    run = jax.jit(jax.vmap(functools.partial(replay, text_format.environment)))
    replies = jax.device_get(run(prompts, texts)[0])
    for i, (_, text, forced, broke, output) in enumerate(games):
        last = len(text) - 1
        assert replies.done[i, : last + 1].tolist() == [False] * last + [True], text
        assert replies.faulted[i, last] == broke, text
        expected = [text_format.ids.get(token, NO_TOKEN) for token in forced[1:]]
        assert replies.forced[i, :last].tolist() == expected, text
        if output is not None:
            tape = output_tape(replies.stored[i, : last + 1])
            assert list(symbols_of(text_format, tape)) == output, text
    assert 0.01 < np.mean([game[3] for game in games]) < 0.9


@pytest.mark.parametrize(
    ("name", "task"), [x if x[1] == "add" else pytest.param(*x, marks=slow) for x in PAIRINGS]
)
def test_each_environment_conforms(name, task):
    overrides = {"data.digits": 2, "model.position": "none", "model.layers": 1}
    passed = check_conformance("equivalence_add", settings(name, task) | overrides)
    assert "generation ends with the worked text" in passed


@pytest.mark.parametrize(("name", "task"), [x for x in PAIRINGS if x[1] in ("add", "multiply")])
def test_the_reference_actions_compute_as_python_does(name, task):
    text_format, rng = experiment_with(settings(name, task)).format, random.Random(1)
    pairs = [[rng.randrange(10 ** rng.randint(1, 6)) for _ in "ab"] for _ in range(200)]
    for a, b in [(0, 0), (999_999, 1), (1, 999_999), *pairs]:
        problem = text_format.task.read_problem(f"{a}{text_format.task.sign}{b}")
        machine, spans = in_python(name, task, text_format, problem), text_format.render(problem)
        actions = [x for span in spans if span.writer is Writer.MODEL for x in span.symbols]
        text, _, broke = play(machine, actions)
        assert (tuple(text), broke) == (text_format.worked(problem), False)
        assert len(text) == text_format.outline(problem).length
        answer = "".join(text_format.parse(tuple(machine.output or text[:-1])))
        assert answer == str(a + b if task == "add" else a * b)


@pytest.mark.parametrize("architecture", ["decoder", pytest.param("encoder_decoder", marks=slow)])
def test_a_window_decodes_from_a_ring_as_the_full_pass_does(architecture):
    overrides = {"model.window": 3, "model.position": "rope", "model.architecture": architecture}
    passed = check_conformance("equivalence_add", settings("open_tutor", "add") | overrides)
    assert "cached decoding equals the full pass" in passed


def test_a_window_makes_the_cache_independent_of_the_length():
    experiment = experiment_with(settings("tutor", "copy") | {"model.window": 4})

    def floats(length):
        tokens = np.zeros((length, 1), np.int32)
        start = functools.partial(experiment.model().apply, budget=4 * length, method="start")
        cache = jax.eval_shape(start, {"params": experiment.abstract_params()}, tokens, tokens)
        return sum(leaf.size for leaf in jax.tree.leaves(cache))

    assert floats(20) == floats(10_000)


@slow
@pytest.mark.parametrize("name", ["tutor", "calls", "references"])
def test_random_weights_fail_by_name_and_as_python_says(name):
    experiment = experiment_with(settings(name, "add"))
    text_format, predictor = experiment.format, Predictor.of(experiment, {})
    problems = [experiment.task.read_problem(f"{7**n}+{n}") for n in range(7)]
    causes = set()
    for seed in range(12):
        completions = predictor.with_params(random_params(experiment, seed, 1.0)).complete(problems)
        for problem, done in zip(problems, completions, strict=True):
            machine, tokens, broke = (
                in_python(name, "add", text_format, problem),
                done.output,
                False,
            )
            while tokens and not broke:
                text, _, broke = play(machine, tokens[:1])
                assert tuple(text[: len(tokens)]) == tokens[: len(text)]
                tokens = tokens[len(text) :]
            assert not done.correct
            assert not broke or done.cut_off == text_format.environment.fault
            causes.add(done.cut_off)
    assert text_format.environment.fault in causes


@pytest.fixture(scope="module")
@optimizing()
def tutored(tmp_path_factory):
    path = tmp_path_factory.mktemp("tutored")
    arith_jax.train_run("tutor:task=add", path, {"test.lengths": "", "eval_every": 600})
    return path


def test_the_tutor_adds_long_and_unequal_numbers_from_15_examples(tutored):
    pairs = [(7**n, 13 ** (300 - n)) for n in range(270, 276)] + [(10**230 - 1, 1), (0, 0)]
    answers = arith_jax.load_run(tutored).ask(*(f"{a}+{b}" for a, b in pairs))
    assert answers == [str(a + b) for a, b in pairs]


@slow
@pytest.mark.draws
def test_the_score_belongs_to_the_model_and_stands_beside_a_bigram(cli, tutored, tmp_path):
    untrained = arith_jax.load_run(tutored, step=0).score_lengths([6], examples=20)["cells"][0]
    assert (untrained["correct"], untrained["bigram_correct"]) == (0, 20)
    assert set(untrained["errors"]) <= {"illegal_action", "out_of_tokens", "malformed"}
    scored = cli("eval", "lengths", f"--workdir={tutored}", "--lengths=6", "--json")
    assert (scored["accuracy"], scored["bigram_table"]["=F"]) == ({"6": 1}, "add")
    cli("report", tutored, f"--out={tmp_path}")
    assert "bigram" in (tmp_path / "index.html").read_text()


def test_a_trace_shows_the_tape_and_marks_the_first_departure(cli, tutored):
    command = "ask", f"--workdir={tutored}", "--trace", "95+7"
    (trace,) = cli(*command, "--json")["traces"]
    stores = [(x["head"], x["stored"], x["carry"]) for x in trace["steps"] if x["stored"]]
    assert (stores, trace["departure"]) == ([(0, "2", 1), (1, "0", 1), (2, "1", 0)], None)
    assert "[9]" in cli(*command)
    (marked,) = (line for line in cli(*command, "--step=0").splitlines() if "<--" in line)
    (wrong,) = cli(*command, "--step=0", "--json")["traces"]
    step = wrong["departure"]["step"]
    assert marked.split()[0] == str(step)
    assert wrong["steps"][: step - 1] == trace["steps"][: step - 1]
    assert wrong["steps"][step - 1]["token"] != trace["steps"][step - 1]["token"]


@pytest.mark.parametrize(
    ("problem", "cause"),
    [("1" * 10_001 + "+1", "past the limit, 10,000"), ("1+z", "'1+z'"), ("bike,cat", "of reverse")],
    ids=["long", "symbol", "task"],
)
def test_a_bad_problem_is_named(tutored, monkeypatch, capsys, problem, cause):
    monkeypatch.chdir(tutored)
    assert cause in refusal(capsys, f"ask --workdir=. {problem}")
