"""The equations that one reads are those that run, and the keys that change them do."""

import functools
import shutil
import subprocess
import sys

import jax
import numpy as np
import pytest
from flax import traverse_util

import arith_jax
from arith_jax.extend import Block
from arith_jax.inference.inspection import forced_logits, logits_and_activations
from tests.helpers import ROOT, TINY, experiment_with, random_params, slow

TEXT = np.random.default_rng(0).integers(10, size=(2, 6, 3))


def logits_of(model, params=None):
    experiment = experiment_with(TINY | {"model": model})
    program = functools.partial(forced_logits, experiment.model())
    return np.array(jax.jit(program)(params or random_params(experiment), *TEXT))


PROBE = f"""
import json, sys
import numpy as np
import arith_jax

result = arith_jax.train_run("equivalence_add", sys.argv[1], {TINY} | {{
    "steps": 0, "lattice_sample": 0, "model.init_std": 0.5, "data.train_size": 64,
    "data.test_size": 8}})
print(result["loss"], arith_jax.load_run(sys.argv[1]).ask(*(f"{{7 * n}}+{{n}}" for n in range(40))))
"""


@slow
def test_an_edit_of_the_equations_changes_training_and_generation(tmp_path, monkeypatch):
    monkeypatch.setenv("ARITH_JAX_PLAIN", "1")

    def probed(name, file="attention.py", old="", new=""):
        package = shutil.copytree(ROOT / "arith_jax", tmp_path / name / "arith_jax")
        shutil.copytree(ROOT / "configs", tmp_path / name / "configs")
        source = (package / "models" / file).read_text("utf-8")
        assert old in source
        (package / "models" / file).write_text(source.replace(old, new), "utf-8")
        command = [sys.executable, "-c", PROBE, "run"]
        done = subprocess.run(
            command, cwd=package.parent, capture_output=True, text=True, check=True
        )
        return done.stdout.split(" ", 1)

    plain = probed("plain")
    attend = probed("attend", "attention.py", "jnp.float32) * scale", "jnp.float32) * -scale")
    block = probed("block", "transformer.py", "(x) + context.dropout(", "(x) - context.dropout(")
    for loss, answers in (attend, block):
        assert abs(float(loss) - float(plain[0])) > 1e-3
        assert answers != plain[1]


class SameResidual(Block):
    def residual(self, branch, x, context):
        return super().residual(branch, x, context)


class NoMlp(Block):
    def residual(self, branch, x, context):
        return x if branch == "mlp" else super().residual(branch, x, context)


@pytest.mark.parametrize("norm_position", ["before", "after", "both"])
def test_residual_equals_the_written_equations_and_can_be_overridden(norm_position):
    model = {"architecture": "encoder_decoder", "layers": 1, "norm_position": norm_position}
    params = random_params(experiment_with(TINY | {"model": model}))
    plain, same, other = (
        logits_of(model | {"block": name}, params)
        for name in ("standard", f"{__name__}:SameResidual", f"{__name__}:NoMlp")
    )
    np.testing.assert_allclose(same, plain, atol=1e-6)
    assert abs(other - plain).max() > 0.01


def test_head_width_qk_norm_rope_base_and_epsilon_make_a_qwen3(torch):
    import transformers

    keys = {"heads": 3, "head_width": 10, "qk_norm": True, "rope_base": 3.0, "norm_epsilon": 0.1}
    keys |= {"position": "rope", "norm": "rms", "activation": "swiglu", "biases": False}
    experiment = experiment_with(TINY | {"model": keys})
    params = random_params(experiment)
    config = transformers.Qwen3Config(
        vocab_size=10,
        hidden_size=16,
        intermediate_size=64,
        num_hidden_layers=2,
        num_attention_heads=3,
        num_key_value_heads=3,
        head_dim=10,
        rms_norm_eps=0.1,
        rope_parameters={"rope_type": "default", "rope_theta": 3.0},
    )
    names = {
        "block_": "model.layers.",
        "attention/query_norm": "self_attn.q_norm",
        "attention/key_norm": "self_attn.k_norm",
        **{f"attention/{x}": f"self_attn.{x[0]}_proj" for x in ("query", "key", "value", "output")},
        "attention_norm": "input_layernorm",
        "mlp_norm": "post_attention_layernorm",
        "mlp_up": "mlp.gate_proj",
        "mlp_gate": "mlp.up_proj",
        "mlp_down": "mlp.down_proj",
        "final_norm": "model.norm",
        "tokens": "model.embed_tokens",
        "head": "lm_head",
        "/": ".",
    }
    tensors = {}
    for name, x in traverse_util.flatten_dict(params, sep="/").items():
        module = functools.reduce(
            lambda s, x: s.replace(*x), names.items(), name.rpartition("/")[0]
        )
        tensors[f"{module}.weight"] = torch.tensor(x.T if name == "tokens/table" else x)
    peer = transformers.Qwen3ForCausalLM(config).eval()
    peer.load_state_dict(tensors)
    theirs = peer(torch.tensor(np.concatenate(TEXT)[:-1].T)).logits.detach().numpy()
    np.testing.assert_allclose(logits_of(keys, params), theirs[:, -6:].T, atol=1e-5)
    assert experiment.parameter_count == peer.num_parameters()


def test_the_hooked_queries_keys_and_values_give_the_pattern_and_the_heads():
    experiment = experiment_with(TINY | {"model.architecture": "encoder_decoder", "model.loops": 2})
    read = functools.partial(logits_and_activations, experiment.model(), wanted=bool)
    found = jax.jit(read)(random_params(experiment), *TEXT)[1]
    for site in ("encoder_1/attention", "block_3/cross"):
        q, k, v = (found[f"{site}/{name}"] for name in ("queries", "keys", "values"))
        pattern = jax.nn.softmax(np.einsum("heqb,hekb->hqkb", q, k) / 8**0.5, axis=2)
        np.testing.assert_allclose(found[f"{site}/pattern"], pattern, atol=1e-5)
        heads = np.einsum("hqkb,hekb->heqb", pattern, v)
        np.testing.assert_allclose(found[f"{site}/heads"], heads, atol=1e-5)


def test_inspect_returns_the_activations_that_it_is_told(trained):
    run = arith_jax.load_run(trained[0])
    whole, some = run.inspect("12+7"), run.inspect("12+7", activations=["final", "*/keys"])
    assert (list(some.activations), some.attention) == (["block_0/attention/keys", "final"], {})
    for name, x in some.activations.items():
        np.testing.assert_allclose(x, whole.activations[name], atol=1e-5)
    assert list(run.inspect("12+7", activations="*pattern").attention) == list(whole.attention)
    with pytest.raises(arith_jax.InputError, match=r"'block_7/\*'. This model has: block_0"):
        run.inspect("12+7", activations="block_7/*")
    assert trained[1]["parameters"] == sum(x.size for x in jax.tree.leaves(run.params))


def test_an_edit_of_the_values_reaches_the_cache(trained):
    run, problems = arith_jax.load_run(trained[0]), [f"{n}+{99 - 2 * n}" for n in range(40)]
    value = {"kernel": np.zeros((32, 32)), "bias": np.zeros(32)}
    by_weights = run.edited(params={"block_0": {"attention": {"value": value}}}).ask(*problems)
    assert run.edited({"block_0/attention/values": lambda x: 0 * x}).ask(*problems) == by_weights
    assert by_weights != run.ask(*problems)
