"""Recurrent mixers equal PyTorch's, and work wherever attention does, or are refused by name."""

import functools
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import linen as nn

import arith_jax
from arith_jax import InputError
from arith_jax.config.schema import make_config
from arith_jax.extend import Mixer, check_conformance
from arith_jax.inference.inspection import logits_and_activations
from arith_jax.inference.policy import ModelPolicy
from arith_jax.training.train import train_group
from tests.helpers import (
    COPY,
    TINY,
    config_flags,
    example,
    experiment_with,
    optimized,
    random_params,
    slow,
)

PADDING = 2


def one_mixer(settings):
    """A mixer's weights, and its input and output (BxLxD) on a text that was padded on the left."""
    experiment = experiment_with(TINY | {"model.layers": 1, "model.norm": "none"} | settings)
    params, (prompts, targets) = random_params(experiment), np.mgrid[:2, :9, :3].sum(axis=0) % 10
    prompts = np.pad(prompts, ((PADDING, 0), (0, 0)), constant_values=-1)
    params["tokens"]["table"] *= 3
    read = functools.partial(logits_and_activations, experiment.model(), wanted=bool, trim=False)
    found = jax.jit(read)(params, prompts, targets)[1]
    x, after = (np.array(found[f"block_0/resid_{name}"])[:, PADDING:].T for name in ("pre", "mid"))
    return params["block_0"]["attention"], x, after - x


def test_lstm_equals_torchs(torch):
    weights, x, y = one_mixer({"model.mixer": "lstm"})
    weights, peer = jax.tree.map(torch.tensor, weights), torch.nn.LSTM(16, 16, batch_first=True)
    peer.load_state_dict(
        {
            "weight_ih_l0": weights["input"]["kernel"],
            "bias_ih_l0": weights["input"]["bias"],
            "weight_hh_l0": weights["recurrent"]["kernel"],
            "bias_hh_l0": torch.zeros(64),
        }
    )
    theirs = peer(torch.tensor(x))[0] @ weights["output"]["kernel"].T + weights["output"]["bias"]
    np.testing.assert_allclose(y, theirs.detach(), atol=1e-5)


@pytest.mark.parametrize("negative", [False, True])
def test_deltanet_equals_qwen3_nexts(torch, monkeypatch, negative):
    from transformers.models.qwen3_next import modeling_qwen3_next as qwen

    settings = {"model.mixer": "deltanet", "model.head_width": 6}
    weights, x, y = one_mixer(settings | {"options.negative_eigenvalues": negative})
    config = qwen.Qwen3NextConfig(
        hidden_size=16,
        rms_norm_eps=1e-5,
        **{f"linear_num_{name}_heads": 2 for name in ("key", "value")},
        **{f"linear_{name}_head_dim": 6 for name in ("key", "value")},
    )

    def by_head(*names):
        """Their fused projections have all of one head's rows together."""
        rows = np.concatenate([weights[name]["kernel"] for name in names])
        return rows.reshape(4 if len(rows) > 4 else 2, 2, -1, 16).swapaxes(0, 1).reshape(-1, 16)

    tensors = {
        "in_proj_qkvz.weight": by_head("query_key_value", "gate"),
        "in_proj_ba.weight": by_head("rate", "decay"),
        "conv1d.weight": weights["taps"].T[:, None],
        "A_log": weights["log_speed"],
        "dt_bias": weights["decay_bias"],
        "norm.weight": weights["output_norm"]["scale"],
        "out_proj.weight": weights["output"]["kernel"],
    }

    def rule(*vectors, beta, **others):
        return qwen.torch_recurrent_gated_delta_rule(*vectors, beta=beta * (1 + negative), **others)

    if negative:  # Their layer has no such option, so its published rule gets the doubled β.
        monkeypatch.setattr(qwen, "torch_chunk_gated_delta_rule", rule)
    peer = qwen.Qwen3NextGatedDeltaNet(config, 0)
    peer.load_state_dict(jax.tree.map(torch.tensor, tensors))
    np.testing.assert_allclose(y, peer(torch.tensor(x)).detach(), atol=1e-5)
    assert abs(y).max() > 0.1


@pytest.mark.parametrize(
    "model",
    [
        {"mixer": "lstm", "position": "none", "layers": 1, "loops": 2},
        pytest.param({"mixer": "deltanet", "norm_position": "both"}, marks=slow),
        pytest.param({"mixer": "attention, lstm", "position": "rope", "window": 2}, marks=slow),
    ],
    ids=str,
)
def test_check_passes_in_the_decoder_alone(cli, model):
    flags = config_flags(COPY | TINY | {f"model.{key}": x for key, x in model.items()})
    passed = cli("check", "--config=equivalence_add", *flags, "--json")["passed"]
    assert list(passed) == ["decoder"]
    assert "the mixer's parameters get gradients" in passed["decoder"]


@pytest.mark.parametrize("mixer", ["lstm", "deltanet"])
def test_a_longer_text_needs_no_more_state(mixer):
    experiment = experiment_with(TINY | {"model.mixer": mixer, "model.position": "none"})
    policy = ModelPolicy(experiment.model())

    def held(tokens):
        start = functools.partial(policy.start, budget=tokens, slots=tokens, shared=None)
        state = jax.eval_shape(start, experiment.abstract_params(), jnp.zeros((tokens, 1), int))
        return sum(x.size * x.dtype.itemsize for x in jax.tree.leaves(state))

    assert held(5) == held(5_000) == pytest.approx(policy.model.cache_bytes(5_000, 5_000), abs=20)


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        ({"mixer": "gru"}, "mixer 'gru'"),
        ({"mixer": "lstm,"}, "mixer ''"),
        ({"mixer": "flax.linen:GRUCell"}, "must subclass arith_jax.extend.Mixer"),
        ({"mixer": "arith_jax.extend:Mixer"}, "must define: init_state, step"),
        ({"mixer": "lstm,lstm,attention"}, "lists 3 mixers, but model.layers is 2"),
        ({"mixer": "lstm", "window": 4}, "model.window acts on attention"),
        ({"mixer": "lstm", "head_width": 4}, "model.head_width acts on attention"),
        ({"mixer": "deltanet", "qk_norm": True}, "model.qk_norm acts on attention"),
        ({"mixer": "deltanet", "position": "rope"}, "model.position=rope acts on attention"),
        ({"mixer": "attention,lstm", "architecture": "encoder_decoder"}, "reads both ways"),
        ({"position": "cope", "architecture": "encoder_decoder"}, "cope reads from left to right"),
        ({"position": "hard_alibi", "heads": 1}, "masked_heads"),
        ({"rope_base": 3.0}, "unless positions are rope"),
    ],
    ids=str,
)
def test_what_has_no_meaning_is_refused_by_name(model, cause):
    with pytest.raises(InputError, match=cause):
        experiment_with(TINY | {"model": model})


class Summing(Mixer):
    """Has no weights, and an integer in its state."""

    def init_state(self):
        return {"total": jnp.zeros(self.shape.width), "count": 0}

    def step(self, state, x):
        state = {"total": state["total"] + x, "count": state["count"] + 1}
        return state, state["total"] / state["count"]


class Growing(Summing):
    def step(self, state, x):
        return state | {"total": jnp.append(state["total"], x)}, x


class Narrow(Summing):
    @nn.compact
    def step(self, state, x):
        return state, nn.Dense(3)(x)


class Forgetful(Summing):
    def step(self, state, x):
        return state, x


class Peeking(Summing):
    def before_steps(self, x):
        return x + x.mean(axis=1, keepdims=True)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("Growing", "keep its state's form"),
        ("Narrow", r"\(16,\), not \(3,\)"),
        ("Peeking", "later"),
    ],
)
def test_a_faulty_mixer_is_refused_before_anything_is_stored(tmp_path, name, cause):
    with pytest.raises(InputError, match=cause):
        arith_jax.train_run(
            make_config(TINY), tmp_path / "run", {"model.mixer": f"{__name__}:{name}"}
        )
    assert not (tmp_path / "run").exists()


@slow
def test_check_tells_a_mixer_that_remembers_from_one_that_does_not():
    config = make_config(COPY, TINY, {"model.layers": 1})
    assert "no look-ahead" in check_conformance(config, {"model.mixer": f"{__name__}:Summing"})
    with pytest.raises(AssertionError, match="does not carry its state"):
        check_conformance(config, {"model.mixer": f"{__name__}:Forgetful"})


@slow
@optimized
def test_the_manuals_gru_learns_and_its_code_is_part_of_the_run(tmp_path, monkeypatch, cli):
    (tmp_path / "my_mixer.py").write_text(example("extending.md", "GRUCell"))
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "my_mixer", raising=False)
    config = make_config(COPY, {"model.mixer": "my_mixer:Gru", "steps": 800, "model.width": 48})
    assert "cached decoding equals the full pass" in check_conformance(config)
    result = arith_jax.train_run(config, tmp_path / "run")
    assert result["id_accuracy"] > 0.8
    assert "model.mixer" in result["identity"]
    cli("report", tmp_path / "run", f"--out={tmp_path / 'report'}")
    assert "has no attention" in (tmp_path / "report" / "index.html").read_text("utf-8")


SHORT = {"steps": 6, "data.train_size": 100, "data.test_size": 20, "eval_examples": 20}
HYBRID = TINY | SHORT | {"model.mixer": "deltanet,lstm,attention", "model.layers": 3}


@slow
def test_a_hybrid_trains_in_a_group_as_alone_and_is_inspected_edited_and_exported(
    tmp_path, refused
):
    configs = [make_config(HYBRID, {"seed": n, "model.init_std": 0.3}) for n in range(3)]
    assert not train_group({str(tmp_path / str(n)): x for n, x in enumerate(configs)})
    arith_jax.train_run(configs[2], tmp_path / "alone", {"model.remat": True})
    run, alone = (arith_jax.load_run(tmp_path / name) for name in ("2", "alone"))
    problems = [f"{37 * n % 100}+{n}" for n in range(30)]
    batch = run.encode(*problems)
    np.testing.assert_allclose(*(run.apply(x.params, batch) for x in (run, alone)), atol=1e-3)

    found = run.inspect(*problems)
    assert list(found.attention) == ["block_2/attention/pattern"]
    assert found.activations["block_1/mixer_hidden"].shape == (30, 15, 16)
    by_hook = run.edited({"block_1/mixer_hidden": lambda x: 0 * x})
    by_weights = run.edited(params={"block_1/attention/output/kernel": np.zeros((16, 16))})
    assert by_hook.ask(*problems) == by_weights.ask(*problems) != run.ask(*problems)

    run.score_lattice(range(30), range(20), save=tmp_path / "answers.npy")
    asked = run.ask(*(f"{a}+{b}" for a in range(30) for b in range(20)))
    assert list(map(str, np.load(tmp_path / "answers.npy").ravel())) == asked

    exported = arith_jax.export_run(tmp_path / "2", tmp_path / "out")
    assert exported["reasons"] == ["its mixer is deltanet,lstm,attention"]
    again = arith_jax.import_model(tmp_path / "out", tmp_path / "again")
    assert again.ask(*problems) == run.ask(*problems)
    assert "depends on the whole text" in refused("certify", f"--workdir={tmp_path / '2'}")


@slow
@optimized
def test_an_lstm_follows_the_tutor_far_beyond_its_training(tmp_path, as_gpu):
    model = {"mixer": "lstm", "position": "none", "window": 0, "layers": 1, "width": 32, "heads": 1}
    arith_jax.train_run("tutor:task=copy", tmp_path, {"model": model, "steps": 600})
    digits = " ".join(str(n * n % 10) for n in range(40))
    assert arith_jax.load_run(tmp_path).ask(digits, "1 2") == [digits, "1 2"]
    as_gpu()  # There the cache grows in stages.
    assert arith_jax.load_run(tmp_path).ask(digits, "1 2") == [digits, "1 2"]
