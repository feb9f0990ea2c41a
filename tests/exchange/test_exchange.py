"""Models out to transformers, in from other people's files, and as a user's own function."""

import json
import re
import shutil

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

import arith_jax
from tests.helpers import COPY, ROOT, SMALL, TINY, config_flags, require, slow, stored_run

GPT2S = ROOT.parent / "shared" / "data" / "gpt2_small"
DOLLARS = SMALL | TINY | {"format.name": "template", "format.template": "$a+b=rev(c)$"}


def generated(folder, prompt, **options):
    from transformers import AutoModelForCausalLM, AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(folder)
    given = tokenizer(prompt, return_tensors="pt")
    tokens = AutoModelForCausalLM.from_pretrained(folder).generate(**given, **options)[0].tolist()
    return tokenizer, tokens


@slow
def test_an_adder_goes_out_answers_in_transformers_and_comes_back(torch, cli, trained, tmp_path):
    run, out, back = arith_jax.load_run(trained[0]), tmp_path / "out", tmp_path / "back"
    assert "AutoTokenizer" in cli("export", f"--workdir={trained[0]}", f"--out={out}")
    for a, b in ((12, 34), (99, 7), (512, 60)):
        tokenizer, tokens = generated(out, f"{a:03}{b:03}")
        assert [str(int(tokenizer.decode(tokens[6:])[::-1]))] == run.ask(f"{a}+{b}")
    assert tokenizer.vocab_size == 10

    assert cli("import", out, f"--workdir={back}", "--json")["assumed"] == []
    prompted = {"pretrained.name": str(out), "steps": 0}
    prompted |= {key: x for key, x in SMALL.items() if key.startswith(("data", "format"))}
    arith_jax.train_run("equivalence_add", tmp_path / "prompted", prompted)
    for folder in (shutil.copytree(trained[0], tmp_path / "run"), back, tmp_path / "prompted"):
        arith_jax.load_run(folder).score_lattice(range(90, 110), range(20), save=folder / "x.npy")
        np.testing.assert_array_equal(np.load(folder / "x.npy"), np.load(tmp_path / "run/x.npy"))


GPT2_KINDS = {
    "tied": DOLLARS | {"model.tied_head": True, "model.biases": False, "model.mlp_width": 24},
    "words": COPY
    | TINY
    | {"task": "reverse", "format.markers": "ordered", "model.activation": "relu"},
}


@slow
@pytest.mark.parametrize("keys", GPT2_KINDS.values(), ids=GPT2_KINDS)
def test_other_gpt2s_give_the_same_tokens_in_transformers(torch, tmp_path, keys):
    run = stored_run(tmp_path / "run", keys)
    arith_jax.export_run(tmp_path / "run", tmp_path / "out")
    experiment = run._loaded.experiment
    problem = experiment.data.splits.test[0]
    prompt = experiment.format.outline(problem).prompt
    found = run.inspect(text := experiment.task.write_problem(problem))
    more = len(found.tokens[0]) + 1 - len(prompt)
    tokenizer, tokens = generated(
        tmp_path / "out", experiment.format.join(prompt), max_new_tokens=more
    )
    assert tokenizer.convert_ids_to_tokens(tokens[:-1]) == found.tokens[0]
    assert len(tokenizer) == len(found.vocabulary)
    back = arith_jax.import_model(tmp_path / "out", tmp_path / "back")
    np.testing.assert_allclose(back.inspect(text).logits, found.logits, atol=1e-5)


@slow
def test_a_fine_tuned_gpt2_keeps_its_added_tokens(torch, cli, tiny_gpt2, tmp_path):
    from tests.tiny_models import on_model

    keys = on_model(tiny_gpt2, steps=0, **{"pretrained.single_tokens": True})
    arith_jax.train_run("equivalence_add", tmp_path / "run", keys)
    arith_jax.export_run(tmp_path / "run", tmp_path / "out")
    found = arith_jax.load_run(tmp_path / "run").inspect("1 2")
    tokens = generated(tmp_path / "out", " copy: 1 2 result:", max_new_tokens=2)[1]
    assert [found.vocabulary[x] for x in tokens] == found.tokens[0][: len(tokens)]


@slow
def test_a_model_that_is_no_gpt2_keeps_our_names(cli, refused, tmp_path):
    keys = SMALL | TINY | {"model.position": "rope", "model.norm": "rms"}
    run = stored_run(tmp_path / "run", keys)
    words = "export", f"--workdir={tmp_path / 'run'}", f"--out={tmp_path / 'out'}"
    assert "its positions are rope, its norm is rms" in cli(*words)
    assert "empty" in refused(*words)
    weights = load_file(tmp_path / "out/model.safetensors")
    np.testing.assert_array_equal(
        weights["block_1/mlp_up/kernel"], run.params["block_1"]["mlp_up"]["kernel"]
    )
    assert arith_jax.import_model(tmp_path / "out", tmp_path / "back").ask("1+2") == run.ask("1+2")


@slow
def test_nanogpts_checkpoint_and_another_order_of_ids(torch, cli, refused, tmp_path, monkeypatch):
    from benchmarks.torch_peer import Peer

    torch.manual_seed(0)
    peer = Peer(layers=1, heads=2, width=16, context=20, vocabulary=13).eval()
    peer.lm_head.weight = peer.transformer.wte.weight
    for name, weights in peer.named_parameters():
        torch.nn.init.normal_(weights, std=0 if name.endswith("bias") else 0.5)
    state = {f"_orig_mod.{k}": x for k, x in peer.state_dict().items() if not k.endswith("bias")}
    monkeypatch.chdir(tmp_path)
    torch.save({"model": state, "model_args": {"n_head": 2}, "iter_num": 5}, "ckpt.pt")
    del state["_orig_mod.transformer.wte.weight"]
    save_file({name: x.numpy() for name, x in state.items()}, "ckpt.safetensors")

    order = "\n+0123456789="
    text = (
        "--config.format.name=template",
        "--config.format.template=a+b=c",
        "--config.model.activation=gelu",
    )
    assert "its vocabulary is 13" in refused("import", "ckpt.pt", "--workdir=run")
    assert "names 3" in refused("import", "ckpt.pt", "--workdir=run", *text, "--vocabulary=012")
    assert not (tmp_path / "run").exists()
    for index, source in enumerate((["ckpt.pt"], ["ckpt.safetensors", "--heads=2"])):
        cli("import", *source, f"--workdir={index}", *text, f"--vocabulary={order}")
        found = arith_jax.load_run(str(index)).inspect("12+345")
        theirs = [order.index(x.replace("<end>", "\n")) for x in found.vocabulary]
        tokens = [theirs[found.vocabulary.index(x)] for x in found.tokens[0]]
        expected = peer(torch.tensor([tokens]), last=len(tokens)).detach()[..., theirs]
        np.testing.assert_allclose(found.logits, expected, atol=1e-4)


@slow
def test_a_wrong_assumption_shows(authors, cli, refused, tmp_path):
    def imported(*flags):
        words = "import", authors / "model_s2.pt", f"--workdir={tmp_path / str(flags)}", *flags
        return cli(*words, "--json")

    right = imported()
    assert (right["correct"], right["warnings"]) == (right["probed"], [])
    assert "3 heads" in " ".join(right["assumed"])
    assert "check the task" in imported("--task=multiply")["warnings"][0]
    assert "--heads=3" in imported("--heads=4")["warnings"][-1]
    (tmp_path / "four.py").write_text("get_config = lambda: {'model.heads': 4}")
    flags = f"--config={tmp_path / 'four.py'}", f"--workdir={tmp_path / 'four'}"
    assert "--heads=3" in refused("import", authors / "model_s2.pt", *flags)


@slow
def test_the_stock_adder_needs_no_flags(authors, cli, tmp_path):
    cli("import", authors / "stock_two_digit.pt", where := f"--workdir={tmp_path}")
    assert cli("eval", "lattice", where, "--json")["correct"] == 10_000
    assert cli("eval", "probs", where, "--json")["problems"]
    assert cli("eval", "repr", where, "--json")["panels"][0]["id_accuracy"] == 1


@slow
@pytest.mark.parametrize(("folder", "task"), [("bin_majority", "majority"), ("unique_copy",) * 2])
def test_published_gpt2s_give_their_authors_accuracies(tmp_path, folder, task):
    require(GPT2S.is_dir(), "needs ../shared/data/gpt2_small")
    run = arith_jax.import_model(GPT2S / folder, tmp_path, f"length_tasks:task={task}")
    assert run.score_lengths([110], examples=16)["accuracy"] == {"110": 1}


AWKWARD = GPT2S.parent / "awkward_models"
ONE_DIGIT = (
    *("--digits=1", "--vocabulary=0123456789+=;"),
    *config_flags({"format.name": "template", "format.template": "a+b=c;", "data.ood_digits": 0}),
    *config_flags({"data.train_size": 20, "data.test_size": 20}),
)


@pytest.fixture
def awkward(torch, tmp_path):
    require(AWKWARD.is_dir(), "needs ../shared/data/awkward_models")
    return lambda name, *flags: (
        "import",
        AWKWARD / name,
        f"--workdir={tmp_path / 'run'}",
        *ONE_DIGIT,
        *flags,
    )


def test_writing_past_the_context_is_a_mistake(awkward, cli, tmp_path):
    cli(*awkward("rambler.pt", "--heads=1"))
    (tmp_path / "sums").write_text((AWKWARD / "rambler.txt").read_text() + "\n1111+1111\n7777+1")
    result = arith_jax.load_run(tmp_path / "run").score_file(tmp_path / "sums")
    assert (result["correct"], result["scored"], result["too_wide"]) == (2, 4, 2)


def test_an_import_honours_a_key_or_refuses_it(awkward, cli, refused, tmp_path):
    for key, value in {"model.layers": 3, "model.position": "rope", "optimizer.beta1": 0.5}.items():
        assert "Cannot import" in refused(
            *awkward("rms.pt", "--heads=1", f"--config.{key}={value}")
        )
    cli(*awkward("rms.pt", "--heads=1", "--config.model.norm=rms"))
    assert arith_jax.load_run(tmp_path / "run").ask("1+1") == ["2"]


def test_a_tied_gpt2_imports_as_a_folder_and_as_a_file(awkward, cli, tmp_path):
    cli(*awkward("tied_gpt2"))
    as_folder = arith_jax.load_run(shutil.move(tmp_path / "run", tmp_path / "folder"))
    cli(*awkward("tied_gpt2/model.safetensors", "--heads=2"))
    as_file = arith_jax.load_run(tmp_path / "run")
    assert as_file.config.model.activation == as_folder.config.model.activation == "gelu"


@slow
def test_an_export_generates_a_padded_batch_past_twenty_tokens(torch, tmp_path):
    from transformers import AutoModelForCausalLM, AutoTokenizer

    keys = COPY | TINY | {"format.max_length": 30}
    stored_run(tmp_path / "run", keys)
    arith_jax.export_run(tmp_path / "run", out := tmp_path / "out")
    tokenizer, model = AutoTokenizer.from_pretrained(out), AutoModelForCausalLM.from_pretrained(out)
    prompts = [f"copy: {' '.join(digits)} result:" for digits in ("123456789" * 3, "45")]
    batch = tokenizer(prompts, padding=True, return_tensors="pt")
    written = model.generate(**batch, eos_token_id=-1)[:, batch["input_ids"].shape[1] :]
    assert written.shape[1] > 28
    assert written[1, :5].tolist() == generated(out, prompts[1], eos_token_id=-1)[1][4:9]


def test_another_architecture_is_refused(refused, tmp_path):
    for kind, advised in {"mamba": False, "t5": True}.items():
        (tmp_path / "config.json").write_text(json.dumps({"model_type": kind}))
        message = refused("import", tmp_path, f"--workdir={tmp_path / 'run'}")
        assert f"'{kind}'" in message
        assert ("pretrained.name" in message) == advised
    assert not (tmp_path / "run").exists()


def test_a_function_is_scored_as_a_model_is(tmp_path):
    def forgetful(prompts):
        return [f"{int(x[2:5]) + int(x[7:]):06}"[::-1] + "\nmore" for x in prompts]

    run = arith_jax.from_function(forgetful, "equivalence_add", tmp_path)
    assert run.score_lengths([3, 4], examples=20)["accuracy"] == {"3": 1, "4": 0}
    window = run.score_lattice(range(990, 1010), range(30))
    assert (window.correct, window.rule_matches, window.training_pairs) == (300, 600, None)
    assert run.score_lattice(sample=500).rule_matches == 500
    (tmp_path / "sums").write_text("1+2\n1001+2")
    assert run.score_file(tmp_path / "sums")["correct"] == 1

    other = arith_jax.from_function(lambda x: ["no"] * len(x), "equivalence_add", tmp_path)
    assert other.score_lattice(range(990, 1010), range(30)).not_numbers == 600
    with pytest.raises(arith_jax.InputError, match="list of 1 strings"):
        arith_jax.from_function(lambda x: "3", "equivalence_add", tmp_path).ask("1+2")


def test_a_function_takes_turns_with_a_tutor(tmp_path):
    def policy(prompts):
        replies = (re.findall(r"=([FT])$|(:)$", x)[0][0] for x in prompts)
        return [{"": " rmov end", "F": " cpy rmov end", "T": "\n"}[x] for x in replies]

    run = arith_jax.from_function(policy, "tutor:task=copy", tmp_path)
    assert run.ask("1 1 2", "7") == ["1 1 2", "7"]
