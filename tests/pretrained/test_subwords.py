"""Formats and environments on subword tokenizers."""

import functools

import jax
import numpy as np
import pytest

from arith_jax import InputError
from arith_jax.envs.base import STRAY
from arith_jax.extend import Task
from arith_jax.formats.base import END, Writer, without_end
from arith_jax.formats.transcript import Transcript
from arith_jax.inference.trace import replay
from arith_jax.runtime import devices
from arith_jax.types import NO_TOKEN
from tests.helpers import experiment_with, hub
from tests.tiny_models import FORMATS, on_model, save_tiny_gpt2, some_problems

T5, GPT2 = "google-t5/t5-small", "openai-community/gpt2"


class Braces(Task):
    symbols = "1", "{"

    def solve(self, problem):
        return problem.operands[0]


@pytest.fixture(scope="module")
def roomy(tmp_path_factory):
    return save_tiny_gpt2(tmp_path_factory.mktemp("roomy"), context=2_000, width=4)


def real(row):
    return row[row >= 0].tolist()


@pytest.mark.parametrize("name", ["tiny", *(pytest.param(x, marks=hub) for x in (T5, GPT2))])
@pytest.mark.parametrize("single", [False, True])
def test_every_text_survives_encoding_and_decoding(roomy, name, single):
    for written in FORMATS:
        more = {"pretrained.single_tokens": single}
        experiment = experiment_with(on_model(roomy if name == "tiny" else name, *written, **more))
        codec, text_format = experiment.codec, experiment.format
        transcript, problems = Transcript(text_format), some_problems(experiment.task)
        prompts, targets, _ = codec.encode(problems)
        for problem, prompt, target in zip(problems, prompts, targets, strict=True):
            assert codec.read(target) == (*without_end(text_format.worked(problem)), END), written
            asked = real(prompt)[: -2 if name == T5 else None]
            assert (
                transcript.read(codec.spelling.decode(asked)) == text_format.outline(problem).prompt
            )
            if not single:
                text = experiment.checkpoint.tokenizer.decode(asked + real(target)[:-1], False)
                assert f"{text}\n" == transcript.line(problem)


@hub
@pytest.mark.usefixtures("torch")
def test_the_tokens_are_those_that_transformers_gives_the_papers_texts():
    from transformers import AutoTokenizer

    t5, gpt2 = map(AutoTokenizer.from_pretrained, (T5, GPT2))
    for task, markers, problem, prompt, answer in [
        ("copy", "ordered", "1 0 3", "copy: A 1 B 0 C 3 result:", "A 1 B 0 C 3"),
        ("reverse", "none", "bike, fox", "reverse the list: bike, fox result:", "fox, bike"),
        ("add", "none", "11+25", "question: 1 1 + 2 5 result:", "3 6"),
    ]:
        experiment = experiment_with(on_model(T5, task, "plain", markers))
        prompts, targets, _ = experiment.codec.encode([experiment.task.read_problem(problem)])
        assert real(prompts) == [*t5.encode(prompt), t5.pad_token_id]
        assert real(targets) == t5.encode(answer)

    for written in FORMATS:  # So a server that is sent the text reads the same tokens.
        experiment = experiment_with(on_model(GPT2, *written, few_shot=True, steps=0))
        problems = [*experiment.data.shots(), some_problems(experiment.task, longest=3)[0]]
        prompts, targets, _ = experiment.codec.encode(problems[-1:])
        text = "".join(map(Transcript(experiment.format).line, problems))
        assert real(prompts) + real(targets) == gpt2.encode(text), written


@hub
def test_a_symbol_that_would_become_unk_is_refused_by_name_unless_it_gets_a_token():
    config = on_model(T5, "tests.pretrained.test_subwords:Braces")
    with pytest.raises(InputError, match=r"symbol '\{': it becomes '<unk>'.*single_tokens"):
        experiment_with(config)
    experiment = experiment_with(config | {"pretrained.single_tokens": True})
    target = experiment.codec.encode([experiment.task.read_problem("{ 1")]).targets_NxT[0]
    assert experiment.codec.read(target) == ("{", "1", END)


def test_no_written_token_goes_unseen(roomy):
    experiment = experiment_with(on_model(roomy))
    one, two, end = real(experiment.codec.encode([experiment.task.read_problem("1 2")]).targets_NxT)
    unnamed, attached = (
        experiment.shape.vocabulary - 1,
        experiment.checkpoint.tokenizer.token_to_id("2"),
    )
    assert experiment.codec.read(np.array([one, two, end])) == ("1", "2", END)
    assert experiment.codec.read(np.array([one, attached, end])) == ("12", END)
    for intruder in (unnamed, 0):
        assert len(experiment.codec.read(np.array([one, intruder, two, end]))) > 3


def play(environment, prompts, tokens):
    return jax.device_get(
        devices.run_once(jax.vmap(functools.partial(replay, environment)), prompts, tokens)
    )[0]


@pytest.mark.parametrize(
    ("task", "name"),
    [("reverse", "tutor"), ("add", "open_tutor"), ("add", "calls"), ("add", "references")],
)
def test_the_environment_writes_just_its_own_subwords(roomy, task, name):
    experiment = experiment_with(on_model(roomy, task, name))
    problems = some_problems(experiment.task)
    outlines = list(map(experiment.format.outline, problems))
    _, targets, by_model = experiment.codec.encode(problems)
    questions = experiment.codec.pose(problems, outlines).questions_NxP
    replies = play(experiment.codec.environment, questions, targets)
    for index, outline in enumerate(outlines):
        length = len(real(targets[index]))
        tagged = np.where(by_model[index], NO_TOKEN, targets[index])
        assert (tagged != NO_TOKEN).any()
        assert replies.forced[index, : length - 1].tolist() == tagged[1:length].tolist()
        assert replies.done[index].argmax() == length - 1
        assert not replies.faulted[index, :length].any()
        if replies.stored is not None:
            tape = real(replies.stored[index, :length])
            assert tuple(experiment.format.vocabulary[x] for x in tape) == outline.wanted


@pytest.mark.parametrize(("task", "name"), [("add", "tutor"), ("add", "calls")])
def test_a_model_that_goes_astray_meets_the_same_environment_as_on_symbols(roomy, task, name):
    """Each text leaves the reference for one random word, which may be no symbol, and then ends."""
    experiment = experiment_with(on_model(roomy, task, name))
    text_format, codec, rng = experiment.format, experiment.codec, np.random.default_rng(0)
    transcript, tokenizer = Transcript(text_format), experiment.checkpoint.tokenizer
    problems, texts = some_problems(experiment.task, 150, 2), []
    for problem in problems:
        words = [(x, turn.writer) for turn in transcript.turns(problem)[1:] for x in turn.symbols]
        place = rng.choice([i for i, (_, writer) in enumerate(words) if writer is Writer.MODEL])
        word = str(rng.choice(["rm", "zzz", "result", "result:", "lmov", "cpy", "3", ","]))
        texts.append([*(x for x, _ in words[:place]), word, END])

    def stacked(rows):
        return np.array([row + [0] * (200 - len(row)) for row in rows], np.int32)

    symbols = [[text_format.ids.get(x, STRAY) for x in text if x != "->"] for text in texts]
    subwords = [tokenizer.encode(transcript.write(text)).ids for text in texts]
    questions = codec.pose(problems, list(map(text_format.outline, problems))).questions_NxP
    faults = [
        replies.faulted[np.arange(len(texts)), replies.done.argmax(axis=1)].tolist()
        for environment, rows in ((text_format.environment, symbols), (codec.environment, subwords))
        for replies in [play(environment, questions, stacked(rows))]
    ]
    assert faults[0] == faults[1]
    assert 10 < sum(faults[0]) < 140


def test_a_reference_that_begins_another_is_refused(roomy):
    experiment = experiment_with(on_model(roomy, "copy", "references") | {"format.max_length": 10})
    with pytest.raises(InputError, match="'@a1' also begin a longer symbol"):
        experiment.codec.encode([experiment.task.read_problem("1 2")])
