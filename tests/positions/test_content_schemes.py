"""Schemes that read tokens equal loops over queries and keys, written from their definitions."""

import ast
import functools
import inspect

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import linen as nn

import arith_jax
from arith_jax import extend
from arith_jax.config.schema import make_config
from arith_jax.extend import Dense, PositionScheme, check_conformance
from arith_jax.inference.inspection import forced_logits, logits_and_activations
from arith_jax.inference.predict import Predictor
from arith_jax.models.attention import attend
from arith_jax.nn.arranged import arranged_gradients
from arith_jax.positions.registry import POSITIONS
from tests.helpers import COPY, TINY, experiment_with, optimized, random_params, slow

SCHEMES = "hard_alibi", "cope", "forgetting", "stick_breaking", "path"
HEADS, WIDTH, CAP, PADDING = 4, 4, 3, 2


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def softmax(scores):
    return np.exp(scores) / np.exp(scores).sum()


def linear(layer, x):
    return x @ layer["kernel"].T + layer.get("bias", 0)


# Each gives one head's weights for the last token's query, from the tokens up to there.


def hard_alibi(own, head, x, q, keys):
    seen = [head >= HEADS // 2 or len(keys) - j <= head + 1 for j in range(len(keys))]
    return softmax(np.where(seen, keys @ q / WIDTH**0.5, -np.inf))


def cope(own, head, x, q, keys):
    z = keys @ q / WIDTH**0.5
    positions = [min(sigmoid(z[j:]).sum(), CAP) for j in range(len(keys))]
    return softmax(z + np.interp(positions, range(CAP + 1), q @ own["decoder_0"]) / WIDTH**0.5)


def forgetting(own, head, x, q, keys):
    gates = sigmoid(linear(own["decoder_0"], x))[:, head]
    kept = [np.prod(gates[j + 1 :]) for j in range(len(keys))]
    return softmax(keys @ q / WIDTH**0.5 + np.log(kept))


def stick_breaking(own, head, x, q, keys):
    shares = sigmoid(keys @ q / WIDTH**0.5)
    earlier = [shares[j] * np.prod(1 - shares[j + 1 : -1]) for j in range(len(keys) - 1)]
    return [*earlier, 1 - sum(earlier)]


def path(own, head, x, q, keys):
    raw = linear(own["decoder_0_w"], x).reshape(-1, HEADS, WIDTH)[:, head]
    taps, reflections = own["decoder_0_taps"][:, head, :, 0, 0], []
    for t, beta in enumerate(2 * sigmoid(linear(own["decoder_0_beta"], x))[:, head]):
        w = sum(taps[2 - back] * raw[t - back] for back in range(min(3, t + 1)))
        w *= sigmoid(w)
        reflections.append(np.eye(WIDTH) - beta * np.outer(w, w) / (w @ w))
    scores = [functools.reduce(np.dot, reflections[j + 1 :], key) @ q for j, key in enumerate(keys)]
    return softmax(np.array(scores) / WIDTH**0.5)


@pytest.mark.parametrize("scheme", SCHEMES)
def test_the_weights_equal_a_naive_loop(scheme):
    model = {"position": scheme, "layers": 1, "heads": HEADS, "width": 16, "norm": "none"}
    options = {"options.max_position": CAP} if scheme == "cope" else {}
    experiment = experiment_with({"model": model} | options)
    params, rng = random_params(experiment, scale=0.5), np.random.default_rng(0)
    prompts, targets = rng.integers(10, size=(2, 18, 2))  # More than one of PaTH's blocks.
    prompts[:PADDING, 1] = -1
    read = functools.partial(logits_and_activations, experiment.model(), wanted=bool, trim=False)
    found = jax.device_get(jax.jit(read)(params, prompts, targets)[1])
    for example, first in enumerate((0, PADDING)):
        x = found["block_0/resid_pre"][:, first:, example].T.astype(float)
        layers = params["block_0"]["attention"]
        q, k = (linear(layers[name], x).reshape(-1, HEADS, WIDTH) for name in ("query", "key"))
        pattern = found["block_0/attention/pattern"][:, first:, first:, example]
        for head, i in np.ndindex(HEADS, len(x)):
            text = x[: i + 1], q[i, head], k[: i + 1, head]
            wanted = globals()[scheme](params.get("positions"), head, *text)
            padded = np.pad(wanted, (0, len(x) - 1 - i))
            np.testing.assert_allclose(pattern[head, i], padded, atol=2e-4)


@pytest.mark.parametrize("scheme", ["hard_alibi", "forgetting", "stick_breaking"])
def test_a_copy_of_the_file_finds_all_its_names_among_the_public_ones(scheme):
    tree = ast.parse(inspect.getsource(inspect.getmodule(POSITIONS[scheme])))
    imports = [x for x in tree.body if isinstance(x, ast.ImportFrom) and "arith_jax" in x.module]
    assert {"Site"} < {y.name for x in imports for y in x.names} <= set(extend.__all__)


@slow
@pytest.mark.parametrize("scheme", SCHEMES)
def test_long_texts_train_and_decode_as_under_the_plain_attend(scheme, as_gpu):
    """They pass the sizes at which kernels cut queries into pieces, and caches grow in stages."""
    model = {"model.position": scheme, "format.max_length": 70, "model.remat": True}
    window = {"model.window": 9} if scheme in ("forgetting", "path") else {}
    experiment = experiment_with(COPY | TINY | model | window)
    params, rng = random_params(experiment), np.random.RandomState(0)
    problems = [experiment.task.draw(rng, [n], 0.1) for n in (70, 33)]
    prompts, targets, mask = (x.T for x in experiment.codec.encode(problems))
    plain = experiment.model().clone(kernel=attend)

    def gradient(model):
        def loss(params):
            return jnp.sin(forced_logits(model, params, prompts, targets)).mean(where=mask)

        return np.concatenate([x.ravel() for x in jax.tree.leaves(jax.jit(jax.grad(loss))(params))])

    wanted = gradient(plain)
    with arranged_gradients():
        found = gradient(experiment.model(140))
    np.testing.assert_allclose(found, wanted, atol=1e-4 * abs(wanted).max())

    for switch in (lambda: None, as_gpu):
        switch()
        written = Predictor.of(experiment, params).outputs(prompts.T, 40).T
        logits = np.array(
            jax.jit(functools.partial(forced_logits, plain))(params, prompts, written)
        )
        chosen = np.take_along_axis(logits, written[None], 0)[0]
        assert (logits.max(axis=0) - chosen)[written >= 0].max() < 1e-4
        assert (written >= 0).all(axis=0).any()


class Everything(PositionScheme):
    """Uses every new hook, in cross-attention too."""

    shares_ids = True

    def rotate_queries(self, x, ids):
        return x * jnp.cos(ids)

    def rotate_keys(self, x, ids):
        return x + jnp.sin(ids)

    @nn.compact
    def features(self, site, x):
        return {"gate": Dense(self.shape.heads, name=f"{site.kind}_{site.layer}")(x)}

    @nn.compact
    def weigh(self, site, scores):
        shift = self.param(f"shift_{site.kind}", nn.initializers.zeros, ())
        gates = site.query_features["gate"][:, :, None] * site.key_features["gate"][:, None]
        return jax.nn.sigmoid(scores + shift) * jnp.tanh(gates) + 0.1


@slow
@pytest.mark.parametrize("architecture", ["decoder", "encoder_decoder"])
def test_a_users_features_and_weights_work_with_a_ring_and_in_cross_attention(architecture):
    model = {"position": f"{__name__}:Everything", "architecture": architecture, "window": 3}
    passed = check_conformance(make_config(COPY, TINY, {"model": model | {"layers": 1}}))
    assert "the scheme's parameters get gradients" in passed


@slow
@optimized
def test_a_model_learns_under_a_replaced_softmax_in_bfloat16(tmp_path):
    model = {"model.position": "stick_breaking", "model.layers": 2, "model.dtype": "bfloat16"}
    # From small weights each key takes half of what is left, so far keys are learned slowly.
    result = arith_jax.train_run(make_config(COPY, model, {"model.init_std": 0.2}), tmp_path)
    assert result["id_accuracy"] > 0.9
