"""A block with several mixers, Canon layers, and a recurrence's whole-sequence form."""

import functools
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import linen as nn

import arith_jax
from arith_jax.config.schema import make_config
from arith_jax.extend import Attention, Block, Convolution, Mixer, check_conformance
from arith_jax.inference.inspection import logits_and_activations
from tests.helpers import (
    COPY,
    SMALL,
    TINY,
    example,
    experiment_with,
    optimized,
    random_params,
    slow,
    stored_run,
)


class Leaky(Mixer):
    """Starts from a learned state, and forgets at a learned rate."""

    def setup(self):
        self.first = self.param("first", nn.initializers.ones, (self.shape.width,))
        self.rate = self.param("rate", nn.initializers.zeros, (self.shape.width,))

    def init_state(self):
        return self.first

    def step(self, state, x):
        state = jax.nn.sigmoid(self.rate) * state + x
        return state, state

    def all_steps(self, state, xs, is_token):
        keeps = jnp.where(is_token[:, None], jax.nn.sigmoid(self.rate), 1)
        pairs = keeps, jnp.where(is_token[:, None], xs, 0)
        kept, added = jax.lax.associative_scan(
            lambda a, b: (a[0] * b[0], b[0] * a[1] + b[1]), pairs
        )
        states = kept * state + added
        return states[-1], states


class Hybrid(Block):
    """Has a convolution in its first layer alone, and a mixer after its attention."""

    def setup(self):
        super().setup()
        self.shift, self.memory = Convolution(self.shape, size=3), Leaky(self.shape)

    def __call__(self, x, context):
        x += self.shift(x, context) if context.layer == 0 else 0
        return super().__call__(x, context)

    def mlp(self, x, context):
        return super().mlp(x + 0.3 * self.memory(x, context), context)


class TwoAttentions(Block):
    def setup(self):
        super().setup()
        self.again = Attention(self.shape)

    def mlp(self, x, context):
        return super().mlp(x + self.again(x, context), context)


HYBRID = {"block": f"{__name__}:Hybrid"}
TWO = {"block": f"{__name__}:TwoAttentions", "window": 2, "position": "rope", "layers": 1}


@pytest.mark.parametrize(
    "model",
    [
        HYBRID | {"layers": 1, "loops": 2, "window": 3},
        pytest.param(HYBRID | {"architecture": "encoder_decoder", "layers": 1}, marks=slow),
        pytest.param(TWO, marks=slow),
        pytest.param({"canon": "ABCD", "activation": "swiglu", "position": "path"}, marks=slow),
        pytest.param({"canon": "AB", "architecture": "encoder_decoder", "layers": 1}, marks=slow),
    ],
    ids=str,
)
def test_every_mixer_of_a_block_decodes_as_the_full_pass_does(model):
    held = check_conformance(make_config(COPY, TINY, {"data.digits": 6}), {"model": model})
    assert {"padding changes nothing", "cached decoding equals the full pass"} <= set(held)
    assert any("all_steps" in x for x in held) == ("Hybrid" in model.get("block", ""))


@slow
@pytest.mark.parametrize("model", [HYBRID, TWO, {"canon": "ABCD", "dtype": "float32"}], ids=str)
def test_the_lattice_gives_what_ask_does_on_any_platform(tmp_path, as_gpu, model):
    run = stored_run(tmp_path / "run", SMALL | TINY | {"model": model})
    asked = list(map(int, run.ask(*(f"{a}+{b}" for a in range(95, 105) for b in range(20)))))
    assert len(set(asked)) > 3
    for switch in (bool, as_gpu):
        switch()
        run = arith_jax.load_run(tmp_path / "run")
        run.score_lattice(range(95, 105), range(20), save=tmp_path / "answers.npy")
        assert np.load(tmp_path / "answers.npy").ravel().tolist() == asked


@slow
def test_remat_gives_a_block_with_several_mixers_the_same_gradient():
    tokens = np.arange(27).reshape(9, 3) % 10

    def gradient(remat):
        experiment = experiment_with(TINY | {"model": HYBRID | {"remat": remat}})
        apply = functools.partial(
            experiment.model(9).apply, tokens_LxB=tokens, positions_LxB=tokens
        )
        return jax.jit(jax.grad(lambda x: apply({"params": x}, last=4).var()))(
            random_params(experiment)
        )

    jax.tree.map(
        lambda x, y: np.testing.assert_allclose(x, y, atol=1e-5), *map(gradient, (False, True))
    )


@slow
@optimized
def test_the_manuals_block_with_three_kinds_of_mixer_learns(tmp_path, monkeypatch):
    code = example("extending.md", "GRUCell") + example("extending.md", "class Hybrid")
    (tmp_path / "my_hybrid.py").write_text(code)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "my_hybrid", raising=False)
    config = make_config(COPY, {"model.block": "my_hybrid:Hybrid", "model.position": "none"})
    assert arith_jax.train_run(config, tmp_path / "run")["id_accuracy"] > 0.9
    names = arith_jax.load_run(tmp_path / "run").inspect("1 2").activations
    assert "block_0/memory/mixer_hidden" in names


@pytest.mark.parametrize("canon", ["ABCD", "AB"])  # Only the second lets the top layer be trimmed.
def test_canon_layers_equal_a_layer_written_with_torchs_conv1d(torch, canon):
    keys = {"model.layers": 1, "model.norm": "rms", "model.biases": False, "model.qk_norm": True}
    keys |= {"model.canon": canon, "model.activation": "swiglu", "model.position": "none"}
    experiment = experiment_with(TINY | keys)
    params, (prompts, targets) = random_params(experiment), np.mgrid[:2, :7, :3].sum(axis=0) % 10
    padded = np.pad(prompts, ((2, 0), (0, 0)), constant_values=-1)
    read = functools.partial(logits_and_activations, experiment.model(), wanted=bool)
    found = jax.jit(read)(params, padded, targets)[1]
    weights, fn = jax.tree.map(torch.tensor, params["block_0"]), torch.nn.functional
    attention = weights["attention"]

    def with_canon(x, owner, name):
        if name[0].upper() not in canon:
            return x
        taps = owner[f"canon_{name}"]["taps"].flatten(1).T[:, None]
        return x + fn.conv1d(fn.pad(x.mT, (3, 0)), taps, groups=len(taps)).mT

    def norm(x, weights):
        return fn.rms_norm(x, x.shape[-1:], weights["scale"], 1e-5)

    def heads(x, name, plural):
        x = (x @ attention[name]["kernel"].T).unflatten(-1, (2, 8))
        x = x if name == "value" else norm(x, attention[f"{name}_norm"])
        return (
            with_canon(x.flatten(2), attention, f"b_{plural}").unflatten(-1, (2, 8)).transpose(1, 2)
        )

    x = torch.tensor(np.array(found["block_0/resid_pre"])[:, 2:].T)
    a = with_canon(norm(x, weights["attention_norm"]), weights, "a")
    qkv = heads(a, "query", "queries"), heads(a, "key", "keys"), heads(a, "value", "values")
    mixed = fn.scaled_dot_product_attention(*qkv, is_causal=True).transpose(1, 2).flatten(2)
    x = x + mixed @ attention["output"]["kernel"].T
    c = with_canon(norm(x, weights["mlp_norm"]), weights, "c")
    up, gate = (c @ weights[name]["kernel"].T for name in ("mlp_up", "mlp_gate"))
    hidden = fn.silu(with_canon(up, weights, "d")) * with_canon(gate, weights, "d_gate")
    x = x + hidden @ weights["mlp_down"]["kernel"].T
    np.testing.assert_allclose(np.array(found["block_0/resid_post"]).T, x[:, -7:], atol=2e-5)


def test_a_canon_model_is_neither_certified_nor_exported_as_a_plain_one(tmp_path, refused):
    stored_run(tmp_path / "run", SMALL | {"model.canon": "D"})
    assert "Canon" in refused("certify", f"--workdir={tmp_path / 'run'}")
    exported = arith_jax.export_run(tmp_path / "run", tmp_path / "out")
    assert (exported["model_type"], exported["reasons"]) == ("arith_jax", ["it has Canon layers"])


class Twice(Block):
    def mlp(self, x, context):
        return self.attention(x, context)


class OwnMlp(Block):
    def mlp(self, x, context):
        return x


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        ({"canon": "BA"}, "some of the letters ABCD"),
        ({"canon": "B", "mixer": "lstm"}, "acts on attention"),
        ({"canon": "CD", "block": f"{__name__}:OwnMlp"}, "has D, but the block"),
        ({"block": f"{__name__}:Twice"}, "calls `attention` twice"),
    ],
)
def test_what_would_be_dropped_in_silence_is_refused(model, cause):
    with pytest.raises(arith_jax.InputError, match=cause):
        experiment_with(TINY | {"model": model}).model()


class ReadsPadding(Leaky):
    def all_steps(self, state, xs, is_token):
        return super().all_steps(state, xs, jnp.ones_like(is_token))


class StartsAfresh(Leaky):
    def all_steps(self, state, xs, is_token):
        return super().all_steps(self.first, xs, is_token)


class StopsGradients(Leaky):
    def all_steps(self, state, xs, is_token):
        return super().all_steps(state, jax.lax.stop_gradient(xs), is_token)


@pytest.mark.parametrize(
    ("name", "what"),
    [
        ("StopsGradients", "gradients"),
        pytest.param("ReadsPadding", "values", marks=slow),
        pytest.param("StartsAfresh", "values", marks=slow),
    ],
)
def test_an_all_steps_that_differs_from_step_is_refused(tmp_path, name, what):
    keys = TINY | {"model.layers": 1, "model.mixer": f"{__name__}:{name}"}
    with pytest.raises(arith_jax.InputError, match=f"`all_steps` of {name} gives other {what}"):
        arith_jax.train_run(make_config(SMALL), tmp_path / "run", keys)


class HandWritten(Block):
    """A causal convolution, written straight into the block."""

    def __call__(self, x, context):
        taps = (jnp.pad(x, ((0, 0), (n, 0), (0, 0)))[:, : x.shape[1]] for n in range(3))
        return super().__call__(sum(taps), context)


def test_a_hand_written_convolution_is_told_what_was_found_and_what_to_use():
    keys = {"model.block": f"{__name__}:HandWritten", "model.layers": 1}
    with pytest.raises(
        AssertionError, match=r"(Padding|one token at a time).*Convolution"
    ) as raised:
        check_conformance(make_config(COPY, TINY), keys)
    assert "sees a later one" not in str(raised.value)
