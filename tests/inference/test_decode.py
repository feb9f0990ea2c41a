import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from arith_jax.envs.base import Environment, Reply
from arith_jax.envs.plain import Empty
from arith_jax.inference.decode import Generator
from arith_jax.inference.policy import ModelPolicy
from arith_jax.inference.prefix_reuse import generate_rounds
from arith_jax.types import NO_TOKEN
from tests.helpers import experiment_with, random_params

RNG = np.random.default_rng(0)


@pytest.fixture(scope="module")
def model_and_params():
    experiment = experiment_with({"model.layers": 2})
    return experiment.model(), random_params(experiment, scale=1.0)


@pytest.fixture(scope="module")
def next_token(model_and_params):
    """The greedy token after a list of tokens, from a full pass with no cache."""
    model, params = model_and_params
    positions = jnp.arange(15)[:, None]
    logits = jax.jit(lambda tokens: model.apply({"params": params}, tokens, positions, 15))

    def choose(tokens):
        padded = np.pad(tokens, (0, 15 - len(tokens)))[:, None]
        return int(np.array(logits(padded))[:, len(tokens) - 1, 0].argmax())

    return choose


class Echo(Environment):
    """After each token of the model, writes that token plus one. A token below 2 ends it."""

    def init(self, prompt):
        return jnp.bool_(True), Reply(jnp.int32(NO_TOKEN), jnp.bool_(False))

    def step(self, models_turn, token):
        forced = jnp.where(models_turn, (token + 1) % 10, NO_TOKEN)
        return ~models_turn, Reply(forced, token < 2)


@pytest.mark.parametrize("environment", [Empty(), Echo()], ids=["empty", "echo"])
def test_the_loop_equals_plain_python(model_and_params, next_token, environment):
    model, params = model_and_params
    prompts = [RNG.integers(10, size=RNG.integers(1, 10)).tolist() for _ in range(40)]
    padded = np.array([[NO_TOKEN] * (9 - len(prompt)) + prompt for prompt in prompts])
    outputs = jax.jit(Generator(ModelPolicy(model), environment, 6).generate)(
        params, padded.T
    ).T.tolist()

    echo = isinstance(environment, Echo)
    for prompt, output in zip(prompts, outputs, strict=True):
        written = []
        while len(written) < 6 and not (echo and written and written[-1] < 2):
            forced = echo and len(written) % 2
            written.append((written[-1] + 1) % 10 if forced else next_token(prompt + written))
        assert output == written + [NO_TOKEN] * (6 - len(written))
    assert len(set(map(tuple, outputs))) > 5
    assert any(NO_TOKEN in output for output in outputs) == echo


def test_reusing_prefixes_is_exact_whatever_the_prompts_share(model_and_params):
    model, params = model_and_params
    generator = Generator(ModelPolicy(model), Empty(), 6)
    rounds = [RNG.integers(10, size=(10, 16), dtype=np.int32)]
    for shared in [*range(11), *RNG.integers(11, size=20)]:
        prompts, changed = rounds[-1].copy(), RNG.permutation(16)[: RNG.choice([1, 16])]
        prompts[shared:, changed] = RNG.integers(10, size=(10 - shared, len(changed)))
        rounds.append(prompts)

    fast = jax.jit(functools.partial(generate_rounds, generator))(
        params, np.stack(rounds), len(rounds)
    )
    plain = jax.jit(generator.generate)
    np.testing.assert_array_equal(fast, [plain(params, prompts) for prompts in rounds])
