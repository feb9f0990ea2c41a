"""Chunked recurrences, lean scans and shared tables give what the plain equations give."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import arith_jax
from arith_jax import InputError
from arith_jax.extend import check_conformance, chunked_recurrence
from arith_jax.nn.layers import Dropout
from arith_jax.runtime import backend, memory, tuning
from arith_jax.training.memory_check import require_memory_to_train
from arith_jax.training.step import DeviceBatch, loss_and_gradient, microbatch_count
from tests.helpers import COPY, TINY, example, experiment_with, random_params, slow


def token_by_token(state, queries, keys, values, log_decay, is_token, beta=None):
    def step(before, token):
        q, k, v, log, real, rate = token
        after = before * jnp.exp(log).reshape(len(log), -1, 1)
        if rate is not None:
            v = rate[:, None] * (v - jnp.einsum("hev,he->hv", after, k))
        after += jnp.einsum("he,hv->hev", k, v)
        return jnp.where(real, after, before), jnp.einsum("hev,he->hv", after, q)

    return jax.lax.scan(step, state, (queries, keys, values, log_decay, is_token, beta))


@pytest.mark.parametrize(
    ("count", "rule", "decay"),
    [
        (1, "delta", "weak"),
        (33, "plain", "rows"),
        (70, "reflecting", "strong"),
        pytest.param(5, "delta", "rows", marks=slow),
        pytest.param(64, "plain", "strong", marks=slow),
        pytest.param(200, "reflecting", "none", marks=slow),
    ],
)
def test_chunks_equal_steps_in_values_and_gradients(count, rule, decay):
    rng = np.random.default_rng(count)
    state, queries, keys, values = (
        rng.normal(size=x) for x in [(2, 4, 3), (count, 2, 4), (count, 2, 4), (count, 2, 3)]
    )
    keys[count // 2 :] = keys[-1]  # Repeated keys are the hardest case for the triangular inverse.
    keys /= np.linalg.norm(keys, axis=-1, keepdims=True)
    logs = -rng.exponential(0.1 * (decay != "none"), (count, 2, 4)[: 2 + (decay == "rows")])
    if decay == "strong":
        logs[::7], logs[3::16] = -5_000, -np.inf
    beta = {"plain": None, "delta": rng.random((count, 2))}.get(
        rule, 2 - rng.random((count, 2)) / 9
    )
    is_token = rng.random(count) < (0.8 if count > 1 else 1)

    def results(recurrence):
        def loss(arrays):
            last, found = recurrence(*arrays[:5], is_token, arrays[5])
            found *= is_token[:, None, None]
            return jnp.sin(last).sum() + jnp.sin(found).sum(), (last, found)

        arrays = state, queries, keys, values, logs, beta
        return jax.tree.leaves(jax.jit(jax.grad(loss, has_aux=True))(arrays))

    for found, wanted in zip(results(chunked_recurrence), results(token_by_token), strict=True):
        assert np.isfinite(wanted).all()
        np.testing.assert_allclose(found, wanted, atol=3e-4 * abs(wanted).max() + 1e-6)


@pytest.mark.parametrize(
    "model",
    [
        {"mixer": "lstm"},
        {"position": "fire"},
        *(
            pytest.param(x, marks=slow)
            for x in (
                {"mixer": "deltanet", "canon": "AD"},
                {"mixer": "gru:Gru", "remat": True},
                {"position": "deberta", "max_distance": 8, "layers": 2},
                {"position": "deberta", "architecture": "encoder_decoder", "remat": True},
                {"position": "fire", "architecture": "encoder_decoder"},
                {"position": "cope"},
                {"position": "path"},
            )
        ),
    ],
    ids=str,
)
def test_a_training_steps_gradient_is_the_plain_one(model, monkeypatch, tmp_path):
    (tmp_path / "gru.py").write_text(example("extending.md", "GRUCell"))
    monkeypatch.syspath_prepend(tmp_path)
    keys = COPY | TINY | {"model.layers": 1, "data.digits": 40, "data.ood_digits": 0}
    keys |= {"format.max_length": 40} | {f"model.{key}": x for key, x in model.items()}
    experiment = experiment_with(keys)
    prompts, targets, mask = experiment.codec.encode(experiment.data.splits.train[:18])
    batch = DeviceBatch(prompts, targets, mask / mask.sum(), np.arange(18, dtype=np.uint32))
    assert (prompts[:, 0] == -1).any()
    assert microbatch_count(experiment, 18, prompts.shape[1] + targets.shape[1]) > 1

    def results():
        program = jax.jit(lambda x, batch: loss_and_gradient(experiment, x, batch, Dropout()))
        return jax.tree.leaves(program(random_params(experiment), batch))

    fast = results()
    monkeypatch.setenv(backend.PLAIN, "1")
    monkeypatch.setattr(tuning, "MAX_KEYS_SUMMED_BY_PRODUCT", 0)
    for found, wanted in zip(fast, results(), strict=True):
        np.testing.assert_allclose(found, wanted, atol=2e-4 * abs(wanted).max() + 1e-6)


@slow
def test_the_manuals_chunked_mixer_conforms(tmp_path, monkeypatch):
    (tmp_path / "decaying.py").write_text(example("extending.md", "chunked_recurrence("))
    monkeypatch.syspath_prepend(tmp_path)
    keys = COPY | TINY | {"model.mixer": "decaying:Decaying", "model.layers": 1}
    assert "all_steps" in " ".join(check_conformance(arith_jax.default_config(), keys))


def test_the_memory_check_counts_a_recurrences_states(monkeypatch, as_gpu):
    keys = {"model.mixer": "deltanet", "model.heads": 2, "model.width": 512, "batch_size": 128}
    experiment = experiment_with(
        keys | {"data.digits": 40, "data.ood_digits": 0, "format.operand_digits": 40}
    )
    as_gpu()
    monkeypatch.setattr(memory, "device_bytes", lambda: 10 * 2**30)
    require_memory_to_train(experiment)
    monkeypatch.setenv(backend.PLAIN, "1")  # Each of 120 tokens now keeps half a megabyte.
    with pytest.raises(InputError, match="Lower batch_size"):
        require_memory_to_train(experiment)
