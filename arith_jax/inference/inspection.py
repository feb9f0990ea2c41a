"""A teacher-forced pass over worked problems: its position ids, logits and attention."""

import functools
from collections.abc import Sequence
from typing import cast

import jax
import jax.numpy as jnp
import numpy as np

from arith_jax.data.encoding import encode_prompts
from arith_jax.experiment import Experiment
from arith_jax.inference.predict import Predictor
from arith_jax.models.decoder import Decoder
from arith_jax.models.encoder_decoder import EncoderDecoder
from arith_jax.runtime import devices
from arith_jax.tasks.base import Problem, Symbols
from arith_jax.types import AttentionMap, Params


def position_ids(model: Decoder, tokens_LxB: jax.Array, prompt_length: int) -> jax.Array:
    """The locator's ids at test time."""
    locator = model.locator()

    def locate(tokens_L: jax.Array) -> jax.Array:
        return locator.locate(locator.begin(tokens_L[:prompt_length], None), tokens_L)[1]

    return jax.vmap(locate, in_axes=1, out_axes=1)(tokens_LxB)


def forced_logits(
    model: Decoder, params: Params, prompts_PxB: jax.Array, targets_TxB: jax.Array
) -> jax.Array:
    """The logits (VxTxB) for each target token, given the true ones before it."""
    inputs = _inputs(model, prompts_PxB, targets_TxB)
    return cast(jax.Array, model.apply({"params": params}, *inputs))


def probabilities_and_state(
    model: Decoder, params: Params, prompts_PxB: jax.Array, targets_TxB: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """Of each target token (VxTxB), and what the head reads at the prompt's last token (DxB)."""
    inputs = _inputs(model, prompts_PxB, targets_TxB)
    with jax.default_matmul_precision("highest"):
        logits, watched = model.apply({"params": params}, *inputs, mutable="states")
    return jax.nn.softmax(logits, axis=0), watched["states"]["hidden"][0][:, 0]


def watch(
    model: Decoder, predictor: Predictor, problems: Sequence[Problem], texts: Sequence[Symbols]
) -> tuple[np.ndarray, np.ndarray]:
    """Next-token probabilities (NxTxV) along each text, and the prompt's hidden state (NxD)."""
    text_format = predictor.codec.format
    prompts = encode_prompts(text_format, [text_format.outline(x).prompt for x in problems])
    texts_NxT = encode_prompts(text_format, [text[::-1] for text in texts])[:, ::-1]
    program = functools.partial(probabilities_and_state, model)
    batch = predictor.policy.batch_size(len(prompts), prompts.shape[1], texts_NxT.shape[1])
    return predictor.batcher.map("watch", program, batch, predictor.weights, prompts, texts_NxT)


def attention_maps(experiment: Experiment, params: Params, problem: Problem) -> list[AttentionMap]:
    """Of every attention. In the decoder, the queries are the tokens that predict the answer."""
    prompts, targets, _ = experiment.codec.encode([problem])
    prompt, target = (experiment.codec.names(row[0]) for row in (prompts, targets))
    model = experiment.model()

    def attend(params: Params) -> Params:
        inputs = _inputs(model, jnp.array(prompts.T), jnp.array(targets.T))
        return model.apply({"params": params}, *inputs, mutable="intermediates")[1]["intermediates"]

    watched = jax.device_get(devices.run_once(attend, params))
    asking = (prompt[-1], *target[:-1])
    sites = [("block", "attention", "decoder", asking, (*prompt, *target[:-1]))]
    if isinstance(model, EncoderDecoder):
        sites = [
            ("encoder", "attention", "encoder", prompt, prompt),
            ("block", "attention", "decoder", asking, asking),
            ("block", "cross", "cross", asking, prompt),
        ]
    return [
        AttentionMap(f"{kind} {layer + 1}", weights[:, -len(queries) :, :, 0], queries, keys)
        for stack, module, kind, queries, keys in sites
        for layer in range(model.shape.layers)
        for weights in watched[f"{stack}_{layer}"][module]["weights"]
    ]


def _inputs(
    model: Decoder, prompts_PxB: jax.Array, targets_TxB: jax.Array
) -> tuple[jax.Array, jax.Array, int]:
    tokens_LxB = jnp.concatenate([prompts_PxB, targets_TxB[:-1]])
    return tokens_LxB, position_ids(model, tokens_LxB, len(prompts_PxB)), len(targets_TxB)
