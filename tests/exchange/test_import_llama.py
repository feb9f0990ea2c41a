"""`import` on Llama and Qwen3 folders, against transformers, and on files that it cannot read."""

import argparse
import gzip
import io
import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
from safetensors.numpy import load_file, save, save_file

import arith_jax
from arith_jax.training.train import pretrained_params
from tests import numpy_checker
from tests.helpers import ROOT, experiment_with, require, slow
from tests.tiny_models import on_model

KEYS = {"format.operand_digits": 3, "data.digits": 3, "data.test_size": 10}
SIZES = {"vocab_size": 10, "hidden_size": 12, "intermediate_size": 7, "num_hidden_layers": 2}
SIZES |= {"num_attention_heads": 6, "eos_token_id": None, "bos_token_id": None}


def saved_model(torch, folder, kind, **settings):
    try:
        import transformers
    except ImportError:
        require(False, "needs transformers: install the `peers` extra")
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(kind, **SIZES | settings)
    model = transformers.AutoModelForCausalLM.from_config(config).eval()
    for weights in model.parameters():
        torch.nn.init.normal_(weights, std=0.6)
    model.save_pretrained(folder)
    return model


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("qwen3", {"num_key_value_heads": 2, "head_dim": 4, "tie_word_embeddings": True}),
        ("llama", {"num_key_value_heads": 3, "attention_bias": True, "rope_theta": 7.0}),
        pytest.param("llama", {"mlp_bias": True, "hidden_act": "gelu_pytorch_tanh"}, marks=slow),
        pytest.param("qwen3", {"num_key_value_heads": 1, "rms_norm_eps": 0.1}, marks=slow),
    ],
    ids=str,
)
def test_logits_and_greedy_text_equal_transformers(torch, tmp_path, kind, settings):
    model = saved_model(torch, tmp_path / "model", kind, **settings)
    run = arith_jax.import_model(tmp_path / "model", tmp_path / "run", "ten_digits", KEYS)
    pairs = np.random.RandomState(0).randint(1_000, size=(40, 2)).tolist()
    problems, texts, *_ = zip(*numpy_checker.padded_sums(pairs, 10, 3), strict=True)
    tokens = torch.tensor([list(map(int, text)) for text in texts])
    with torch.no_grad():
        logits = model(tokens).logits[:, -5:-1]
    np.testing.assert_allclose(run.apply(run.params, run.encode(*problems)), logits, atol=2e-4)
    written = model.generate(tokens[:, :-4], max_new_tokens=4, do_sample=False)[:, -4:].tolist()
    expected = [str(int("".join(map(str, digits[::-1])))) for digits in written]
    assert run.ask(*problems) == expected
    assert len(set(expected)) > 1


@pytest.fixture(scope="module")
def qwen(torch, tmp_path_factory):
    folder = tmp_path_factory.mktemp("qwen")
    saved_model(torch, folder, "qwen3", num_key_value_heads=2, head_dim=4)
    return folder


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"rope_parameters": {"rope_type": "yarn", "factor": 2.0}}, "rope_type is 'yarn'"),
        ({"rope_scaling": {"type": "linear", "factor": 2.0}}, "rope_type is 'linear'"),
        ({"use_sliding_window": True}, "use_sliding_window"),
        ({"hidden_act": "relu2"}, "hidden_act is 'relu2'"),
        ({"hidden_size": "12"}, "hidden_size"),
        ({"num_key_value_heads": 4}, "cannot share 4 keys"),
        ({"num_key_value_heads": 1}, "k_proj.weight has the shape"),
        ({"num_hidden_layers": 1}, "unknown tensor 'model.layers.1"),
        ({"attention_bias": True}, "lacks the tensor"),
    ],
)
def test_a_config_that_we_cannot_follow_is_refused(qwen, refused, tmp_path, changes, cause):
    path = shutil.copytree(qwen, tmp_path / "model") / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))
    message = refused("import", path.parent, "--config=ten_digits", f"--workdir={tmp_path / 'run'}")
    assert cause in message
    assert not (tmp_path / "run").exists()


def test_a_folder_needs_its_text_and_decides_its_model(qwen, refused, tmp_path):
    workdir = f"--workdir={tmp_path / 'run'}"
    assert "with --config" in refused("import", qwen, workdir)
    assert "Import the folder" in refused("import", qwen / "model.safetensors", workdir)
    for flag in ("--heads=2", "--config.model.loops=2", "--config.model.norm=layer"):
        assert "its weights have" in refused("import", qwen, "--config=ten_digits", flag, workdir)


def test_bfloat16_weights_and_an_old_config_are_read(qwen, tmp_path):
    import ml_dtypes

    folder = shutil.copytree(qwen, tmp_path / "model")
    tensors = load_file(folder / "model.safetensors")
    tensors = {name: x.astype(ml_dtypes.bfloat16) for name, x in tensors.items()}
    save_file(tensors, folder / "model.safetensors")
    config = json.loads((folder / "config.json").read_text())
    config |= {"rope_parameters": None, "rope_theta": 5, "rope_scaling": None}
    (folder / "config.json").write_text(json.dumps(config))
    run = arith_jax.import_model(folder, tmp_path / "run", "ten_digits", KEYS)
    assert run.config.model.rope_base == 5
    assert (run.params["head"]["kernel"] == tensors["lm_head.weight"].astype(np.float32)).all()


def test_a_file_of_another_kind_is_refused_by_its_cause(torch, refused, tmp_path):
    def written(write):
        write(file := io.BytesIO())
        return file.getvalue()

    whole = written(lambda file: torch.save({"w": torch.zeros(99)}, file))
    for cause, content in {
        "NumPy archive": written(lambda file: np.savez(file, w=np.zeros(3))),
        "NumPy array": written(lambda file: np.save(file, np.zeros(3))),
        "empty": b"",
        "gzip": gzip.compress(whole),
        "cut short": whole[:300],
        "Git LFS": b"version https://git-lfs.github.com/spec/v1\noid sha256:0\n",
        "it is text": b"<!DOCTYPE html>\n<title>404</title>\n",
        "ending .safetensors": save({"w": np.zeros(3)}),
        "argparse.Namespace": written(lambda file: torch.save({"a": argparse.Namespace()}, file)),
        "Its tensors are 'w'": whole,
    }.items():
        (tmp_path / "model.pt").write_bytes(content)
        assert cause in refused("import", tmp_path / "model.pt", f"--workdir={tmp_path / 'run'}")


def change_json(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@pytest.mark.parametrize("kind", ["gpt2", "llama"])
def test_a_stored_head_counts_though_the_config_ties_it(torch, tmp_path, kind):
    folder, sizes = tmp_path / "model", {"n_positions": 20} if kind == "gpt2" else {}
    model = saved_model(torch, folder, kind, tie_word_embeddings=False, **sizes)
    change_json(folder / "config.json", tie_word_embeddings=True)
    run = arith_jax.import_model(
        folder, tmp_path / "run", "equivalence_add", KEYS | {"data.ood_digits": 0}
    )
    batch = run.encode("123+456")
    with torch.no_grad():
        tokens = torch.tensor(np.hstack([batch.prompts, batch.targets])).long()
        logits = type(model).from_pretrained(folder).eval()(tokens).logits[:, -5:-1]
    np.testing.assert_allclose(run.apply(run.params, batch), logits, atol=2e-4)


def test_fine_tuning_starts_from_the_stored_head(tiny_gpt2, tmp_path):
    folder = shutil.copytree(tiny_gpt2, tmp_path / "model")
    tensors = load_file(folder / "model.safetensors")
    head = tensors["wte.weight"][::-1].copy()
    save_file(tensors | {"lm_head.weight": head}, folder / "model.safetensors")
    params = pretrained_params(experiment_with(on_model(folder)))
    np.testing.assert_array_equal(params["head"]["kernel"][: len(head)], head)


@pytest.mark.parametrize(
    "changes", [{"architectures": ["NoPE"]}, {"auto_map": {"AutoModel": "m.M"}}]
)
def test_a_subclass_is_refused_until_its_positions_are_stated(torch, qwen, tmp_path, changes):
    folder = shutil.copytree(qwen, tmp_path / "model")
    change_json(folder / "config.json", **changes)
    with pytest.raises(arith_jax.InputError, match="State the scheme"):
        arith_jax.import_model(folder, tmp_path / "run", "ten_digits", KEYS)
    run = arith_jax.import_model(
        folder, tmp_path / "run", "ten_digits", KEYS | {"model.position": "none"}
    )
    assert run.config.model.position == "none"


@slow
def test_the_end_token_is_found_wherever_it_is_stated(torch, tmp_path):
    script = ROOT.parent / "shared" / "data" / "awkward_models" / "end_token.py"
    require(script.exists(), "needs ../shared/data/awkward_models")
    subprocess.run([sys.executable, script, tmp_path], check=True, capture_output=True)
    bare = shutil.copytree(tmp_path / "llama_eos_list", tmp_path / "llama_list_alone")
    change_json(bare / "tokenizer_config.json", eos_token=None)
    keys = {"task": "copy", "format.name": "plain", "data.digits": 1, "data.ood_digits": 0}
    keys |= {"data.train_size": 5, "data.test_size": 5}
    for name in ("llama_eos_list", "llama_eos_generation", "llama_list_alone"):
        run = arith_jax.import_model(tmp_path / name, tmp_path / "runs" / name, None, keys)
        assert run.ask(*"0123456789") == [*"0123456789"], name


def test_an_import_says_which_of_the_models_keys_it_applied(torch, tmp_path, capsys):
    saved_model(torch, tmp_path / "model", "gpt2", n_positions=20)
    config = arith_jax.load_config("equivalence_add")
    config.model.position = "rope"
    keys = KEYS | {"data.ood_digits": 0, "model.dropout": 0.3}
    arith_jax.import_model(tmp_path / "model", tmp_path / "run", config, keys)
    said = capsys.readouterr().err
    assert "left out: model.position. Those that you gave are applied: model.dropout." in said
