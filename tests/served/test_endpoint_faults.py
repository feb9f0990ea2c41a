"""What may go wrong between us and an endpoint, played by a scripted server."""

import collections
import csv
import json
import logging
import sys
import threading
import time

import pytest

import arith_jax
from arith_jax.cli.main import main
from arith_jax.formats.base import without_end
from arith_jax.formats.transcript import Transcript
from arith_jax.tasks.base import Problem
from tests.helpers import config_flags, experiment_with, slow, snapshot
from tests.servers import free_port, scripted

KEY = "sk-made-up-for-this-test"
SOON = {"retry-after-ms": "1"}


def completion(text, finish_reason="stop"):
    return 200, {"choices": [{"text": text, "finish_reason": finish_reason}]}, {}


def asked(request):
    text = request.body.get("prompt") or request.body["messages"][-1]["content"]
    return text.rpartition("copy: ")[2].removesuffix(" result:")


class Endpoint:
    """It copies rightly, unless `fault` gives another response."""

    def __init__(self, workdir):
        self.workdir, self.asked, self.fault = workdir, [], lambda request: None
        self.where = f"--workdir={workdir}"

    def respond(self, request):
        self.asked.append(asked(request))
        return self.fault(request) or completion(f" {asked(request)}")

    def train(self, **more):
        config = {"endpoint.url": self.url, "endpoint.model": "any", "endpoint.api": "completions"}
        config |= {"data.test_size": 2, "test.lengths": ""}
        return "train", "--config=few_shot:model=endpoint", self.where, *config_flags(config | more)


@pytest.fixture
def endpoint(tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setenv("ARITH_JAX_RETRIES", "2")
    found = Endpoint(tmp_path / "run")
    with scripted(found.respond) as url:
        found.url = f"{url}/v1"
        yield found


@pytest.fixture
def ready(endpoint, cli):
    cli(*endpoint.train())
    endpoint.asked.clear()
    return endpoint


@pytest.mark.parametrize("status", [429, 500, 503])
def test_a_busy_server_is_asked_again(ready, cli, status):
    ready.fault = lambda request: len(ready.asked) < 3 and (status, {}, SOON)
    assert cli("ask", ready.where, "1 2 3", "--json")["answers"] == ["1 2 3"]
    assert ready.asked == ["1 2 3"] * 3


def test_requests_overlap_up_to_the_limit(ready, cli, monkeypatch):
    monkeypatch.setenv("ARITH_JAX_CONCURRENCY", "3")
    together, threads = threading.Barrier(3, timeout=60), collections.Counter()

    def wait(request):
        threads["most"] = max(threads["most"], len(ready.asked) - threads["done"])
        if together.wait() == 0:
            threads["done"] += 3
        together.wait()

    ready.fault = wait
    assert cli("eval", "lengths", ready.where, "--lengths=9", "--examples=9", "--json")[
        "accuracy"
    ] == {"9": 1}
    assert threads["most"] == 3


FAULTS = {
    "1 1": (500, {}, SOON),
    "2 2": (400, {"error": {"message": "The context is 5 tokens."}}, {}),
    "3 3": (200, b"<html>", {"Content-Type": "text/html"}),
    "4 4": completion(" 4", "abort"),
    "5 5": completion(" 5 5", "length"),
    "6 6": completion("", "content_filter"),
    "7 7": completion(" 7" * 40, "length"),
    "7 8": completion(" " + "7" * 40, "length"),
    "8 8": completion(" 8 9"),
    "9 9": completion(" 9 9\ncopy: 1", "length"),
}


def test_no_fault_counts_as_a_wrong_answer_and_only_failures_are_asked_again(
    ready, capsys, tmp_path
):
    (tmp_path / "own.txt").write_text("\n".join(FAULTS))
    command = ["eval", "file", ready.where, f"--problems={tmp_path / 'own.txt'}", "--json"]
    ready.fault = lambda request: FAULTS[asked(request)]
    assert main(command) == 3
    out, err = capsys.readouterr()
    result = json.loads(out)
    assert result["unanswered"] == {"request_failed": 4, "reply_cut_off": 1, "no_answer": 1}
    assert (result["scored"], result["correct"], result["accuracy"]) == (4, 1, 1 / 4)
    assert result["errors"] == {"out_of_tokens": 2, "wrong_digit": 1}
    with open(result["csv"]) as table:
        rows = list(csv.DictReader(table))
    assert "The context is 5 tokens. If the prompt is past" in rows[1]["model"]
    assert "warning: A request failed" in err

    ready.asked.clear()
    ready.fault = lambda request: None
    assert main([*command, "--dry_run"]) == 0
    assert json.loads(capsys.readouterr().out)["requests"] == 5
    assert main(command) == 0
    assert sorted(ready.asked) == [*list(FAULTS)[:4], "6 6"]


def test_lengths_leave_out_what_was_not_answered(ready, capsys):
    ready.fault = lambda x: (len(asked(x)) > 15 or asked(x) < "5") and (400, {}, {})
    command = ["eval", "lengths", ready.where, "--lengths=7,9", "--examples=10"]
    assert main([*command, "--json"]) == 3
    some, none = json.loads(capsys.readouterr().out)["cells"]
    failed = sum(text < "5" for text in ready.asked[:10])
    assert 0 < failed < 10
    assert (some["examples"], some["accuracy"], some["errors"]) == (10 - failed, 1, {})
    assert (none["accuracy"], none["unanswered"]) == (None, {"request_failed": 10})
    assert main(command) == 3
    assert (
        f"{10 + failed} problems are not scored: their requests failed" in capsys.readouterr().out
    )
    assert main(["ask", ready.where, "--trace", "1 2"]) == 3
    assert "(request failed: HTTP 400" in capsys.readouterr().out


@slow
def test_the_report_names_what_was_not_scored(ready, cli, tmp_path):
    ready.fault = lambda x: len(asked(x)) > 15 and completion("", "length")
    cli("eval", "lengths", ready.where, "--lengths=7,9", "--examples=3")
    cli("report", ready.workdir, f"--out={tmp_path / 'out'}")
    assert (
        "any, seed 42: 3 problems are not scored" in (tmp_path / "out" / "index.html").read_text()
    )


def test_a_run_with_a_failed_request_is_not_finished(endpoint, cli, refused):
    assert cli(*endpoint.train(), "--dry_run", "--json")["requests"] == 8
    assert not endpoint.asked
    assert not endpoint.workdir.exists()
    endpoint.fault = lambda request: asked(request) == endpoint.asked[0] and (503, {}, SOON)
    assert "Requests failed for 1 problems" in refused(*endpoint.train())
    endpoint.fault, sent = lambda request: None, len(endpoint.asked)
    assert cli(*endpoint.train(), "--json")["train_accuracy"] == 1
    assert len(endpoint.asked) == sent + 1


def test_a_server_that_keeps_failing_is_left_alone(ready, refused, monkeypatch):
    monkeypatch.setenv("ARITH_JAX_RETRIES", "0")
    ready.fault = lambda request: (503, {}, {})
    assert "20 requests in a row" in refused("eval", "lengths", ready.where, "--lengths=9")
    assert len(ready.asked) < 40


def test_a_slow_reply_is_a_failed_request(ready, monkeypatch):
    monkeypatch.setenv("ARITH_JAX_RETRIES", "0")
    monkeypatch.setenv("ARITH_JAX_TIMEOUT", "1")
    ready.fault = lambda request: time.sleep(3)
    (answer,) = arith_jax.load_run(ready.workdir).ask("1 2")
    assert answer.startswith("(request failed: No reply in time")


def test_a_damaged_reply_file_is_asked_for_again(ready, cli):
    before = set(ready.workdir.glob("replies/*"))
    cli("ask", ready.where, "1 2 3")
    (new,) = set(ready.workdir.glob("replies/*")) - before
    new.write_text("{")
    assert cli("ask", ready.where, "1 2 3", "--json")["answers"] == ["1 2 3"]
    assert len(ready.asked) == 2


def test_the_key_is_sent_and_reaches_no_file_or_log(ready, capsys, caplog, tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", ready.url)

    def echo(request):
        said = request.headers["Authorization"]
        assert said == f"Bearer {KEY}"
        status = int(asked(request).replace(" ", ""))
        return completion(said) if status == 200 else (status, {"error": {"message": said}}, SOON)

    ready.fault = echo
    caplog.set_level(logging.DEBUG)
    for text, status in (("200\n400\n500", 3), ("401", 2)):
        (tmp_path / "own.txt").write_text(text)
        assert main(["eval", "file", ready.where, f"--problems={tmp_path / 'own.txt'}"]) == status
    said = "".join(capsys.readouterr())
    stored = b"".join(filter(None, snapshot(ready.workdir).values())).decode()
    assert "HTTP 401: Bearer [key]. Put a valid key in OPENAI_API_KEY." in said
    assert "[key]" in stored
    assert KEY not in said + stored + caplog.text


def test_the_key_goes_only_to_a_url_that_the_command_names(endpoint, cli, refused, monkeypatch):
    monkeypatch.setenv("OPENAI_ORG_ID", KEY)
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", f"X-Proxy: {KEY}")
    headers = []
    endpoint.fault = lambda request: headers.append(str(request.headers))
    cli(*endpoint.train())
    assert all(f"Bearer {KEY}" in sent for sent in headers)
    for other in ("", f"{endpoint.url}2"):
        monkeypatch.setenv("OPENAI_BASE_URL", other)
        headers.clear()
        cli("ask", endpoint.where, f"1 2 3 4 5 6 {int(bool(other))}")
        assert [KEY in sent for sent in headers] == [False]
    endpoint.fault = lambda request: (401, {}, {})
    assert "set OPENAI_BASE_URL to it" in refused("ask", endpoint.where, "7 7 7 7 7 7 7")


def test_inline_thinking_is_left_out_and_a_blank_reply_is_wrong(endpoint, cli):
    def respond(request):
        whole = {
            "1 1": "<think>\nTwo ones.\n</think>\n\n1 1",
            "2 2": "<think>2 3?</think>2 2",
            "3 3": "",
        }
        text = whole.get(asked(request), asked(request))
        return chat(text.partition("\n")[0] if "stop" in request.body else text)

    endpoint.fault = respond
    cli(*endpoint.train(**{"endpoint.api": "chat"}))
    run = arith_jax.load_run(endpoint.workdir)
    assert run.ask("1 1", "2 2", "3 3") == ["1 1", "2 2", "(unreadable: )"]
    endpoint.fault = lambda request: chat(None)
    (cell,) = run.score_lengths([7], examples=4)["cells"]
    assert (cell["examples"], cell["accuracy"], cell["errors"]) == (4, 0, {"malformed": 4})


@pytest.mark.parametrize("takes_it", [True, False])
def test_a_new_run_lifts_the_repetition_penalty_where_the_server_takes_that(
    endpoint, cli, takes_it
):
    def respond(request):
        if "repetition_penalty" not in request.body:
            return takes_it and completion(" 0")
        return not takes_it and (400, {"error": {"message": "Unknown: repetition_penalty"}}, {})

    endpoint.fault = respond
    assert cli(*endpoint.train(), "--json")["id_accuracy"] == 1


def test_a_stored_run_keeps_its_requests(ready, cli):
    record, bodies = json.loads((ready.workdir / "run.json").read_text()), []
    del record["lifts_penalties"]
    (ready.workdir / "run.json").write_text(json.dumps(record))
    (ready.workdir / "result.json").unlink()
    ready.fault = lambda request: bodies.append(request.body)
    cli(*ready.train())
    cli("ask", ready.where, "1 2 3 4 5 6 7")
    assert [sorted(x) for x in bodies] == [["max_tokens", "model", "prompt", "stop", "temperature"]]


def test_ollamas_results_do_not_pass_as_the_plain_experiment(endpoint, cli):
    def respond(request):
        status, body, headers = completion(f" {asked(request)}")
        return status, body | {"system_fingerprint": "fp_ollama"}, headers

    endpoint.fault = respond
    assert "not the plain experiment. Ollama wraps" in cli(*endpoint.train())
    scored = cli("eval", "lengths", endpoint.where, "--lengths=7", "--examples=1", "--json")
    assert "repetition penalty" in scored["confounds"][0]
    assert "server=ollama" in arith_jax.load_results(endpoint.workdir)["runs"][0]["setting"]


def test_a_models_words_stay_text(ready, cli):
    ready.fault = lambda request: completion(" \x1b[2J")
    for command in (["ask", "--trace", "1"], ["eval", "lengths", "--lengths=7", "--examples=1"]):
        assert "\\x1b" in cli(*command, ready.where)
        assert "\x1b" not in cli(*command, ready.where)


def chat(content, usage=None, **more):
    choice = {"message": {"content": content, **more}, "finish_reason": "stop"}
    return 200, {"choices": [choice], "usage": usage}, {}


def test_a_refusal_and_a_cut_prompt_are_neither_wrong_nor_stored(endpoint, cli):
    def respond(request):
        late = "" if "stop" in request.body else "\n\n4 4"  # The server applies the stop.
        return {
            "1 1": chat(None, refusal="No."),
            "2 2": chat("", refusal="I will not."),
            "3 3": chat("\n\n3 3", {"prompt_tokens": 500}),
            "4 4": chat(late),
            "5 5": chat("5", {"prompt_tokens": 8}),
        }.get(asked(request)) or chat(asked(request))

    endpoint.fault = respond
    cli(*endpoint.train(**{"endpoint.api": "chat"}))
    answers = arith_jax.load_run(endpoint.workdir).ask("1 1", "2 2", "3 3", "4 4", "5 5")
    assert [x.partition(":")[0] for x in answers] == [
        *["(no answer"] * 2,
        "3 3",
        "4 4",
        "(prompt cut off",
    ]
    stored = [json.loads(path.read_text()) for path in endpoint.workdir.glob("replies/*")]
    assert [x["usage"] for x in stored if x["usage"]] == [{"prompt_tokens": 500}]
    endpoint.fault = lambda request: chat(asked(request))
    assert arith_jax.load_run(endpoint.workdir).ask("1 1", "2 2", "5 5") == ["1 1", "2 2", "5 5"]


def test_parameters_can_be_dropped_renamed_and_added(endpoint, cli):
    bodies = []
    endpoint.fault = lambda x: bodies.append(x.body) or completion(f" {asked(x)}\ncopy: 1")
    changes = {
        "drop": "stop,temperature",
        "rename": "max_tokens=most",
        "extra_body": '{"top_k": 1}',
    }
    words = endpoint.train(**{f"endpoint.{key}": x for key, x in changes.items()})
    assert cli(*words, "--json")["id_accuracy"] == 1
    assert sorted(bodies[0]) == ["model", "most", "prompt", "repetition_penalty", "top_k"]


@pytest.mark.parametrize(
    ("status", "said", "advice"),
    [(402, "Pay.", "Add credit"), (400, "Unsupported parameter: 'stop'.", "endpoint.drop=stop")],
)
def test_a_fault_of_every_request_stops_at_once(ready, refused, status, said, advice):
    ready.fault = lambda request: (status, {"error": {"message": said}}, {})
    assert advice in refused("eval", "lengths", ready.where, "--lengths=9")
    assert len(ready.asked) <= 16


def test_an_endpoint_scores_a_window_after_its_count(endpoint, cli, refused):
    def add(request):
        a, b = request.body["prompt"].rpartition("question:")[2].removesuffix("result:").split("+")
        return completion(" " + " ".join(str(int(a.replace(" ", "")) + int(b.replace(" ", "")))))

    endpoint.fault = add
    cli(*endpoint.train(task="add"))
    window, sent = ("eval", "lattice", endpoint.where, "--a=70:73", "--b=8:12"), len(endpoint.asked)
    assert cli(*window, "--dry_run", "--json")["requests"] == 12
    assert cli(*window, "--json")["correct"] == 12 == len(endpoint.asked) - sent
    endpoint.fault = lambda request: (400, {}, {})
    assert "no reply to score" in refused("eval", "lattice", endpoint.where, "--sample=3")


def test_bad_input(endpoint, refused, monkeypatch):
    for more, cause in [
        ({"endpoint.url": ""}, "few_shot needs a model"),
        ({"endpoint.url": "127.0.0.1:80"}, "must be a base URL"),
        ({"endpoint.url": f"http://me:{KEY}@127.0.0.1/v1"}, "Put the key in OPENAI_API_KEY"),
        ({"endpoint.url": f"{endpoint.url}?key={KEY}"}, "Put the key in OPENAI_API_KEY"),
        ({"endpoint.model": ""}, "with endpoint.model"),
        ({"endpoint.drop": "top_k"}, "Unknown request parameter"),
        ({"endpoint.extra_body": "[1]"}, "takes a JSON object"),
        ({"few_shot": False}, "can only be prompted"),
        ({"model.window": 4}, "does not go with an endpoint"),
    ]:
        message = refused(*endpoint.train(**more))
        assert cause in message
        assert KEY not in message
    with monkeypatch.context() as patch:
        patch.setenv("ARITH_JAX_CONCURRENCY", "0")
        assert "from 1 to 256" in refused(*endpoint.train())
        patch.setitem(sys.modules, "openai", None)
        assert "pip install 'arith_jax[endpoint]'" in refused(*endpoint.train())
    assert not endpoint.workdir.exists()

    monkeypatch.setenv("ARITH_JAX_RETRIES", "0")
    nobody = {"endpoint.url": f"http://127.0.0.1:{free_port()}/v1", "task": "add"}
    assert "Cannot reach http://127.0.0.1" in refused(*endpoint.train(**nobody))
    assert KEY not in refused(*endpoint.train(**{"endpoint.url": f"{endpoint.url}?key={KEY}"}))
    for command in ("lattice", "rule"):
        assert "too many requests" in refused("eval", command, endpoint.where)


def test_a_server_that_drops_the_oldest_messages_is_caught(endpoint, cli):
    """The mock follows the tutor rightly, and counts three tokens for each word that it keeps."""
    keys = {"endpoint.api": "chat", "format.name": "tutor", "data.train_size": 1}
    keys |= {"data.test_size": 1, "data.digits": 1, "data.ood_digits": 0}
    transcript, context = (
        Transcript(experiment_with({"task": "copy", "format.name": "tutor"}).format),
        [10**6],
    )

    def respond(request):
        texts = [x["content"] for x in request.body["messages"]]
        start = max(n for n, text in enumerate(texts) if "copy:" in text)
        digits = tuple(x for x in texts[start].split() if x.isdecimal())
        turn = transcript.turns(Problem((digits,)))[len(texts) - start]
        counts = [3 * len(text.split()) for text in texts]
        while sum(counts) > context[0]:
            counts.pop(0)
        return chat(transcript.write(without_end(turn.symbols)), {"prompt_tokens": sum(counts)})

    endpoint.fault = respond
    cli(*endpoint.train(**keys))
    run, context[0] = arith_jax.load_run(endpoint.workdir), 120
    assert run.ask("1 2 3 4 5 6")[0].startswith("(prompt cut off")
    context[0] = 10**6
    assert run.ask("1 2 3 4 5 6") == ["1 2 3 4 5 6"]
