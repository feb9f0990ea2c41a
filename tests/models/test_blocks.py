"""The block's config keys against a plain NumPy transformer, and users' own blocks."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import linen as nn

import arith_jax
from arith_jax.config.schema import make_config
from arith_jax.extend import Block, check_conformance
from arith_jax.inference.inspection import forced_logits, logits_and_activations
from arith_jax.models.attention import attend
from arith_jax.nn.arranged import arranged_gradients
from arith_jax.nn.layers import Dropout
from tests.helpers import COPY, SMALL, TINY, experiment_with, random_params, slow, train_words

TOKENS = np.random.default_rng(0).integers(10, size=(13, 3), dtype=np.int32)
LOOPED = {"norm": "rms", "activation": "swiglu", "loops": 3, "input_injection": True}
STYLES = [
    {},
    LOOPED,
    {"norm": "none", "activation": "relu", "mlp_width": 24, "loops": 2},
    {"norm_position": "after", "biases": False, "tied_head": True},
    {"norm_position": "both", "activation": "geglu"},
]


def reference_logits(params, options, tokens):
    """For one example, with the features last."""

    def linear(p, x):
        assert ("bias" in p) == options.biases
        return x @ p["kernel"].T + p.get("bias", 0)

    def norm(p, x):
        if options.norm == "none":
            return x
        if options.norm == "layer":
            x = x - x.mean(-1, keepdims=True)
        return x / np.sqrt((x**2).mean(-1, keepdims=True) + 1e-5) * p["scale"] + p.get("bias", 0)

    def attention(block, x):
        p = block["attention"]
        q, k, v = (
            linear(p[name], x).reshape(len(x), options.heads, -1).swapaxes(0, 1)
            for name in ("query", "key", "value")
        )
        powers = np.tril(np.exp(q @ k.swapaxes(1, 2) / np.sqrt(q.shape[-1])))
        mixed = powers / powers.sum(-1, keepdims=True) @ v
        return linear(p["output"], mixed.swapaxes(0, 1).reshape(x.shape))

    def mlp(block, x):
        up = linear(block["mlp_up"], x)
        assert up.shape[-1] == (options.mlp_width or 4 * options.width)
        hidden = up / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (up + 0.044715 * up**3)))
        hidden = {"relu": up.clip(0), "swiglu": up / (1 + np.exp(-up))}.get(
            options.activation, hidden
        )
        if options.activation.endswith("glu"):
            hidden = hidden * linear(block["mlp_gate"], x)
        return linear(block["mlp_down"], hidden)

    params = jax.tree.map(np.float64, params)
    table = params["tokens"]["rows"] if options.tied_head else params["tokens"]["table"].T
    x = embedded = table[tokens] + params["positions"]["embedding"]["table"].T[: len(tokens)]
    for loop in range(options.loops):
        x = x + embedded * (options.input_injection and loop > 0)
        for block in (params[f"block_{n}"] for n in range(options.layers)):
            for name, f in (("attention", attention), ("mlp", mlp)):
                if options.norm_position == "after":
                    x = norm(block[f"{name}_norm"], x + f(block, x))
                else:
                    x = x + f(block, norm(block.get(f"{name}_norm"), x))
                if options.norm_position == "both":
                    x = norm(block[f"{name}_post_norm"], x)
    head = table if options.tied_head else params["head"]["kernel"]
    return norm(params.get("final_norm"), x) @ head.T


@pytest.mark.parametrize("style", STYLES, ids=str)
def test_each_style_is_the_model_that_the_manual_describes(style):
    experiment = experiment_with(TINY | {"model": style})
    params = random_params(experiment, scale=0.25)
    ours = jax.jit(functools.partial(forced_logits, experiment.model()))
    expected = reference_logits(params, experiment.config.model, TOKENS[:-1, 1])[6:]
    logits_VxT = ours(params, TOKENS[:7], TOKENS[7:])[..., 1]
    np.testing.assert_allclose(logits_VxT.T, expected, atol=1e-4 * abs(expected).max())


def test_embeddings_and_linear_layers_start_at_their_own_scales():
    experiment = experiment_with({"model": {"embedding_std": 1.0, "init_std": 0.1, "loops": 2}})
    params = jax.jit(experiment.initial_params)(jax.random.key(0))
    tables = params["tokens"]["table"], params["positions"]["embedding"]["table"]
    kernels = (params["block_0"][name]["kernel"] for name in ("mlp_up", "mlp_down"))
    deviations = [float(x.std()) for x in (*tables, *kernels)]
    assert deviations == pytest.approx([1, 1, 0.1, 0.1 / np.sqrt(12)], rel=0.1)


def test_each_loop_has_dropout_of_its_own():
    experiment = experiment_with(TINY | {"model.layers": 1, "model.loops": 2})
    sites = []

    class Watched(Dropout):
        def keep(self, site, shape):
            sites.append(site)
            return super().keep(site, shape)

    dropout, model = Watched(0.5, np.zeros(3, np.uint32)), experiment.model()
    inputs = TOKENS, TOKENS, len(TOKENS), dropout
    jax.eval_shape(lambda x: model.apply({"params": x}, *inputs), experiment.abstract_params())
    assert len(sites) == len(set(sites)) == 1 + 2 * 3


def test_activations_have_names_and_can_be_replaced():
    experiment = experiment_with(TINY)
    params, text = random_params(experiment), (TOKENS[:7], TOKENS[7:])
    read = functools.partial(logits_and_activations, experiment.model(), wanted=lambda _: True)
    logits, found = jax.jit(read)(params, *text)
    names = "resid_pre attention/pattern attention/heads resid_mid mlp_hidden resid_post"
    names += " attention/queries attention/keys attention/values"
    assert set(found) == {"final", *(f"block_{n}/{x}" for n in (0, 1) for x in names.split())}
    np.testing.assert_array_equal(found["block_0/resid_post"], found["block_1/resid_pre"])

    ablated = experiment.model().clone(hooks={"block_1/mlp_hidden": lambda x, *tokens: 0 * x}.get)
    by_hook = jax.jit(functools.partial(forced_logits, ablated))(params, *text)
    params["block_1"]["mlp_down"]["kernel"] *= 0
    np.testing.assert_allclose(by_hook, jax.jit(read)(params, *text)[0], atol=1e-5)
    assert abs(by_hook - logits).max() > 0.01


class Parallel(Block):
    def __call__(self, x, context):
        y = self.attention_norm(x)
        x = x + self.attention(y, context) + self.mlp(y, context)
        return self.residual("cross", x, context) if context.has_encoder else x


OWN = LOOPED | {"block": f"{__name__}:Parallel", "loops": 2, "window": 3, "position": "rope"}


@pytest.mark.parametrize("architecture", ["decoder", "encoder_decoder"])
@pytest.mark.parametrize(
    "style", [OWN, *(pytest.param(x, marks=slow) for x in STYLES[1:])], ids=str
)
def test_the_cache_and_the_window_work_with_any_block(architecture, style):
    model = {"architecture": architecture, "layers": 1, **style}
    held = check_conformance(make_config(COPY, TINY), {"model": model})
    assert "cached decoding equals the full pass" in held
    assert ("the block's parameters get gradients" in held) == ("block" in style)


@slow
@pytest.mark.parametrize("architecture", ["decoder", "encoder_decoder"])
def test_the_lattice_of_an_own_looped_block_is_what_ask_gives(tmp_path, architecture):
    model = OWN | {"architecture": architecture, "window": 7}
    arith_jax.train_run(make_config(SMALL), tmp_path / "run", {"steps": 100, "model": model})
    run = arith_jax.load_run(tmp_path / "run")
    run.score_lattice(range(90, 110), range(30), save=tmp_path / "answers.npy")
    asked = run.ask(*(f"{a}+{b}" for a in range(90, 110) for b in range(30)))
    assert np.load(tmp_path / "answers.npy").ravel().tolist() == list(map(int, asked))
    assert len(set(asked)) > 1


class MixesExamples(Block):
    def mlp(self, x, context):
        return super().mlp(x, context) + x.mean(axis=2, keepdims=True)


class NeverAttends(Block):
    def __call__(self, x, context):
        return self.residual("mlp", x, context)


class SumsTokens(Block):
    def mlp(self, x, context):
        return x.cumsum(axis=1)


class OwnAttention(Block):
    def attention(self, x, context):
        return x


class IdleWeight(Block):
    def setup(self):
        super().setup()
        self.idle = self.param("idle", nn.initializers.ones, ())


@pytest.mark.parametrize(
    ("block", "fault"),
    [
        (MixesExamples, "sees a later one|mixes a batch"),
        (NeverAttends, "does not attend"),
        (OwnAttention, "overrides `attention`"),
        (SumsTokens, "cache differs|Padding"),
        (IdleWeight, "idle gets no usable gradient"),
    ],
)
def test_check_finds_a_faulty_block(block, fault):
    settings = {"model.block": f"{__name__}:{block.__name__}", "model.layers": 1}
    with pytest.raises(AssertionError, match=fault):
        check_conformance(make_config(COPY, TINY), settings)


class ShiftsTokens(Block):
    def mlp(self, x, context):
        return super().mlp(x + jnp.pad(x, ((0, 0), (1, 0), (0, 0)))[:, :-1], context)


@pytest.mark.parametrize(
    ("block", "architecture", "rule"),
    [
        (ShiftsTokens, "decoder", "self.shift = Convolution"),
        pytest.param(ShiftsTokens, "encoder_decoder", "self.shift = Convolution", marks=slow),
        pytest.param(MixesExamples, "decoder", "mixes a batch", marks=slow),
        (OwnAttention, "decoder", "overrides `attention`"),
    ],
)
def test_training_refuses_a_block_that_would_score_wrongly(
    refused, tmp_path, block, architecture, rule
):
    model = {"model.block": f"{__name__}:{block.__name__}", "model.architecture": architecture}
    assert rule in refused(*train_words(tmp_path / "run", SMALL | model | {"steps": 0}))
    assert not (tmp_path / "run").exists()


@slow
def test_a_block_without_effect_is_a_fair_ablation(tmp_path):
    keys = SMALL | {"model.block": f"{__name__}:NeverAttends", "steps": 1}
    assert arith_jax.train_run("equivalence_add", tmp_path, keys)["step"] == 1


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"model.input_injection": True}, "model.input_injection must be False unless"),
        ({"model.norm": "none", "model.norm_position": "both"}, "model.norm_position"),
        ({"model.loops": 100}, "model.loops must be at most 85"),
        ({"model.loops": 2, "pretrained.name": "gpt2"}, "model.loops has no effect"),
        ({"model.activation": "swish"}, "swiglu"),
        ({"model.block": "json:JSONDecoder"}, "must subclass arith_jax.extend.Block"),
    ],
)
def test_a_combination_without_meaning_is_refused(refused, tmp_path, settings, cause):
    assert cause in refused(*train_words(tmp_path / "run", settings))
    assert not (tmp_path / "run").exists()


@slow
@pytest.mark.parametrize("architecture", ["decoder", "encoder_decoder"])
def test_remat_computes_again_and_gives_the_same_gradient(architecture):
    keys = {"architecture": architecture, "position": "t5", "loops": 2, "layers": 1}

    def gradient_and_products(remat):
        experiment = experiment_with(TINY | {"model": keys | {"remat": remat}})
        model, params = experiment.model(len(TOKENS)), random_params(experiment)
        inputs = TOKENS, TOKENS, 4, Dropout(0.2, np.arange(3, dtype=np.uint32))
        program = jax.jit(jax.grad(lambda x: model.apply({"params": x}, *inputs).var()))
        return program(params), program.lower(params).as_text().count("dot_general")

    with arranged_gradients():
        (plain, few), (again, more) = map(gradient_and_products, (False, True))
    jax.tree.map(lambda x, y: np.testing.assert_allclose(x, y, atol=1e-6), plain, again)
    assert more > 1.15 * few


def test_random_loops_give_each_example_the_logits_of_a_model_with_fewer():
    keys = TINY | {"model.input_injection": True, "model.loops": 3, "model.dropout": 0.0}
    experiment = experiment_with(keys | {"model.random_loops": 0.6})
    params, seeds = random_params(experiment), np.arange(600, dtype=np.uint32)
    tokens = np.tile(np.arange(5)[:, None], len(seeds))

    def logits(experiment, *dropout):
        model = experiment.model().clone(kernel=attend)
        return jax.jit(lambda x: model.apply({"params": x}, tokens, tokens, 2, *dropout))(params)

    fixed = [keys | {"model.loops": n, "model.input_injection": n > 1} for n in (1, 2, 3)]
    wanted, found = (
        [logits(experiment_with(x)) for x in fixed],
        logits(experiment, Dropout(0, seeds)),
    )
    shares = [(abs(found - x).max(axis=(0, 1)) < 1e-4).mean() for x in wanted]
    assert sum(shares) == pytest.approx(1)
    assert shares == pytest.approx([0.2, 0.2, 0.6], abs=0.05)
    np.testing.assert_allclose(logits(experiment), wanted[2], atol=1e-5)
