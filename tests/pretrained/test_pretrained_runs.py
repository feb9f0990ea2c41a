"""Pretrained models through the commands."""

import csv
import json
import shutil
import sys

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

import arith_jax
from arith_jax.config.presets import load_config, preset_files
from arith_jax.training.train import pretrained_params
from tests.helpers import config_flags, experiment_with, finish, hub, slow, start
from tests.servers import free_port, scripted
from tests.tiny_models import on_model

RECIPE = {"steps": 300, "batch_size": 8, "data.train_size": 15, "checkpoint_every": 150}
RECIPE |= {"optimizer.learning_rate": 1e-2, "optimizer.schedule": "cosine", "eval_every": 300}


def words(command, overrides):
    return command, "--config=equivalence_add", *config_flags(overrides)


@pytest.fixture(scope="module")
def tutored(tiny_gpt2, tmp_path_factory):
    """A run whose pretrained folder has gone since. Its actions take several subwords each."""
    folder = tmp_path_factory.mktemp("tutored")
    config = on_model(shutil.copytree(tiny_gpt2, folder / "model"), "copy", "tutor") | RECIPE
    result = arith_jax.train_run("equivalence_add", folder / "run", config)
    shutil.rmtree(folder / "model")
    return folder / "run", config, result


@slow
def test_a_fine_tuned_run_answers_without_its_source(tutored, cli):
    workdir, _, result = tutored
    assert (result["train_accuracy"], result["id_accuracy"]) == (1, 1)
    asked = cli("ask", f"--workdir={workdir}", "7 7 0", "--trace", "--json")
    assert asked["answers"] == ["7 7 0"]
    assert [x["stored"] for x in asked["traces"][0]["steps"] if x["stored"]] == ["7", "7", "0"]
    assert arith_jax.load_run(workdir, step=0).ask("7 7 0")[0].startswith("(illegal action: ")


@slow
def test_it_resumes_without_its_source_to_the_same_loss(tutored, tmp_path):
    workdir, config, result = tutored
    copy = shutil.copytree(workdir, tmp_path / "run")
    shutil.rmtree(copy / "checkpoints" / "300")
    (copy / "result.json").unlink()
    resumed = arith_jax.train_run("equivalence_add", copy, config)
    assert (resumed["resumed_from"], resumed["loss"]) == (150, result["loss"])


@slow
@pytest.mark.draws
def test_it_is_scored_and_reported_like_any_run(tutored, trained, cli, tmp_path):
    where = f"--workdir={shutil.copytree(tutored[0], tmp_path / 'run')}"
    (cell,) = cli("eval", "lengths", where, "--lengths=3", "--examples=4", "--json")["cells"]
    assert (cell["correct"], cell["bigram_correct"]) == (4, 4)
    (tmp_path / "own.txt").write_text(f"1 2 3\n{'1 ' * 100}\n")
    scored = cli("eval", "file", where, f"--problems={tmp_path / 'own.txt'}", "--json")
    assert (scored["correct"], scored["too_wide"]) == (1, 1)
    report = cli("report", tmp_path / "run", trained[0], f"--out={tmp_path / 'out'}", "--json")
    assert sum("attention" in name for name in report["files"]) == 4
    ours, scratch = csv.DictReader((tmp_path / "out" / "runs.csv").read_text().splitlines())
    assert tutored[1]["pretrained.name"] in ours["setting"]
    assert (ours["model.position"], scratch["model.position"]) == ("", "absolute")


@slow
def test_what_a_pretrained_run_refuses(tutored, refused):
    where = f"--workdir={tutored[0]}"
    for command in (["ask", where, "1 " * 40], ["eval", "lengths", where, "--lengths=3,40"]):
        assert "length 40 is past the model's context of 256 tokens" in refused(*command)
    for instrument in ("probs", "repr"):
        assert "not on pretrained" in refused("eval", instrument, where)
    assert "endpoint.url is not set" in refused(
        "eval", "lengths", where, "--lengths=3", "--dry_run"
    )


@slow
def test_the_lattice_of_a_pretrained_model_is_what_ask_gives(tiny_gpt2, tmp_path):
    config = on_model(tiny_gpt2, "add", "padded") | RECIPE | {"pretrained.single_tokens": True}
    config |= {"format.operand_digits": 2, "data.digits": 1, "data.ood_digits": 2}
    arith_jax.train_run("equivalence_add", tmp_path / "run", config | {"format.signs": True})
    run = arith_jax.load_run(tmp_path / "run")
    run.score_lattice(range(3), range(4), save=tmp_path / "answers.npy")
    asked = run.ask(*(f"{a}+{b}" for a in range(3) for b in range(4)))
    assert np.load(tmp_path / "answers.npy").ravel().tolist() == list(map(int, asked))


def test_added_tokens_leave_the_others_as_they_are(tiny_gpt2):
    experiment = experiment_with(
        on_model(tiny_gpt2, "copy", "tutor") | {"pretrained.single_tokens": True}
    )
    table = load_file(tiny_gpt2 / "model.safetensors")["wte.weight"]
    old, new = np.split(pretrained_params(experiment)["tokens"]["rows"], [len(table)])
    target = experiment.codec.encode([experiment.task.read_problem("1")]).targets_NxT[0]
    assert experiment.codec.names(target)[:4:2] == ("rmov", "=F")
    assert np.array_equal(old, table)
    assert new.std() == pytest.approx(table.std(), rel=0.2)


def test_few_shot_puts_d1_in_the_prompt_and_trains_nothing(tiny_gpt2, cli, refused, tmp_path):
    flags = "--config=few_shot", f"--config.pretrained.name={tiny_gpt2}", "--config.test.lengths="
    lines = cli("show", *flags, "4 4", "--json")["text"].split("\n")
    assert (len(lines), lines[-1]) == (5, "copy: 4 4 result: 4 4")
    where = f"--workdir={tmp_path / 'run'}"
    assert "fewer examples" in refused("train", *flags, where, "--config.data.train_size=40")
    assert not (tmp_path / "run").exists()
    result = cli("train", *flags, where, "--json")
    assert (result["step"], result["loss"], result["id_accuracy"]) == (0, None, 0)
    assert "the prompt's own examples: 0%" in cli("train", *flags, where)
    loaded = arith_jax.load_run(tmp_path / "run")._loaded
    table = load_file(tiny_gpt2 / "model.safetensors")["wte.weight"]
    assert np.array_equal(loaded.params["tokens"]["rows"], table)
    asked = {line.removeprefix("copy: ").partition(" result")[0] for line in lines[:4]}
    assert set(map(loaded.experiment.task.write_problem, loaded.seen.problems)) == asked


def test_the_prompts_examples_may_come_from_a_file(tiny_gpt2, cli, tmp_path):
    (tmp_path / "shots.txt").write_text("1 2\n3\n")
    flags = (
        f"--config.pretrained.name={tiny_gpt2}",
        f"--config.data.train_file={tmp_path / 'shots.txt'}",
    )
    shown = cli("show", "--config=few_shot", *flags, "4", "--json")
    assert shown["text"] == "copy: 1 2 result: 1 2\ncopy: 3 result: 3\ncopy: 4 result: 4"


def edit_config(**changes):
    def edit(folder):
        config = json.loads((folder / "config.json").read_text()) | changes
        (folder / "config.json").write_text(
            json.dumps({k: x for k, x in config.items() if x != ""})
        )

    return edit


def edit_weights(edit):
    def apply(folder):
        save_file(edit(load_file(folder / "model.safetensors")), folder / "model.safetensors")

    return apply


def halve(name):
    return lambda folder: (folder / name).write_bytes((folder / name).read_bytes()[:60])


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (shutil.rmtree, "neither a folder nor a hub id"),
        (lambda x: (x / "config.json").unlink(), "has no config.json"),
        (lambda x: (x / "tokenizer.json").unlink(), "neither tokenizer.json"),
        (lambda x: (x / "model.safetensors").unlink(), "has no weights"),
        (halve("config.json"), "config.json is damaged"),
        (halve("tokenizer.json"), "is damaged"),
        (halve("model.safetensors"), "Download or save it again"),
        (edit_config(model_type="llama"), "'llama', and only t5, gpt2, deberta run in process"),
        (edit_config(activation_function="mish"), "its activation is 'mish'"),
        (edit_config(tie_word_embeddings=False), "lacks the tensor 'lm_head.weight'"),
        (edit_config(n_head=""), "lacks 'n_head'"),
        (edit_config(n_head="two"), "out of range"),
        (edit_config(n_head=5), "out of range"),
        (edit_config(vocab_size=9), "more tokens than it has embeddings"),
        (edit_config(n_embd=16), "does not fit its config"),
        (edit_config(n_layer=2), "lacks the tensor 'transformer.h.1."),
        (edit_weights(lambda x: x | {"ln_f.bias": x["ln_f.bias"] + np.nan}), "NaN"),
    ],
)
def test_a_bad_folder_is_refused_before_anything_is_stored(
    tiny_gpt2, refused, tmp_path, damage, cause
):
    damage(folder := shutil.copytree(tiny_gpt2, tmp_path / "model"))
    assert cause in refused(*words("train", on_model(folder)), f"--workdir={tmp_path / 'run'}")
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        ({"model.position": "rope"}, "model.position has no effect"),
        ({"few_shot": True}, "Set steps to 0"),
        ({"few_shot": True, "steps": 0, "pretrained.single_tokens": True}, "needs training"),
        ({"few_shot": True, "pretrained.name": ""}, "few_shot needs a model"),
        ({"endpoint.url": "http://127.0.0.1/v1"}, "not both"),
        ({"endpoint.model": "any"}, "needs endpoint.url"),
    ],
)
def test_keys_that_do_not_go_together(tiny_gpt2, refused, overrides, cause):
    assert cause in refused(*words("show", on_model(tiny_gpt2) | overrides), "1")


def test_a_missing_extra(tiny_gpt2, refused, monkeypatch):
    monkeypatch.setitem(sys.modules, "tokenizers", None)
    assert "pip install 'arith_jax[pretrained]'" in refused(
        *words("show", on_model(tiny_gpt2)), "1"
    )


@pytest.mark.parametrize(
    ("status", "code", "cause"),
    [
        (401, "GatedRepo", "is gated. Accept its terms"),
        (404, "RepoNotFound", "the hub has no such model"),
        (404, "RevisionNotFound", "has no revision 'main'"),
        (403, "", "the hub answers HTTP 403"),
        (None, "", "the hub cannot be reached"),
    ],
)
def test_what_the_hub_may_answer(refused, monkeypatch, tmp_path, status, code, cause):
    from huggingface_hub import constants

    with scripted(lambda _: (status, {}, {"X-Error-Code": code})) as url:
        url = url if status else f"http://127.0.0.1:{free_port()}"
        monkeypatch.setattr(constants, "ENDPOINT", url)
        monkeypatch.setattr(
            constants,
            "HUGGINGFACE_CO_URL_TEMPLATE",
            url + "/{repo_id}/resolve/{revision}/{filename}",
        )
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        assert cause in refused(*words("show", on_model("someone/model")), "1")


@hub
def test_the_presets_show_their_text_also_from_the_cache_alone(cli):
    for preset in filter(lambda name: load_config(name).pretrained.name, preset_files()):
        shown = cli("show", f"--config={preset}", "--config.task=add", "34+70", "--json")
        assert "question: 3 4 + 7 0 result:" in shown["text"]
    status, out, err = finish(start("show", "--config=t5_tutor", "2 2", HF_HUB_OFFLINE="1"))
    assert status == 0, err
    assert out.startswith("copy: 2 2 result: rmov end=F cpy rmov end=F cpy rmov end=T\n")
