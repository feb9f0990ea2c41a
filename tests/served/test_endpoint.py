"""Few-shot prompts through a real server, against the same model run by transformers itself."""

import json

import pytest

import arith_jax
from arith_jax.inference.predict import Predictor
from arith_jax.served.endpoint import Served
from arith_jax.storage.paths import Path
from arith_jax.storage.rundir import RunDirectory
from arith_jax.training.train import pretrained_params
from tests.helpers import experiment_with, hub
from tests.servers import transformers_serve

pytestmark = hub
SMOL, GPT2 = "HuggingFaceTB/SmolLM2-135M-Instruct", "distilbert/distilgpt2"
FEW = {
    "data.train_size": 2,
    "data.test_size": 1,
    "data.digits": 2,
    "data.ood_digits": 3,
    "test.lengths": "",
}


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    return tmp_path_factory.mktemp("server") / "log"


@pytest.fixture(scope="module")
def url(torch, log):
    with transformers_serve(log) as found:
        yield found


def prompted(url, workdir, model, api, **more):
    config = {"endpoint.url": url, "endpoint.model": model, "endpoint.api": api} | FEW | more
    arith_jax.train_run("few_shot:model=endpoint", workdir, config)
    return arith_jax.load_run(workdir)


def stored(workdir):
    return [json.loads(path.read_text()) for path in workdir.glob("replies/*.json")]


@pytest.mark.parametrize("api", ["completions", "chat"])
def test_the_answers_are_the_models_greedy_ones_and_a_rerun_sends_nothing(url, log, tmp_path, api):
    from transformers import AutoModelForCausalLM, AutoTokenizer

    run = prompted(url, tmp_path, SMOL, api, **{"data.train_size": 4})
    tokenizer = AutoTokenizer.from_pretrained(SMOL)
    peer = AutoModelForCausalLM.from_pretrained(SMOL, dtype="float32")
    shots = [" ".join(x.operands[0]) for x in run._loaded.experiment.data.splits.train]
    turns = [text for x in shots for text in (f"copy: {x} result:", x)] + ["copy: 9 4 0 result:"]
    if api == "chat":
        chat = [{"role": ("user", "assistant")[i % 2], "content": x} for i, x in enumerate(turns)]
        text = tokenizer.apply_chat_template(chat, tokenize=False, add_generation_prompt=True)
    else:
        text = "".join(x + " \n"[i % 2] for i, x in enumerate(turns)).rstrip()
    ids = tokenizer(text, return_tensors="pt")
    written = peer.generate(**ids, max_new_tokens=10, do_sample=False)[0, ids.input_ids.shape[1] :]
    greedy = tokenizer.decode(written, skip_special_tokens=True).split("\n")[0].strip()
    assert run.ask("9 4 0") == [greedy]

    needed, before = run.score_lengths([3], examples=2, dry_run=True), len(stored(tmp_path))
    first = run.score_lengths([3], examples=2)
    assert len(stored(tmp_path)) - before == needed["requests"] == 2
    served = log.read_text().count("POST /v1/")
    assert served >= len(stored(tmp_path))
    assert arith_jax.load_run(tmp_path).score_lengths([3], examples=2)["cells"] == first["cells"]
    assert log.read_text().count("POST /v1/") == served


def test_in_a_chat_the_tutor_replies_as_the_user(url, tmp_path):
    run = prompted(url, tmp_path, SMOL, "chat", **{"format.name": "tutor"})
    chats = [x["request"]["messages"] for x in stored(tmp_path)]
    opening = min(map(len, chats))
    replies = 0
    for question, *turns in ([x["content"] for x in chat[opening - 1 :]] for chat in chats):
        for index in range(1, len(turns), 2):
            head = " ".join(turns[:index]).split().count("rmov")
            assert turns[index - 1].endswith("end")
            assert turns[index] == ("=F" if 1 <= head <= len(question.split()) - 2 else "=T")
            replies += 1
    assert replies
    assert run.trace("5")["steps"][2] == {
        "token": "=F",
        "writer": "environment",
        "stored": None,
        "head": 0,
    }


@pytest.mark.parametrize(
    ("task", "name", "problem"), [("copy", "tutor", "4 4"), ("add", "calls", "3+4")]
)
def test_a_served_gpt2_takes_the_same_turns_as_ours_in_process(url, tmp_path, task, name, problem):
    config = FEW | {
        "task": task,
        "format.name": name,
        "data.digits": 1,
        "few_shot": True,
        "steps": 0,
    }
    own = experiment_with(config | {"pretrained.name": GPT2})
    served = experiment_with(
        config | {"endpoint.url": url, "endpoint.model": GPT2, "endpoint.api": "completions"}
    )
    problems = [own.task.read_problem(problem)]
    (ours,) = Predictor.of(own, pretrained_params(own)).complete(problems)
    (theirs,) = Served(served, RunDirectory(Path(tmp_path), served.config, {})).complete(problems)
    # A budget counts subwords in process and symbols on a server, so one may be cut off sooner.
    assert ours.cut_off == theirs.cut_off
    both = (
        min(len(ours.output), len(theirs.output)) - 1 if ours.cut_off == "out_of_tokens" else None
    )
    assert ours.output[:both] == theirs.output[:both]
    assert len(stored(tmp_path)) > 2
